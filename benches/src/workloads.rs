//! The messages that the benchmarks send.
//!
//! `tools/paddle-oracle/cases.py` builds Paddle's side of each with the same names, shapes and
//! distributions, so change the two together.

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use varwire::{Lod, Message, Variable};

/// The length of the values of [`Workload::Huge`].
pub const HUGE_LEN: u64 = 256 << 20;

/// A message of `f32` tensors.
#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// One 10×10 tensor.
    Tiny,
    /// 200 tensors of 1 KiB.
    Many,
    /// 10,000 sequences of different lengths in one tensor, with their offsets (its LoD).
    Lod,
    /// 100,000 selected rows of a table of 10 million.
    Sparse,
    /// One tensor of 64 MiB.
    Large,
    /// One tensor of 256 MiB. Paddle is not timed on this one.
    Huge,
}

impl Workload {
    /// The name of the message, by which the oracle also knows the workload.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tiny => "tiny",
            Self::Many => "many",
            Self::Lod => "lod",
            Self::Sparse => "sparse",
            Self::Large => "large",
            Self::Huge => "huge",
        }
    }

    /// Builds the message, which is the same every time.
    pub fn message(self) -> Result<Message> {
        let mut message = Message::new(self.name());
        match self {
            Self::Tiny => message.push("x1", ramp()?)?,
            Self::Many => {
                for layer in 0..200 {
                    message.push(format!("layer_{layer}.w_0"), normal(&[256])?)?;
                }
            }
            Self::Lod => message.push("words", sentences()?)?,
            Self::Sparse => message.push("emb@GRAD", embedding_gradient()?)?,
            Self::Large => message.push("w", normal(&[4096, 4096])?)?,
            Self::Huge => message.push("w", normal(&[8192, 8192])?)?,
        }
        Ok(message)
    }
}

/// The variable of a message that has exactly one.
pub fn only_variable(message: &Message) -> &Variable {
    debug_assert_eq!(message.variables().len(), 1);
    let (_name, variable) = &message.variables()[0];
    variable
}

/// A generator that gives the same random numbers on every run.
pub fn seeded_rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

/// An `f32` tensor of normally distributed values.
pub fn normal(shape: &[u64]) -> Result<Variable> {
    let element_count: u64 = shape.iter().product();
    let values: Vec<f32> = seeded_rng()
        .sample_iter(StandardNormal)
        .take(element_count as usize)
        .collect();
    Ok(Variable::dense(shape, values)?)
}

/// The numbers 0 to 99.
fn ramp() -> Result<Variable> {
    let values = (0..100u8).map(f32::from).collect();
    Ok(Variable::dense(&[10, 10], values)?)
}

/// Sentences of 1 to 19 words, with 16 values for each word.
fn sentences() -> Result<Variable> {
    let mut rng = seeded_rng();
    let lengths: Vec<u64> = (0..10_000).map(|_| rng.random_range(1..20)).collect();
    let word_count = lengths.iter().sum();
    let lod = Lod::from_lengths([lengths])?;
    Ok(normal(&[word_count, 16])?.with_lod(lod)?)
}

/// Rows of 16 values, at random places in a large table.
fn embedding_gradient() -> Result<Variable> {
    const HEIGHT: u64 = 10_000_000;
    const ROW_COUNT: u64 = 100_000;

    let mut rng = seeded_rng();
    let ids = (0..ROW_COUNT)
        .map(|_| rng.random_range(0..HEIGHT as i64))
        .collect();
    Ok(normal(&[ROW_COUNT, 16])?.with_rows(HEIGHT, ids)?)
}
