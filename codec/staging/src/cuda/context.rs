//! A GPU's primary context.
//!
//! A context owns the memory, streams and events of one GPU in one process, and most driver calls
//! act on the context that is *current* on the calling thread. The primary context is the one that
//! all users of CUDA's runtime share, Paddle and PyTorch among them.

use std::ffi::{CStr, c_int, c_uint};
use std::marker::PhantomData;
use std::ops::Deref;

use varwire_core::{ErrorKind, Result};

use super::driver::{ContextHandle, Driver};

const CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: c_uint = 115;
const CU_STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;

/// One reference to a primary context. Everything that is made in the context holds an `Arc` of
/// this, so the context outlives it.
#[derive(Debug)]
pub(super) struct Context {
    driver: &'static Driver,
    pub(super) ordinal: u32,
    /// The driver's handle for the GPU.
    device: c_int,
    pub(super) handle: ContextHandle,
}

impl Context {
    pub(super) fn new(ordinal: u32) -> Result<Self> {
        if ordinal >= device_count()? {
            return Err(ErrorKind::UnknownDevice(ordinal).into());
        }
        let driver = Driver::get()?;
        let mut device = 0;
        let mut handle = ContextHandle::default();
        // SAFETY: the driver is initialised, and writes only to `device` and `handle`.
        unsafe {
            driver.cuDeviceGet(&mut device, ordinal as c_int)?;
            driver.cuDevicePrimaryCtxRetain(&mut handle, device)?;
        }
        Ok(Self {
            driver,
            ordinal,
            device,
            handle,
        })
    }

    /// The name of the GPU's model.
    pub(super) fn device_name(&self) -> Result<String> {
        let mut buffer = [0u8; 256];
        // The last byte stays zero, so that even a name that is cut short has an end.
        let max_len = buffer.len() as c_int - 1;
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: the driver writes at most `max_len` bytes.
        unsafe { self.driver.cuDeviceGetName(start, max_len, self.device) }?;
        let name = CStr::from_bytes_until_nul(&buffer).unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }

    /// Whether the GPU can allocate and free in stream order. Only a driver that has the calls for
    /// that understands the question.
    pub(super) fn has_memory_pools(&self) -> Result<bool> {
        let attribute = CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        let mut value = 0;
        // SAFETY: the driver writes only to `value`.
        unsafe {
            self.driver
                .cuDeviceGetAttribute(&mut value, attribute, self.device)
        }?;
        Ok(value != 0)
    }

    /// Prepares this thread for calls in this context, until the result is dropped.
    ///
    /// Besides making the context current, this relaxes the thread's *capture mode*. While any
    /// thread captures a CUDA graph, which means that it records a stream's work to replay later,
    /// CUDA by default forbids all threads to allocate or to wait, and such a call ruins the
    /// capture. Staging's work is never part of a graph, so it opts out of that rule.
    pub(super) fn enter(&self) -> Result<Entered<'_>> {
        // SAFETY: the context is retained while `self` lives.
        unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        // From here on, an early return pops the context.
        let mut entered = Entered {
            driver: self.driver,
            previous_capture_mode: None,
            _not_send: PhantomData,
        };

        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the driver only swaps `mode` with the thread's own.
        unsafe { self.driver.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        entered.previous_capture_mode = Some(mode);
        Ok(entered)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: `new` retained it once, and nothing of ours is left in it.
        let _ = unsafe { self.driver.cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// The driver, while a context is current on this thread. Dropping it leaves the thread as it was.
pub(super) struct Entered<'a> {
    driver: &'a Driver,
    previous_capture_mode: Option<c_uint>,
    /// It must be dropped on the thread that made it.
    _not_send: PhantomData<*const ()>,
}

impl Deref for Entered<'_> {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // Failures are ignored. They say nothing about the calls in between, whose results may own
        // memory or a copy in flight, and so must reach the caller.
        if let Some(mut mode) = self.previous_capture_mode {
            // SAFETY: the driver only swaps `mode` with the thread's own.
            let _ = unsafe { self.cuThreadExchangeStreamCaptureMode(&mut mode) };
        }
        let mut popped = ContextHandle::default();
        // SAFETY: this pops what `enter` pushed, and the driver writes only to `popped`.
        let _ = unsafe { self.cuCtxPopCurrent_v2(&mut popped) };
    }
}

/// Initialises the driver, and returns how many GPUs it shows.
pub(super) fn device_count() -> Result<u32> {
    let driver = Driver::get()?;
    let mut count = 0;
    // SAFETY: initialising again does no harm, and the driver writes only to `count`.
    unsafe {
        driver.cuInit(0)?;
        driver.cuDeviceGetCount(&mut count)?;
    }
    Ok(count as u32)
}
