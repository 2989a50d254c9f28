//! Streams, and the work that their threads do.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::driver::{Allocation, lock};

/// Set when a stream has come to some point.
pub type Mark = Arc<OnceLock<()>>;

pub struct Stream {
    pub device: usize,
    queue: Sender<Box<dyn FnOnce() + Send>>,
    /// Each unfinished job holds a clone.
    pending: Arc<()>,
}

impl Stream {
    pub fn new(device: usize) -> Self {
        let (queue, jobs) = channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        Self {
            device,
            queue,
            pending: Arc::default(),
        }
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let pending = self.pending.clone();
        self.queue
            .send(Box::new(move || {
                job();
                drop(pending);
            }))
            .unwrap();
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.pending) == 1
    }

    pub fn mark(&self) -> Mark {
        let mark = Mark::default();
        let reached = mark.clone();
        self.run(move || _ = reached.set(()));
        mark
    }

    /// Each end holds its allocation, which is how a free can tell that a copy is in flight.
    pub fn copy(&self, to: End, from: End, len: usize, bytes_per_second: Option<f64>) {
        let is_strict = bytes_per_second.is_none();
        // SAFETY: both ranges were checked against allocations that these ends keep alive. Racing with
        // the program is the very fault that this looks for.
        let snapshot = unsafe {
            if is_strict && to.0.device.is_none() {
                to.start().write_bytes(0xCD, len);
            }
            (is_strict && from.0.device.is_none())
                .then(|| std::slice::from_raw_parts(from.start(), len).to_vec())
        };
        self.run(move || {
            let end = Instant::now()
                + Duration::from_secs_f64(bytes_per_second.map_or(0.0, |rate| len as f64 / rate));
            if is_strict {
                std::thread::sleep(Duration::from_micros(100));
            }
            // SAFETY: as above.
            unsafe {
                if snapshot
                    .is_some_and(|before| before != std::slice::from_raw_parts(from.start(), len))
                {
                    lock().violate("pinned memory was reused while a copy from it was in flight");
                }
                to.start().copy_from(from.start(), len);
            }
            std::thread::sleep(end.saturating_duration_since(Instant::now()));
        });
    }
}

/// An allocation, and an offset in it.
pub struct End(pub Arc<Allocation>, pub usize);

impl End {
    fn start(&self) -> *mut u8 {
        self.0.start().wrapping_add(self.1)
    }
}
