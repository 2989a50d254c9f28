//! Reads tensors on several threads, a window to each job.
//!
//! The threads last only as long as the call. So there is no pool to configure, and none that a
//! `fork` would leave behind.

use std::sync::{Mutex, PoisonError};
use std::thread;

use varwire_core::memory::try_zeroed;
use varwire_core::{Error, Result};

use super::Tensor;

/// Starting a thread costs about as much as reading this many bytes.
const MIN_LEN_PER_THREAD: u64 = 512 << 10;

/// Reads each tensor into the memory beside it. Nothing is written unless all sizes are right.
pub(crate) fn fill(
    targets: Vec<(&Tensor, &mut [u8])>,
    thread_count: usize,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let mut total_len = 0;
    for (tensor, out) in &targets {
        tensor.check_len(out.len())?;
        total_len += tensor.byte_len();
    }

    let windows = targets.into_iter().flat_map(|(tensor, out)| {
        let starts = (0..).step_by(tensor.window_len());
        let windows = starts.zip(out.chunks_mut(tensor.window_len()));
        windows.map(move |(start, window)| (tensor, start, window))
    });
    run(
        windows,
        useful_count(thread_count, total_len),
        |(tensor, start, window), _| {
            tensor.read_at(start, window)?;
            progress(window.len() as u64);
            Ok(())
        },
    )
}

/// Reads all values of the tensors, and drops them.
pub(crate) fn read_through(
    tensors: &[&Tensor],
    thread_count: usize,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let total_len = total_len(tensors.iter().copied());
    let windows = tensors.iter().flat_map(|tensor| {
        let starts = (0..tensor.byte_len()).step_by(tensor.window_len());
        starts.map(move |start| (tensor, start))
    });
    run(
        windows,
        useful_count(thread_count, total_len),
        |(tensor, start), scratch| {
            let len = (tensor.byte_len() - start).min(tensor.window_len() as u64);
            if (scratch.len() as u64) < len {
                *scratch = try_zeroed(len)?;
            }
            tensor.read_at(start, &mut scratch[..len as usize])?;
            progress(len);
            Ok(())
        },
    )
}

/// The size of all the values.
pub(crate) fn total_len<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> u64 {
    let lens = tensors.into_iter().map(Tensor::byte_len);
    lens.fold(0, u64::saturating_add)
}

fn useful_count(thread_count: usize, total_len: u64) -> usize {
    (total_len / MIN_LEN_PER_THREAD).min(thread_count as u64) as usize
}

/// Does the jobs on this thread and some more, until one fails. `work` also gets scratch memory that
/// its thread keeps. The error is that of the earliest job, whichever thread was faster.
fn run<Job>(
    jobs: impl Iterator<Item = Job> + Send,
    thread_count: usize,
    work: impl Fn(Job, &mut Vec<u8>) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(Queue {
        jobs: jobs.enumerate(),
        failure: None,
    });
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    // The lock is held only within this closure, and not while the job is done.
    let take_job = || lock().take_job();
    let work_off_queue = || {
        let mut scratch = Vec::new();
        while let Some((number, job)) = take_job() {
            if let Err(error) = work(job, &mut scratch) {
                lock().fail(number, error);
            }
        }
    };

    thread::scope(|scope| {
        for _ in 1..thread_count {
            // If a thread cannot be started, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, work_off_queue);
        }
        work_off_queue();
    });

    match lock().failure.take() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

struct Queue<Jobs> {
    jobs: Jobs,
    /// The earliest job that has failed so far, by its number.
    failure: Option<(usize, Error)>,
}

impl<Jobs: Iterator> Queue<Jobs> {
    fn take_job(&mut self) -> Option<Jobs::Item> {
        if self.failure.is_some() {
            return None;
        }
        self.jobs.next()
    }

    fn fail(&mut self, number: usize, error: Error) {
        if self
            .failure
            .as_ref()
            .is_none_or(|(earlier, _)| number < *earlier)
        {
            self.failure = Some((number, error));
        }
    }
}
