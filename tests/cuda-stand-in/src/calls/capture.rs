//! Calls about capturing a CUDA graph, which records a stream's work so that it can be replayed.
//!
//! The stand-in builds no graph. It only tracks whether a capture would have survived: see
//! `Driver::forbid_during_capture`.

use super::call;
use crate::driver::CU_STREAM_CAPTURE_MODE_GLOBAL;
use crate::status::{STREAM_CAPTURE_INVALIDATED, Status};
use crate::stream::Capture;

const CU_STREAM_CAPTURE_STATUS_NONE: u32 = 0;
const CU_STREAM_CAPTURE_STATUS_ACTIVE: u32 = 1;
const CU_STREAM_CAPTURE_STATUS_INVALIDATED: u32 = 2;

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut u32) -> Status {
    call("cuThreadExchangeStreamCaptureMode", |driver| {
        std::mem::swap(mode, &mut driver.thread().capture_mode);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: usize, mode: u32) -> Status {
    call("cuStreamBeginCapture_v2", |driver| {
        let is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        driver.require(is_global, "the stand-in captures only in the global mode")?;
        driver.stream(stream)?.capture = Some(Capture::Active);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: usize, capture_status: &mut u32) -> Status {
    call("cuStreamIsCapturing", |driver| {
        *capture_status = match driver.stream(stream)?.capture {
            None => CU_STREAM_CAPTURE_STATUS_NONE,
            Some(Capture::Active) => CU_STREAM_CAPTURE_STATUS_ACTIVE,
            Some(Capture::Invalidated) => CU_STREAM_CAPTURE_STATUS_INVALIDATED,
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: usize, graph: &mut usize) -> Status {
    call("cuStreamEndCapture", |driver| {
        let Some(capture) = driver.stream(stream)?.capture.take() else {
            return Err(driver.violation("the stream is not capturing"));
        };
        if capture == Capture::Invalidated {
            return Err(STREAM_CAPTURE_INVALIDATED);
        }
        *graph = driver.new_handle();
        driver.plain_handles.insert(*graph);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: usize) -> Status {
    call("cuGraphDestroy", |driver| {
        let existed = driver.plain_handles.remove(&graph);
        driver.require(existed, "there is no such graph")
    })
}
