//! varwire's side of the `compress.*` rows, and the generated data that they compress.
//!
//! Everything goes through the frame's public API, with checksums on.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Zipf;
use varwire::frame::{self, Compression, EncodeOptions};
use varwire::{Bytes, Decoder, Encoder, Message, Variable, bf16};

use crate::pieces::decode_into_buffer;
use crate::timing::{Job, job};
use crate::workloads::{normal, only_variable, seeded_rng};

/// One variable and its frame.
pub struct Case {
    message: Message,
    options: EncodeOptions,
    frame: Bytes,
}

impl Case {
    /// Encodes the variable, and checks that it decodes.
    pub fn new(variable: Variable, compression: Compression) -> Result<Self> {
        let message = Message::new("sync").with("w", variable)?;
        let mut options = EncodeOptions::default();
        options.compression = compression;

        let mut encoder = frame::Encoder::with_options(options);
        let frame = encoder.encode(&message)?.into_bytes()?;
        let decoded = frame::Decoder::new().decode(frame.clone())?;
        ensure!(decoded == message, "the message changed");

        Ok(Self {
            message,
            options,
            frame,
        })
    }

    /// The variable that is compressed.
    pub fn variable(&self) -> &Variable {
        only_variable(&self.message)
    }

    /// The length of the values divided by that of the whole frame.
    pub fn size_ratio(&self) -> f64 {
        self.variable().byte_len() as f64 / self.frame.len() as f64
    }

    /// A job that encodes the variable to pieces on one thread, reusing its encoder.
    pub fn encode(&self) -> Result<Job<'static>> {
        let message = self.message.clone();
        let mut encoder = frame::Encoder::with_options(self.options);
        self.checked_job(move || encoder.encode(&message))
    }

    /// Like [`encode`](Self::encode), but on a pool of two threads.
    pub fn encode_on_two_threads(&self) -> Result<Job<'static>> {
        let message = self.message.clone();
        let mut options = self.options;
        options.parallel = true;
        let mut encoder = frame::Encoder::with_options(options);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build()?;
        self.checked_job(move || pool.install(|| encoder.encode(&message)))
    }

    /// A job that decodes the frame into a buffer that it reuses.
    pub fn decode(&self) -> Result<Job<'static>> {
        let new_decoder = || Ok(frame::Decoder::new());
        let pieces = vec![self.frame.clone()];
        decode_into_buffer(new_decoder, pieces, self.variable().storage())
    }

    /// A job that runs `encode`, once that has been seen to give this case's frame.
    fn checked_job(
        &self,
        mut encode: impl FnMut() -> varwire::Result<varwire::Pieces> + 'static,
    ) -> Result<Job<'static>> {
        ensure!(encode()?.into_bytes()? == self.frame, "the bytes changed");
        Ok(job(encode))
    }
}

/// 64 MiB of normally distributed `bf16`, which stands in for weights without a download.
pub fn normal_bf16() -> Result<Variable> {
    let shape = [32 << 20];
    let wide = normal(&shape)?;
    let narrow = wide
        .values::<f32>()?
        .iter()
        .map(|&value| bf16::from_f32(value))
        .collect();
    Ok(Variable::dense(&shape, narrow)?)
}

/// 64 MiB of `f32`, with 96.5% zeros at random places.
pub fn mostly_zeros() -> Result<Variable> {
    const ZERO_SHARE: f64 = 0.965;

    let mut variable = normal(&[16 << 20])?;
    let mut rng = seeded_rng();
    for value in variable.values_mut::<f32>()?.iter_mut() {
        if rng.random_bool(ZERO_SHARE) {
            *value = 0.0;
        }
    }
    Ok(variable)
}

/// The sorted, distinct ids of the rows that a batch of lookups touches in an embedding table.
///
/// A few ids are very popular and most are rare, as a Zipf distribution has it.
pub fn sorted_ids() -> Result<Variable> {
    const TABLE_HEIGHT: i64 = 10_000_000;
    const LOOKUP_COUNT: usize = 1 << 21;
    const ZIPF_EXPONENT: f64 = 1.05;

    let mut rng = seeded_rng();
    let mut ids_by_popularity: Vec<i64> = (0..TABLE_HEIGHT).collect();
    ids_by_popularity.shuffle(&mut rng);

    let zipf = Zipf::new(TABLE_HEIGHT as f64, ZIPF_EXPONENT)?;
    let mut ids = Vec::with_capacity(LOOKUP_COUNT);
    for _ in 0..LOOKUP_COUNT {
        // The most popular place is 1, not 0.
        let place: f64 = rng.sample(zipf);
        ids.push(ids_by_popularity[place as usize - 1]);
    }
    ids.sort_unstable();
    ids.dedup();

    Ok(Variable::dense(&[ids.len() as u64], ids)?)
}
