//! Plays another framework, such as PyTorch, on the first GPU. It has its own stream and memory,
//! and calls the driver directly. Everything here panics if a call fails.
#![allow(unsafe_code)]

mod driver;
mod segment;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use varwire::Result;
use varwire::staging::{Cuda, Producer, Values};

use driver::*;
pub use segment::{Part, Segment};

const CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: u32 = 115;
const CU_EVENT_DISABLE_TIMING: u32 = 2;
const CU_MEMHOSTALLOC_PORTABLE: u32 = 1;
const CU_STREAM_CAPTURE_MODE_GLOBAL: u32 = 0;
const CU_STREAM_NON_BLOCKING: u32 = 1;

/// A tensor on the GPU, a pinned buffer of the same size, and a stream that copies between them.
pub struct Framework {
    /// The address of the tensor.
    pub address: u64,
    /// The handle of the stream.
    pub stream: usize,
    /// The handle of the event that follows each upload.
    pub event: usize,
    /// A stream that it made, and must destroy. This is `stream`, unless that is a default stream.
    created_stream: usize,
    /// The address of the pinned buffer, as a number so that threads can share it.
    pinned: usize,
    len: usize,
    context: Context,
}

/// Holds up a stream until it is dropped.
pub struct Stall {
    _release: Sender<()>,
}

impl Framework {
    /// Holds `values` in its pinned buffer, and has not uploaded them yet. The driver must be
    /// initialised.
    pub fn new(values: &[u8]) -> Self {
        let context = Context::retain();
        let _current = context.enter();
        let len = values.len();
        let mut address = 0;
        let mut pinned = std::ptr::null_mut();
        let mut stream = 0;
        let mut event = 0;
        // SAFETY: each call writes only to its first argument, and `pinned` gets `len` bytes.
        unsafe {
            cuMemAlloc_v2(&mut address, len).unwrap();
            cuMemHostAlloc(&mut pinned, len, CU_MEMHOSTALLOC_PORTABLE).unwrap();
            cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING).unwrap();
            cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING).unwrap();
            pinned.copy_from(values.as_ptr(), len);
        }
        Self {
            address,
            stream,
            event,
            created_stream: stream,
            pinned: pinned.expose_provenance(),
            len,
            context,
        }
    }

    /// Has it work on a default stream, whose handle is 0, 1 or 2.
    pub fn on_default_stream(mut self, handle: usize) -> Self {
        assert!(handle <= 2);
        self.stream = handle;
        self
    }

    /// Lends the tensor to staging.
    pub fn lend(self: &Arc<Self>, device: &Cuda, producer: Producer) -> Result<Values<Cuda>> {
        // SAFETY: the tensor is freed only when the framework is dropped, and the tests give only
        // the framework's own handles as producers.
        unsafe { device.borrow(self.address, self.len as u64, producer, self.clone()) }
    }

    /// The address of the pinned buffer.
    pub fn pinned_address(&self) -> u64 {
        self.pinned as u64
    }

    /// Holds up the stream, as a slow kernel would, until the result is dropped or `limit` passes.
    pub fn stall(&self, limit: Duration) -> Stall {
        struct Gate {
            release: Receiver<()>,
            limit: Duration,
        }
        unsafe extern "system" fn wait_at(gate: *mut c_void) {
            // SAFETY: it is the box from below, and the driver calls this once.
            let gate = unsafe { Box::from_raw(gate.cast::<Gate>()) };
            // Nothing is ever sent: the wait ends when the sender is dropped.
            let _ = gate.release.recv_timeout(gate.limit);
        }

        let _current = self.context.enter();
        let (sender, release) = channel();
        let gate = Box::into_raw(Box::new(Gate { release, limit }));
        // SAFETY: the stream is alive, and `wait_at` takes over the box.
        unsafe { cuLaunchHostFunc(self.stream, wait_at, gate.cast()) }.unwrap();
        Stall { _release: sender }
    }

    /// Queues a copy of the pinned buffer to the tensor, and records the event after it.
    pub fn upload(&self) {
        let _current = self.context.enter();
        // SAFETY: both buffers have this length, and `drop` waits before it frees them.
        unsafe {
            cuMemcpyHtoDAsync_v2(self.address, self.pinned(), self.len, self.stream).unwrap();
            cuEventRecord(self.event, self.stream).unwrap();
        }
    }

    /// Copies the tensor to the pinned buffer, and waits.
    pub fn download(&self) {
        // SAFETY: the pinned buffer has the tensor's length.
        unsafe { self.download_to(self.pinned()) };
    }

    /// Copies the tensor to new pageable memory, which is any memory that is not pinned, and waits.
    pub fn download_pageable(&self) -> Vec<u8> {
        let mut values = vec![0; self.len];
        // SAFETY: the vector has the tensor's length.
        unsafe { self.download_to(values.as_mut_ptr()) };
        values
    }

    /// Waits for the stream.
    pub fn wait(&self) {
        let _current = self.context.enter();
        // SAFETY: the stream is alive.
        unsafe { cuStreamSynchronize(self.stream) }.unwrap();
    }

    /// Whether the stream has unfinished work.
    pub fn is_busy(&self) -> bool {
        let _current = self.context.enter();
        // SAFETY: the stream is alive.
        unsafe { cuStreamQuery(self.stream) }.is_not_ready()
    }

    /// Starts to capture a CUDA graph from the stream, in the strictest mode, as PyTorch does.
    pub fn begin_capture(&self) {
        let _current = self.context.enter();
        // SAFETY: the stream is alive.
        unsafe { cuStreamBeginCapture_v2(self.stream, CU_STREAM_CAPTURE_MODE_GLOBAL) }.unwrap();
    }

    /// Ends the capture, on the thread that began it. Returns whether it survived to give a graph.
    pub fn end_capture(&self) -> bool {
        let _current = self.context.enter();
        let mut graph = 0;
        // SAFETY: the stream is alive, and the graph is destroyed only if there is one.
        unsafe {
            if !cuStreamEndCapture(self.stream, &mut graph).is_success() {
                return false;
            }
            cuGraphDestroy(graph).unwrap();
        }
        true
    }

    /// Allocates and frees a byte with no regard for captures. Returns whether that was allowed.
    pub fn allocate_carelessly(&self) -> bool {
        let _current = self.context.enter();
        let mut address = 0;
        // SAFETY: the driver writes only to `address`, which is freed only if it was allocated.
        unsafe { cuMemAlloc_v2(&mut address, 1).is_success() && cuMemFree_v2(address).is_success() }
    }

    /// Gives this thread the default capture mode. Returns whether it had that already.
    pub fn reset_capture_mode(&self) -> bool {
        let _current = self.context.enter();
        let mut mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
        // SAFETY: the driver only swaps `mode` with the thread's own.
        unsafe { cuThreadExchangeStreamCaptureMode(&mut mode) }.unwrap();
        mode == CU_STREAM_CAPTURE_MODE_GLOBAL
    }

    fn pinned(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.pinned)
    }

    /// # Safety
    /// `to` must have room for the tensor.
    unsafe fn download_to(&self, to: *mut u8) {
        let _current = self.context.enter();
        // SAFETY: the caller vouches for the room, and the copy finishes before this returns.
        unsafe { cuMemcpyDtoHAsync_v2(to, self.address, self.len, self.stream) }.unwrap();
        self.wait();
    }
}

impl Drop for Framework {
    fn drop(&mut self) {
        let _current = self.context.enter();
        self.wait();
        // SAFETY: all of these are its own, and no work is using them any more.
        unsafe {
            cuEventDestroy_v2(self.event).unwrap();
            cuStreamDestroy_v2(self.created_stream).unwrap();
            cuMemFreeHost(self.pinned()).unwrap();
            cuMemFree_v2(self.address).unwrap();
        }
    }
}

/// Whether the first GPU can allocate and free in stream order.
pub fn has_memory_pools() -> bool {
    supports(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
}
