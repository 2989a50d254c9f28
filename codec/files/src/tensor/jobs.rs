//! Reads tensors on several threads, which take turns to draw windows from one queue.
//!
//! The threads last only as long as the call. So there is no pool to configure, and none that a
//! `fork` would leave behind.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::thread;

use varwire_core::memory::try_zeroed;
use varwire_core::{Error, Result};

use super::Tensor;

/// Starting a thread costs about as much as reading this many bytes.
const MIN_LEN_PER_THREAD: u64 = 512 << 10;

/// A thread draws up to this much at once. Threads that took neighbouring windows would touch the
/// same new huge page, and the kernel would clear a page for each.
const MAX_BATCH_LEN: u64 = 8 << 20;

/// With smaller batches than a thread's share, the threads finish at about the same time.
const MIN_BATCHES_PER_THREAD: u64 = 4;

/// One window of a tensor.
struct Job<'a> {
    tensor: &'a Tensor,
    /// The tensor's position among those that are being read.
    position: usize,
    start: u64,
    /// Where it goes. Without this, it is read and dropped.
    out: Option<&'a mut [u8]>,
}

/// Reads each tensor into the memory beside it. Nothing is written unless all sizes are right.
pub(crate) fn fill(
    targets: Vec<(&Tensor, &mut [u8])>,
    thread_count: usize,
    progress: &(dyn Fn(u64) -> Result<()> + Sync),
) -> Result<()> {
    for (tensor, out) in &targets {
        tensor.check_len(out.len() as u64)?;
    }
    let total_len = total_len(targets.iter().map(|(tensor, _)| *tensor));

    let jobs = targets
        .into_iter()
        .enumerate()
        .flat_map(|(position, (tensor, out))| {
            let windows = jobs_of((position, &tensor)).zip(out.chunks_mut(tensor.window_len()));
            windows.map(|(job, window)| Job {
                out: Some(window),
                ..job
            })
        });
    run(jobs, total_len, thread_count, || reader(progress))
}

/// Reads all values of the tensors, and drops them.
pub(crate) fn read_through(
    tensors: &[&Tensor],
    thread_count: usize,
    progress: &(dyn Fn(u64) -> Result<()> + Sync),
) -> Result<()> {
    let jobs = tensors.iter().enumerate().flat_map(jobs_of);
    let total_len = total_len(tensors.iter().copied());
    run(jobs, total_len, thread_count, || reader(progress))
}

/// A window that a caller reads into memory of its own choice.
#[doc(hidden)]
#[derive(Debug)]
pub struct Portion {
    /// The tensor's position among those that are being read.
    pub position: usize,
    pub range: Range<u64>,
}

/// Has `read` read the tensors, a batch of neighbouring windows at a time.
pub(crate) fn share_out(
    tensors: &[&Tensor],
    thread_count: usize,
    progress: &(dyn Fn(u64) -> Result<()> + Sync),
    read: &(dyn Fn(&[Portion]) -> Result<()> + Sync),
) -> Result<()> {
    let read_batch = |jobs: Vec<Job<'_>>| {
        let portions: Vec<Portion> = jobs.iter().map(Job::portion).collect();
        read(&portions)?;
        progress(jobs.iter().map(Job::len).sum())?;
        Ok(())
    };
    let jobs = tensors.iter().enumerate().flat_map(jobs_of);
    let total_len = total_len(tensors.iter().copied());
    run(jobs, total_len, thread_count, || read_batch)
}

/// The size of all the values.
pub(crate) fn total_len<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> u64 {
    let lens = tensors.into_iter().map(Tensor::byte_len);
    lens.fold(0, u64::saturating_add)
}

fn jobs_of<'a>(
    (position, &tensor): (usize, &&'a Tensor),
) -> impl Iterator<Item = Job<'a>> + use<'a> {
    let starts = (0..tensor.byte_len()).step_by(tensor.window_len());
    starts.map(move |start| Job {
        tensor,
        position,
        start,
        out: None,
    })
}

/// What one thread does with each of its batches: it runs the jobs as they are.
fn reader(progress: &(dyn Fn(u64) -> Result<()> + Sync)) -> impl FnMut(Vec<Job<'_>>) -> Result<()> {
    let mut scratch = Vec::new();
    move |jobs| {
        for job in jobs {
            progress(job.run(&mut scratch)?)?;
        }
        Ok(())
    }
}

/// Does the jobs on this thread and some more, each with a worker of its own, until one fails. The
/// error is that of the earliest job, whichever thread was faster.
fn run<'a, Worker: FnMut(Vec<Job<'a>>) -> Result<()>>(
    jobs: impl Iterator<Item = Job<'a>> + Send,
    total_len: u64,
    thread_count: usize,
    new_worker: impl Fn() -> Worker + Sync,
) -> Result<()> {
    let thread_count = (total_len / MIN_LEN_PER_THREAD)
        .min(thread_count as u64)
        .max(1);
    let batch_len = (total_len / thread_count / MIN_BATCHES_PER_THREAD).clamp(1, MAX_BATCH_LEN);

    let queue = Mutex::new(Queue {
        jobs,
        batch_count: 0,
        failure: None,
    });
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    // The lock is held only within this closure, and not while the jobs are done.
    let draw = || lock().draw(batch_len);
    let work = || {
        let mut worker = new_worker();
        while let Some(batch) = draw() {
            if let Err(error) = worker(batch.jobs) {
                lock().fail(batch.number, error);
            }
        }
    };

    thread::scope(|scope| {
        for _ in 1..thread_count {
            // If a thread cannot be started, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });

    match lock().failure.take() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

impl Job<'_> {
    fn len(&self) -> u64 {
        (self.tensor.byte_len() - self.start).min(self.tensor.window_len() as u64)
    }

    fn portion(&self) -> Portion {
        Portion {
            position: self.position,
            range: self.start..self.start + self.len(),
        }
    }

    /// Reads the window, and returns its size. `scratch` is memory that this thread keeps.
    fn run(self, scratch: &mut Vec<u8>) -> Result<u64> {
        let len = self.len();
        if self.out.is_none() && (scratch.len() as u64) < len {
            *scratch = try_zeroed(len)?;
        }
        let out = match self.out {
            Some(out) => out,
            None => &mut scratch[..len as usize],
        };
        self.tensor.read_at(self.start, out)?;
        Ok(len)
    }
}

struct Queue<Jobs> {
    jobs: Jobs,
    /// How many batches have been drawn.
    batch_count: usize,
    /// The earliest batch that has failed so far, by its number.
    failure: Option<(usize, Error)>,
}

struct Batch<'a> {
    number: usize,
    jobs: Vec<Job<'a>>,
}

impl<'a, Jobs: Iterator<Item = Job<'a>>> Queue<Jobs> {
    /// The next jobs, until they come to `batch_len` bytes.
    fn draw(&mut self, batch_len: u64) -> Option<Batch<'a>> {
        let mut jobs = Vec::new();
        let mut len = 0;
        while self.failure.is_none()
            && len < batch_len
            && let Some(job) = self.jobs.next()
        {
            len += job.len();
            jobs.push(job);
        }
        if jobs.is_empty() {
            return None;
        }
        self.batch_count += 1;
        Some(Batch {
            number: self.batch_count,
            jobs,
        })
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
