//! Plays another framework on the first GPU: its own stream and memory, through the bare driver.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use cudarc::driver::sys;

/// Calls the driver, and panics if that fails.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        // SAFETY: every handle and range belongs to the `Framework`, which waits for its stream before
        // it frees or lends anything.
        unsafe { sys::$function $arguments }.result().expect(stringify!($function))
    };
}

/// A buffer on the GPU, and a pinned one of the same size.
pub struct Framework {
    /// The buffer on the GPU.
    pub address: u64,
    /// The handle of the stream.
    pub stream: usize,
    /// The handle of the event that follows each upload.
    pub event: usize,
    pinned: usize,
    len: usize,
}

/// Makes the first GPU's context current while it lives.
struct Current;

impl Current {
    /// The context stays retained for one more use than this if `keep`.
    fn new(keep: bool) -> Self {
        let mut context = null_mut();
        (0..=u8::from(keep)).for_each(|_| call!(cuDevicePrimaryCtxRetain(&mut context, 0)));
        call!(cuCtxPushCurrent_v2(context));
        Self
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        call!(cuCtxPopCurrent_v2(&mut null_mut()));
        call!(cuDevicePrimaryCtxRelease_v2(0));
    }
}

impl Framework {
    /// Holds `values` in its pinned buffer. The driver must be initialised.
    pub fn new(values: &[u8]) -> Self {
        let (_current, len) = (Current::new(true), values.len());
        let (mut address, mut stream, mut event, mut pinned) =
            (0, null_mut(), null_mut(), null_mut());
        call!(cuMemAlloc_v2(&mut address, len));
        call!(cuMemHostAlloc(
            &mut pinned,
            len,
            sys::CU_MEMHOSTALLOC_PORTABLE
        ));
        call!(cuStreamCreate(&mut stream, 1));
        call!(cuEventCreate(&mut event, 2));
        // SAFETY: it was just allocated with this length.
        unsafe { pinned.cast::<u8>().copy_from(values.as_ptr(), len) };
        Self {
            address,
            stream: stream as usize,
            event: event as usize,
            pinned: pinned as usize,
            len,
        }
    }

    /// The address of the pinned buffer.
    pub fn pinned_address(&self) -> u64 {
        self.pinned as u64
    }

    /// Holds up the stream until the result is dropped, or for `limit` at most.
    pub fn stall(&self, limit: Duration) -> Sender<()> {
        unsafe extern "C" fn wait(gate: *mut c_void) {
            // SAFETY: it is the box from below, and the driver calls this once.
            let (gate, limit) = *unsafe { Box::from_raw(gate.cast::<(Receiver<()>, Duration)>()) };
            let _ = gate.recv_timeout(limit);
        }
        let (_current, (key, gate)) = (Current::new(false), channel());
        let gate = Box::into_raw(Box::new((gate, limit)));
        call!(cuLaunchHostFunc(self.stream as _, Some(wait), gate.cast()));
        key
    }

    /// Queues a copy of the pinned buffer to the GPU, and records the event.
    pub fn upload(&self) -> &Self {
        let _current = Current::new(false);
        call!(cuMemcpyHtoDAsync_v2(
            self.address,
            self.pinned as _,
            self.len,
            self.stream as _
        ));
        call!(cuEventRecord(self.event as _, self.stream as _));
        self
    }

    /// Copies from the GPU to the pinned buffer, and waits.
    pub fn download(&self) {
        self.download_to(self.pinned as _);
    }

    /// Copies from the GPU to pageable memory, and waits.
    pub fn download_pageable(&self) -> Vec<u8> {
        let mut values = vec![0; self.len];
        self.download_to(values.as_mut_ptr());
        values
    }

    /// Waits for the stream.
    pub fn wait(&self) {
        let _current = Current::new(false);
        call!(cuStreamSynchronize(self.stream as _));
    }

    fn download_to(&self, to: *mut u8) {
        let _current = Current::new(false);
        call!(cuMemcpyDtoHAsync_v2(
            to.cast(),
            self.address,
            self.len,
            self.stream as _
        ));
        self.wait();
    }
}

impl Drop for Framework {
    fn drop(&mut self) {
        let _current = Current::new(false);
        self.wait();
        call!(cuEventDestroy_v2(self.event as _));
        call!(cuStreamDestroy_v2(self.stream as _));
        call!(cuMemFreeHost(self.pinned as _));
        call!(cuMemFree_v2(self.address));
        call!(cuDevicePrimaryCtxRelease_v2(0));
    }
}
