//! A stream, imitated by a thread that runs jobs in order.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

type Job = Box<dyn FnOnce() + Send>;

/// Is set when a stream has come to some point.
pub type Mark = Arc<OnceLock<()>>;

/// A queue of jobs. When it is dropped, its thread finishes them and ends.
pub struct Stream {
    pub device: usize,
    /// The state of the CUDA graph that is being captured from this stream, if any.
    pub capture: Option<Capture>,
    queue: Sender<Job>,
    /// Each unfinished job holds a clone, so the count of references tells whether there are any.
    pending: Arc<()>,
}

/// Whether a capture will still give a graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    Active,
    Invalidated,
}

impl Stream {
    pub fn new(device: usize) -> Self {
        let (queue, jobs) = channel::<Job>();
        std::thread::spawn(move || {
            for job in jobs {
                job();
            }
        });
        Self {
            device,
            capture: None,
            queue,
            pending: Arc::default(),
        }
    }

    /// Queues a job.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let pending = self.pending.clone();
        let counted_job = move || {
            job();
            drop(pending);
        };
        self.queue.send(Box::new(counted_job)).unwrap();
    }

    /// Holds up all later jobs until `mark` is set.
    pub fn wait_for(&self, mark: Mark) {
        self.run(move || {
            mark.wait();
        });
    }

    /// A mark that is set when all the jobs queued so far have finished.
    pub fn mark(&self) -> Mark {
        let mark = Mark::default();
        let to_set = mark.clone();
        // It does not count as pending, or the stream could still seem busy after a wait for it.
        let set = move || to_set.set(()).unwrap();
        self.queue.send(Box::new(set)).unwrap();
        mark
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.pending) == 1
    }
}
