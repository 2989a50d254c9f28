//! Jobs, and how one is timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use varwire::Buffer;

/// One thing to time. Whoever makes a job checks its output first, so the timed runs do not.
pub type Job<'a> = Box<dyn FnMut() + 'a>;

/// A batch of runs lasts at least this long, so that reading the clock is a negligible part of it.
const MIN_BATCH_TIME: Duration = Duration::from_millis(3);

/// `oracle.py bench` times Paddle with the same number of batches.
const BATCH_COUNT: usize = 7;

/// A job that runs `work`. Dropping what `work` returns is part of the job.
///
/// # Panics
///
/// The job panics if `work` fails.
pub fn job<'a, T, E>(mut work: impl FnMut() -> Result<T, E> + 'a) -> Job<'a> {
    Box::new(move || {
        let result = work();
        assert!(black_box(&result).is_ok(), "it worked when it was checked");
    })
}

/// A job that copies `source` into a buffer that it reuses: the baseline for rows that copy.
pub fn memcpy(source: Buffer) -> Result<Job<'static>> {
    let mut target = Buffer::zeroed(source.len() as u64)?;
    Ok(job(move || {
        black_box(target.make_mut()?).copy_from_slice(&source);
        anyhow::Ok(())
    }))
}

/// The seconds that one run of `job` takes, on average, in the fastest of seven batches.
pub fn time(job: &mut Job<'_>) -> f64 {
    // Finding the size of a batch also warms the caches.
    let mut run_count = 1;
    while time_batch(job, run_count) < MIN_BATCH_TIME {
        run_count *= 2;
    }

    let mut best = Duration::MAX;
    for _ in 0..BATCH_COUNT {
        best = best.min(time_batch(job, run_count));
    }
    best.as_secs_f64() / f64::from(run_count)
}

fn time_batch(job: &mut Job<'_>, run_count: u32) -> Duration {
    let start = Instant::now();
    for _ in 0..run_count {
        job();
    }
    start.elapsed()
}
