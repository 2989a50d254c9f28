//! The workloads and timed paths that `compare` and the criterion benchmarks share.

pub mod compress;
pub mod frame;
pub mod paddle;
pub mod shard;
pub mod workloads;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use varwire::{Buffer, Bytes, Decoder, Event};

/// One thing to time. Whoever makes it has checked its output.
pub type Job<'a> = Box<dyn FnMut() + 'a>;

/// A job that runs `work` and drops what it returns.
pub fn job<'a, T, E>(mut work: impl FnMut() -> Result<T, E> + 'a) -> Job<'a> {
    Box::new(move || assert!(black_box(&work()).is_ok(), "it worked when it was checked"))
}

/// Seconds for one run of `job`: the best of seven batches, as in `oracle.py bench`.
pub fn time(job: &mut Job<'_>) -> f64 {
    const MIN_BATCH: Duration = Duration::from_millis(3);
    let mut batch = |runs: u32| {
        let start = Instant::now();
        (0..runs).for_each(|_| job());
        start.elapsed()
    };
    let mut runs = 1;
    while batch(runs) < MIN_BATCH {
        runs *= 2;
    }
    let best = (0..7).map(|_| batch(runs)).min().unwrap_or_default();
    best.as_secs_f64() / f64::from(runs)
}

/// Copies `from` into a buffer that is used again.
pub fn memcpy(from: Buffer) -> Result<Job<'static>> {
    let mut to = Buffer::zeroed(from.len() as u64)?;
    Ok(job(move || {
        to.make_mut().map(|to| black_box(to).copy_from_slice(&from))
    }))
}

/// `bytes` in slices of `len`.
pub fn cut(bytes: &Bytes, len: usize) -> Vec<Bytes> {
    bytes
        .chunks(len)
        .map(|piece| bytes.slice_ref(piece))
        .collect()
}

/// Decodes a message from `pieces`, with all of its values going to `target`.
pub fn decode_into(mut decoder: impl Decoder, pieces: &[Bytes], target: &mut [u8]) -> Result<()> {
    let mut filled = 0;
    for mut piece in pieces.iter().cloned() {
        loop {
            filled += decoder.fill(&mut piece, &mut target[filled..])?;
            match decoder.next_event(&mut piece)? {
                Some(Event::Data(_)) => anyhow::bail!("the target is too short"),
                Some(_) => {}
                None => break,
            }
        }
    }
    decoder.finish()?;
    Ok(())
}
