//! Streams and events, which are destroyed when they are dropped.
//!
//! A *stream* is a queue of work that the GPU runs in order, in the background. An *event* marks a
//! point in a stream, for which the host or another stream can wait.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use varwire_core::Result;

use super::context::Context;
use super::driver::{CUDA_ERROR_NOT_READY, EventHandle, Failure, StreamHandle};

/// The stream neither waits for the application's default stream nor holds it up.
const CU_STREAM_NON_BLOCKING: c_uint = 1;
/// A thread that waits for the event sleeps, and does not spin.
const CU_EVENT_BLOCKING_SYNC: c_uint = 1;
/// The event takes no timestamp, which makes it cheaper.
const CU_EVENT_DISABLE_TIMING: c_uint = 2;

const USUAL_PRIORITY: c_int = 0;
/// A lower number is more urgent, and the driver clamps it to the range that the GPU has.
const HIGHEST_PRIORITY: c_int = -100;

/// A stream of our own.
#[derive(Debug)]
pub(super) struct Stream {
    pub(super) handle: StreamHandle,
    pub(super) context: Arc<Context>,
}

impl Stream {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        Self::with_priority(context, USUAL_PRIORITY)
    }

    /// A stream whose kernels get the next free place on the GPU, before the application's.
    pub(super) fn urgent(context: &Arc<Context>) -> Result<Self> {
        Self::with_priority(context, HIGHEST_PRIORITY)
    }

    fn with_priority(context: &Arc<Context>, priority: c_int) -> Result<Self> {
        let driver = context.enter()?;
        let mut handle = StreamHandle::default();
        // SAFETY: the driver writes only to `handle`.
        unsafe {
            driver.cuStreamCreateWithPriority(&mut handle, CU_STREAM_NON_BLOCKING, priority)
        }?;
        Ok(Self {
            handle,
            context: context.clone(),
        })
    }

    /// Has all later work on this stream wait for `event`. The host does not wait.
    ///
    /// # Safety
    /// `event` must be valid during this call.
    pub(super) unsafe fn wait_for(&self, event: EventHandle) -> Result<()> {
        let driver = self.context.enter()?;
        let no_flags = 0;
        // SAFETY: the stream is alive, and the caller vouches for the event.
        unsafe { driver.cuStreamWaitEvent(self.handle, event, no_flags) }?;
        Ok(())
    }

    /// Marks the end of all that is queued so far.
    pub(super) fn record(&self) -> Result<RecordedEvent> {
        // SAFETY: the stream is alive, and belongs to this context.
        unsafe { RecordedEvent::new(&self.context, self.handle) }
    }

    /// Whether all that is queued has finished. If `block` is true, this waits until it has.
    pub(super) fn is_done(&self, block: bool) -> Result<bool> {
        let driver = self.context.enter()?;
        if block {
            // SAFETY: the stream is alive.
            unsafe { driver.cuStreamSynchronize(self.handle) }?;
            return Ok(true);
        }
        // SAFETY: the stream is alive.
        interpret_query(unsafe { driver.cuStreamQuery(self.handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Ok(driver) = self.context.enter() {
            // SAFETY: this is its last use. The driver lets queued work finish.
            let _ = unsafe { driver.cuStreamDestroy_v2(self.handle) };
        }
    }
}

/// An event of our own. It is recorded as it is made, because CUDA reports an event that was never
/// recorded as complete.
#[derive(Debug)]
pub(super) struct RecordedEvent {
    pub(super) handle: EventHandle,
    context: Arc<Context>,
}

impl RecordedEvent {
    /// Marks the end of all that is queued so far on `stream`.
    ///
    /// # Safety
    /// `stream` must be a valid stream of `context`.
    pub(super) unsafe fn new(context: &Arc<Context>, stream: StreamHandle) -> Result<Self> {
        let driver = context.enter()?;
        let flags = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
        let mut handle = EventHandle::default();
        // SAFETY: the driver writes only to `handle`.
        unsafe { driver.cuEventCreate(&mut handle, flags) }?;
        // From here on, an early return destroys the event.
        let event = Self {
            handle,
            context: context.clone(),
        };

        // SAFETY: the event is alive, and the caller vouches for the stream.
        unsafe { driver.cuEventRecord(handle, stream) }?;
        Ok(event)
    }

    /// Whether the stream has reached the event. If `block` is true, this waits until it has.
    pub(super) fn is_done(&self, block: bool) -> Result<bool> {
        let driver = self.context.enter()?;
        if block {
            // SAFETY: the event is alive.
            unsafe { driver.cuEventSynchronize(self.handle) }?;
            return Ok(true);
        }
        // SAFETY: the event is alive.
        interpret_query(unsafe { driver.cuEventQuery(self.handle) })
    }
}

impl Drop for RecordedEvent {
    fn drop(&mut self) {
        if let Ok(driver) = self.context.enter() {
            // SAFETY: this is its last use. The driver lets a pending event complete.
            let _ = unsafe { driver.cuEventDestroy_v2(self.handle) };
        }
    }
}

/// A query reports unfinished work with an error code, although nothing is wrong.
fn interpret_query(answer: Result<(), Failure>) -> Result<bool> {
    match answer {
        Ok(()) => Ok(true),
        Err(failure) if failure.status == CUDA_ERROR_NOT_READY => Ok(false),
        Err(failure) => Err(failure.into()),
    }
}
