//! Our side of the `compress.*` rows: `auto` through the frame's public API, with checksums on.

use anyhow::{Result, bail, ensure};
use rand::{RngExt, seq::SliceRandom};
use varwire::frame::{self, Compression, EncodeOptions};
use varwire::{Bytes, Decoder, Encoder, Message, Variable, bf16};

use crate::workloads::{normal, rng};
use crate::{Job, job};

/// The paths that criterion times, on generated data.
pub const ROWS: [&str; 6] = [
    "bf16_encode",
    "bf16_decode",
    "sparse_encode",
    "sparse_decode",
    "ids_encode",
    "ids_decode",
];

/// The job of one of [`ROWS`].
pub fn row(name: &str) -> Result<Job<'static>> {
    let variable = match name.split_once('_') {
        Some(("bf16", _)) => Variable::dense(
            &[32 << 20],
            normal(&[32 << 20])?
                .values::<f32>()?
                .iter()
                .map(|&x| bf16::from_f32(x))
                .collect(),
        )?,
        Some(("sparse", _)) => sparse()?,
        Some(("ids", _)) => ids()?,
        _ => bail!("there is no row {name}"),
    };
    let case = Case::new(variable, Compression::Auto)?;
    if name.ends_with("encode") {
        case.encode(false)
    } else {
        case.decode()
    }
}

/// 64 MiB of `f32`, with 96.5% zeros at random places.
pub fn sparse() -> Result<Variable> {
    let (mut variable, mut rng) = (normal(&[16 << 20])?, rng());
    variable
        .values_mut::<f32>()?
        .iter_mut()
        .filter(|_| rng.random_bool(0.965))
        .for_each(|value| *value = 0.0);
    Ok(variable)
}

/// The sorted distinct values of 2^21 Zipf draws over 10 million shuffled ids.
pub fn ids() -> Result<Variable> {
    let (mut all, mut rng): (Vec<i64>, _) = ((0..10_000_000).collect(), rng());
    all.shuffle(&mut rng);
    let ranks = rng.sample_iter(rand_distr::Zipf::new(all.len() as f64, 1.05)?);
    let mut ids: Vec<_> = ranks
        .take(1 << 21)
        .map(|rank: f64| all[rank as usize - 1])
        .collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(Variable::dense(&[ids.len() as u64], ids)?)
}

/// One variable and its frame.
pub struct Case {
    message: Message,
    options: EncodeOptions,
    frame: Bytes,
}

impl Case {
    /// Encodes the variable, and checks that it decodes.
    pub fn new(variable: Variable, compression: Compression) -> Result<Self> {
        let (message, mut options) = (
            Message::new("sync").with("w", variable)?,
            EncodeOptions::default(),
        );
        options.compression = compression;
        let frame = frame::Encoder::with_options(options)
            .encode(&message)?
            .into_bytes()?;
        ensure!(
            frame::Decoder::new().decode(frame.clone())? == message,
            "the message changed"
        );
        Ok(Self {
            message,
            options,
            frame,
        })
    }

    /// The variable.
    pub fn variable(&self) -> &Variable {
        &self.message.variables()[0].1
    }

    /// The size of the values over that of the whole frame.
    pub fn ratio(&self) -> f64 {
        self.variable().byte_len() as f64 / self.frame.len() as f64
    }

    /// Encodes to pieces, with an encoder that is used again.
    pub fn encode(&self, parallel: bool) -> Result<Job<'static>> {
        let (message, mut options) = (self.message.clone(), self.options);
        options.parallel = parallel;
        let mut encoder = frame::Encoder::with_options(options);
        let threads = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
        let mut encode = move || {
            if parallel {
                threads.install(|| encoder.encode(&message))
            } else {
                encoder.encode(&message)
            }
        };
        ensure!(encode()?.into_bytes()? == self.frame, "the bytes changed");
        Ok(job(encode))
    }

    /// Decodes into a buffer that is used again.
    pub fn decode(&self) -> Result<Job<'static>> {
        crate::frame::into_buffer(vec![self.frame.clone()], self.variable().storage())
    }
}
