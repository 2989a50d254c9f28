//! Work in flight on a GPU, which keeps its memory alive.
//!
//! The driver copies in the background, and does not know who owns the memory. A [`Flight`]
//! therefore holds all the memory that its copies touch, its *cargo*, until they are known to have
//! finished. That is what makes it safe to drop a tensor or a slot at any time.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use varwire_core::Result;

use super::Cuda;
use super::block::Block;
use super::driver::Driver;
use super::kernels::Kernels;
use super::stream::{RecordedEvent, Stream};
use crate::device::BLOCK;
use crate::{Event, Span};

/// Some copies on one stream. Dropping the last clone waits for them.
#[derive(Clone, Debug)]
pub struct Flight(Arc<State>);

#[derive(Debug)]
struct State {
    stream: Arc<Stream>,
    /// Marks the end of the copies. If queueing them fails halfway there is no event, and the only
    /// way to wait for those that were queued is to wait for the whole stream.
    end: OnceLock<RecordedEvent>,
    /// This is `None` once the work is known to have finished.
    cargo: Mutex<Option<Cargo>>,
}

/// The memory that some copies read or write.
#[derive(Debug, Default)]
pub(super) struct Cargo {
    pub(super) spans: Vec<Span<Cuda>>,
    pub(super) pinned: Vec<Arc<Block>>,
    /// The code, if some of the work is kernels.
    pub(super) _kernels: Option<Arc<Kernels>>,
}

impl Flight {
    /// A flight for copies that will use `cargo`. Nothing is queued before `launch`.
    pub(super) fn new(stream: &Arc<Stream>, cargo: Cargo) -> Self {
        Self(Arc::new(State {
            stream: stream.clone(),
            end: OnceLock::new(),
            cargo: Mutex::new(Some(cargo)),
        }))
    }

    /// A flight that stands for another framework's work, which ends at `end`. It holds no memory,
    /// so dropping it does not wait, and it never uses `stream`.
    pub(super) fn ending_at(end: RecordedEvent, stream: &Arc<Stream>) -> Self {
        Self(Arc::new(State {
            stream: stream.clone(),
            end: OnceLock::from(end),
            cargo: Mutex::new(Some(Cargo::default())),
        }))
    }

    /// Has the stream wait until the spans are ready, lets `queue_copies` queue the copies on it,
    /// and marks their end.
    pub(super) fn launch(self, queue_copies: impl FnOnce(&Driver) -> Result<()>) -> Result<Self> {
        debug_assert!(self.0.end.get().is_none(), "a flight is launched once");
        self.follow_predecessors()?;
        let stream = &self.0.stream;
        let driver = stream.context.enter()?;
        queue_copies(&driver)?;
        drop(driver);

        let end = stream.record()?;
        self.0.end.get_or_init(|| end);
        Ok(self)
    }

    /// Has the stream wait until the spans are ready.
    pub(super) fn follow_predecessors(&self) -> Result<()> {
        for earlier in self.predecessors() {
            if let Some(event) = earlier.0.end.get() {
                // SAFETY: `earlier` keeps its event alive.
                unsafe { self.0.stream.wait_for(event.handle) }?;
            }
        }
        Ok(())
    }

    /// The flights that last wrote this one's spans.
    fn predecessors(&self) -> Vec<Flight> {
        let mut flights = Vec::new();
        if let Some(cargo) = &*self.0.cargo() {
            flights.extend(cargo.spans.iter().filter_map(|span| span.ready.clone()));
        }
        // Neighbouring spans are often parts of one tensor, and then one wait is enough.
        flights.dedup_by(|flight, other| Arc::ptr_eq(&flight.0, &other.0));
        flights
    }
}

impl Event for Flight {
    fn is_done(&self, block: bool) -> Result<bool> {
        self.0.is_done(block)
    }
}

impl State {
    fn is_done(&self, block: bool) -> Result<bool> {
        if self.cargo().is_none() {
            return Ok(true);
        }
        let is_done = match self.end.get() {
            Some(event) => event.is_done(block)?,
            None => self.stream.is_done(block)?,
        };
        if is_done {
            self.release_cargo();
        }
        Ok(is_done)
    }

    /// Lets go of the memory of this finished flight, and of all the flights that it waited for.
    /// No lock is held as the memory is dropped, since that can run another framework's code.
    fn release_cargo(&self) {
        let Some(own_cargo) = self.take_cargo() else {
            return;
        };
        // A launch that failed may not have waited for its predecessors, which can still be busy.
        if self.end.get().is_none() {
            return;
        }

        // This is a loop and not a recursion, since a chain of copies of copies can be long.
        let mut finished = vec![own_cargo];
        while let Some(cargo) = finished.pop() {
            for span in &cargo.spans {
                if let Some(earlier) = &span.ready {
                    finished.extend(earlier.0.take_cargo());
                }
            }
        }
    }

    fn holds_memory(&self) -> bool {
        match &*self.cargo() {
            Some(cargo) => !cargo.spans.is_empty() || !cargo.pinned.is_empty(),
            None => false,
        }
    }

    fn take_cargo(&self) -> Option<Cargo> {
        self.cargo().take()
    }

    fn cargo(&self) -> MutexGuard<'_, Option<Cargo>> {
        self.cargo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        const ATTEMPT_COUNT: usize = 2;
        if !self.holds_memory() {
            return;
        }
        for _ in 0..ATTEMPT_COUNT {
            if self.is_done(BLOCK).is_ok() {
                return;
            }
        }
        // The copies may still be running, so leaking their memory is the only safe choice.
        std::mem::forget(self.take_cargo());
    }
}
