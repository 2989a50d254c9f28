//! The driver, a GPU's primary context, and streams in it.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{DriverError, sys};
use varwire_core::{ErrorKind, Result};

/// Calls the driver, and names the call if it fails.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        $crate::cuda::context::check(stringify!($function), cudarc::driver::sys::$function $arguments)
    };
}
pub(super) use call;

pub(super) fn check(function: &str, status: sys::CUresult) -> Result<()> {
    status.result().map_err(|error: DriverError| {
        let text = error
            .error_string()
            .map_or("".into(), CStr::to_string_lossy);
        ErrorKind::Device(format!("{function} failed with {status:?}: {text}")).into()
    })
}

pub(super) fn device_count() -> Result<u32> {
    let mut count = 0;
    // SAFETY: this loads the system's driver, and asks for it first because cudarc would panic without.
    unsafe {
        if !sys::is_culib_present() {
            return Err(
                ErrorKind::Device("the CUDA driver (libcuda) is not installed".into()).into(),
            );
        }
        call!(cuInit(0))?;
        call!(cuDeviceGetCount(&mut count))?;
    }
    Ok(count as u32)
}

#[derive(Debug)]
pub(super) struct Context {
    pub(super) ordinal: u32,
    device: sys::CUdevice,
    pub(super) raw: sys::CUcontext,
}

// SAFETY: the driver's handles can be used from any thread, and from several at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub(super) fn new(ordinal: u32) -> Result<Self> {
        if ordinal >= device_count()? {
            return Err(ErrorKind::UnknownDevice(ordinal).into());
        }
        let (mut device, mut raw) = (0, null_mut());
        // SAFETY: the driver is initialised, and writes only to these two.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            call!(cuDevicePrimaryCtxRetain(&mut raw, device))?;
        }
        Ok(Self {
            ordinal,
            device,
            raw,
        })
    }

    pub(super) fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes no more than the length that it is given.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.device)) }?;
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into())
    }

    /// Runs `work` with this context current.
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained while `self` lives.
        unsafe { call!(cuCtxPushCurrent_v2(self.raw)) }?;
        let result = work();
        // SAFETY: it pops what was pushed above. A failure would say nothing about `work`, whose result
        // may own memory or a copy in flight, so it is ignored.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it was retained once, and everything made in it holds an `Arc` of this.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// A stream that does not synchronize with the default one.
#[derive(Debug)]
pub(super) struct Stream {
    pub(super) raw: sys::CUstream,
    pub(super) context: Arc<Context>,
}

// SAFETY: as for `Context`.
unsafe impl Send for Stream {}
// SAFETY: as for `Context`.
unsafe impl Sync for Stream {}

impl Stream {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let (mut raw, flags) = (
            null_mut(),
            sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
        );
        // SAFETY: the driver writes only to `raw`.
        context.enter(|| unsafe { call!(cuStreamCreate(&mut raw, flags)) })?;
        Ok(Self {
            raw,
            context: context.clone(),
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is its last use. The driver lets queued work finish.
        let _ = self
            .context
            .enter(|| unsafe { call!(cuStreamDestroy_v2(self.raw)) });
    }
}
