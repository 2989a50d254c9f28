//! Work in flight, which keeps its memory alive.

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use varwire_core::Result;

use super::Cuda;
use super::context::{Stream, call, check};
use super::memory::Block;
use crate::{Event, Span};

/// Copies on one stream. Dropping the last clone waits for them.
#[derive(Clone, Debug)]
pub struct Flight(Arc<State>);

#[derive(Debug)]
struct State {
    stream: Arc<Stream>,
    /// Set once it is recorded, since an event that is not reports that it is complete. If queueing
    /// fails halfway there is none, and the whole stream is waited for.
    event: OnceLock<RawEvent>,
    /// Let go once the work is known to be over.
    cargo: Mutex<Option<Cargo>>,
}

#[derive(Debug)]
struct Cargo {
    spans: Vec<Span<Cuda>>,
    pinned: Option<Arc<Block>>,
}

#[derive(Debug)]
struct RawEvent(sys::CUevent);

// SAFETY: the driver's handles can be used from any thread, and from several at once.
unsafe impl Send for RawEvent {}
// SAFETY: as above.
unsafe impl Sync for RawEvent {}

impl Flight {
    /// Work that will use this memory.
    pub(super) fn new(
        stream: &Arc<Stream>,
        spans: Vec<Span<Cuda>>,
        pinned: Option<Arc<Block>>,
    ) -> Self {
        Self(Arc::new(State {
            stream: stream.clone(),
            event: OnceLock::new(),
            cargo: Mutex::new(Some(Cargo { spans, pinned })),
        }))
    }

    /// The end of what is queued so far on `theirs`, which is in the context of `ours`.
    ///
    /// # Safety
    /// `theirs` must be a valid stream.
    pub(super) unsafe fn after(ours: &Arc<Stream>, theirs: sys::CUstream) -> Result<Self> {
        let flight = Self::new(ours, Vec::new(), None);
        // SAFETY: the caller vouches for the stream.
        ours.context
            .enter(|| unsafe { flight.0.record(theirs) })
            .map(|()| flight)
    }

    /// Has the stream wait for the spans to be ready, runs `queue`, and marks the end of that.
    pub(super) fn launch(self, queue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (state, stream) = (&*self.0, &self.0.stream);
        let mut before: Vec<_> = state
            .cargo()
            .iter()
            .flat_map(|cargo| &cargo.spans)
            .filter_map(|span| span.ready.clone())
            .collect();
        before.dedup_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
        stream.context.enter(|| {
            for event in before.iter().filter_map(|flight| flight.0.event.get()) {
                // SAFETY: both handles are alive.
                unsafe { call!(cuStreamWaitEvent(stream.raw, event.0, 0)) }?;
            }
            queue()?;
            // SAFETY: the stream is alive.
            unsafe { state.record(stream.raw) }
        })?;
        Ok(self)
    }
}

impl Event for Flight {
    fn is_done(&self, block: bool) -> Result<bool> {
        self.0.is_done(block)
    }
}

impl State {
    /// # Safety
    /// The context must be current, and `stream` must be a valid stream in it.
    unsafe fn record(&self, stream: sys::CUstream) -> Result<()> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
            | CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32;
        let mut event = null_mut();
        // SAFETY: the driver writes only to `event`, which is then either kept or destroyed.
        unsafe {
            call!(cuEventCreate(&mut event, flags))?;
            call!(cuEventRecord(event, stream))
                .inspect_err(|_| _ = sys::cuEventDestroy_v2(event))?;
        }
        self.event.get_or_init(|| RawEvent(event));
        Ok(())
    }

    fn is_done(&self, block: bool) -> Result<bool> {
        if self.cargo().is_none() {
            return Ok(true);
        }
        let is_done = self.stream.context.enter(|| {
            // SAFETY: both handles are alive.
            let (function, status) = unsafe {
                match (self.event.get(), block) {
                    (Some(event), true) => ("cuEventSynchronize", sys::cuEventSynchronize(event.0)),
                    (Some(event), false) => ("cuEventQuery", sys::cuEventQuery(event.0)),
                    (None, true) => (
                        "cuStreamSynchronize",
                        sys::cuStreamSynchronize(self.stream.raw),
                    ),
                    (None, false) => ("cuStreamQuery", sys::cuStreamQuery(self.stream.raw)),
                }
            };
            if status == CUresult::CUDA_ERROR_NOT_READY && !block {
                Ok(false)
            } else {
                check(function, status).map(|()| true)
            }
        })?;
        if is_done {
            self.unload();
        }
        Ok(is_done)
    }

    /// Lets go of the memory of this finished work, and of all that it waited for. That happens outside
    /// the locks, since it can run another framework's code.
    fn unload(&self) {
        let mut unloaded = Vec::from_iter(self.cargo().take());
        while let Some(cargo) = unloaded.pop().filter(|_| self.event.get().is_some()) {
            unloaded.extend(
                cargo
                    .spans
                    .iter()
                    .filter_map(|span| span.ready.as_ref()?.0.cargo().take()),
            );
        }
    }

    fn cargo(&self) -> MutexGuard<'_, Option<Cargo>> {
        self.cargo.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let has_memory = self
            .cargo()
            .as_ref()
            .is_some_and(|cargo| !cargo.spans.is_empty() || cargo.pinned.is_some());
        // If the driver twice fails to say that the work is over, its memory is never freed.
        if has_memory && self.is_done(true).is_err() && self.is_done(true).is_err() {
            std::mem::forget(self.cargo().take());
        }
        if let Some(event) = self.event.get() {
            // SAFETY: this is its last use. The driver lets a pending event complete.
            let _ = self
                .stream
                .context
                .enter(|| unsafe { call!(cuEventDestroy_v2(event.0)) });
        }
    }
}
