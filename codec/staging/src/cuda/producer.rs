//! Orders staging's copies after the work with which another framework writes a tensor.

use std::ffi::c_uint;
use std::sync::Arc;

use varwire_core::{ErrorKind, Result};

use super::context::Context;
use super::driver::{EventHandle, StreamHandle};
use super::stream::{RecordedEvent, Stream};

const CU_STREAM_CAPTURE_STATUS_NONE: c_uint = 0;

/// The work that writes another framework's tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Producer {
    /// It has finished.
    Finished,
    /// All that is queued so far on this `cudaStream_t`, which `stream.cuda_stream` gives in Paddle
    /// and PyTorch.
    ///
    /// Three handles are special, as they are in CUDA. Both 0 and 1 mean the GPU's legacy default
    /// stream, which all threads share. 2 means the per-thread default stream of the thread that
    /// calls [`Cuda::borrow`](super::Cuda::borrow), whichever thread uses the values later.
    Stream(usize),
    /// What this `cudaEvent_t` last recorded, which must not be part of a CUDA graph's capture.
    Event(usize),
}

impl Producer {
    /// An event of our own at the end of this work, or `None` if the work has finished.
    ///
    /// # Safety
    /// The handle must be valid during this call, and belong to `context`.
    pub(super) unsafe fn record_end(self, context: &Arc<Context>) -> Result<Option<RecordedEvent>> {
        match self {
            Self::Finished => Ok(None),
            Self::Stream(handle) => {
                // The handle is used now and never kept. That gives the special handles their
                // meaning, which depends on the calling thread and on its current context.
                let stream = StreamHandle(handle);
                // SAFETY: the caller vouches for the stream.
                unsafe {
                    check_not_capturing(context, stream)?;
                    Ok(Some(RecordedEvent::new(context, stream)?))
                }
            }
            Self::Event(handle) => {
                // The framework may record its event again or destroy it, so one of ours follows
                // it. That takes a new stream, so that a slow producer holds up no other work.
                let stream = Stream::new(context)?;
                // SAFETY: the caller vouches for the event.
                unsafe { stream.wait_for(EventHandle(handle)) }?;
                Ok(Some(stream.record()?))
            }
        }
    }
}

/// Fails if `stream` is being captured into a CUDA graph. Its work is then only recorded and does
/// not run, and waiting for it would pull our own stream into the graph.
///
/// # Safety
/// `stream` must be a valid stream of `context`.
unsafe fn check_not_capturing(context: &Context, stream: StreamHandle) -> Result<()> {
    let driver = context.enter()?;
    let mut capture_status = CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller vouches for the stream, and the driver writes only to `capture_status`.
    unsafe { driver.cuStreamIsCapturing(stream, &mut capture_status) }?;
    if capture_status != CU_STREAM_CAPTURE_STATUS_NONE {
        return Err(ErrorKind::Misuse("the producer's stream is capturing a CUDA graph").into());
    }
    Ok(())
}
