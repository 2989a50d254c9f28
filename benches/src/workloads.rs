//! The messages of `tools/paddle-oracle/cases.py`: the same names, shapes and distributions.

use anyhow::{Result, bail};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use varwire::{Lod, Message, Variable};

/// The same random numbers on every run.
pub fn rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(0)
}

/// An `f32` tensor of normally distributed values.
pub fn normal(shape: &[u64]) -> Result<Variable> {
    let values = rng().sample_iter::<f32, _>(StandardNormal);
    Ok(Variable::dense(
        shape,
        values
            .take(shape.iter().product::<u64>() as usize)
            .collect(),
    )?)
}

/// The workload `tiny`, `many`, `lod`, `sparse` or `large`; or `huge`, which is 256 MiB.
pub fn message(name: &str) -> Result<Message> {
    let (mut message, mut rng) = (Message::new(name), rng());
    match name {
        "tiny" => message.push(
            "x1",
            Variable::dense(&[10, 10], (0..100u8).map(f32::from).collect())?,
        )?,
        "many" => {
            for layer in 0..200 {
                message.push(format!("layer_{layer}.w_0"), normal(&[256])?)?;
            }
        }
        "lod" => {
            let lengths: Vec<u64> = (0..10_000).map(|_| rng.random_range(1..20)).collect();
            let words = normal(&[lengths.iter().sum(), 16])?;
            message.push("words", words.with_lod(Lod::from_lengths([lengths])?)?)?;
        }
        "sparse" => {
            let ids = (0..100_000)
                .map(|_| rng.random_range(0..10_000_000))
                .collect();
            message.push(
                "emb@GRAD",
                normal(&[100_000, 16])?.with_rows(10_000_000, ids)?,
            )?;
        }
        "large" => message.push("w", normal(&[4096, 4096])?)?,
        "huge" => message.push("w", normal(&[8192, 8192])?)?,
        _ => bail!("there is no workload {name}"),
    }
    Ok(message)
}
