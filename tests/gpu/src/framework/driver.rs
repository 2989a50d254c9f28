//! The tests' own way to the CUDA driver. It shares nothing with the back end that they test.
//!
//! Handles are `usize`, device addresses are `u64`, and every function returns a [`Status`].
#![allow(non_snake_case)]

use std::ffi::c_void;
use std::sync::LazyLock;

use libloading::Library;

const CUDA_SUCCESS: u32 = 0;
const CUDA_ERROR_NOT_READY: u32 = 600;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let name = if cfg!(windows) {
        "nvcuda.dll"
    } else {
        "libcuda.so.1"
    };
    // SAFETY: this is the system's driver, or the stand-in for it.
    unsafe { Library::new(name) }.expect("there is a CUDA driver")
});

/// What a call returned.
#[must_use]
pub struct Status {
    function: &'static str,
    code: u32,
}

impl Status {
    pub fn is_success(&self) -> bool {
        self.code == CUDA_SUCCESS
    }

    pub fn is_not_ready(&self) -> bool {
        self.code == CUDA_ERROR_NOT_READY
    }

    /// Panics unless the call succeeded.
    #[track_caller]
    pub fn unwrap(self) {
        let Self { function, code } = self;
        assert!(code == CUDA_SUCCESS, "{function} failed with {code}");
    }
}

/// Defines a Rust function for each C function, which looks that up and calls it.
macro_rules! functions {
    ($(fn $function:ident($($argument:ident: $type:ty),* $(,)?);)*) => {$(
        pub unsafe fn $function($($argument: $type),*) -> Status {
            type Function = unsafe extern "system" fn($($type),*) -> u32;
            let function = stringify!($function);
            // SAFETY: the type is that of `cuda.h`, and the caller keeps the function's rules.
            let code = unsafe { LIBRARY.get::<Function>(function).unwrap()($($argument),*) };
            Status { function, code }
        }
    )*};
}

functions! {
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32);
    fn cuDevicePrimaryCtxRelease_v2(device: i32);
    fn cuCtxPushCurrent_v2(context: usize);
    fn cuCtxPopCurrent_v2(context: *mut usize);

    fn cuMemAlloc_v2(address: *mut u64, len: usize);
    fn cuMemFree_v2(address: u64);
    fn cuMemHostAlloc(start: *mut *mut u8, len: usize, flags: u32);
    fn cuMemFreeHost(start: *mut u8);
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, len: usize, stream: usize);
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: usize);

    fn cuStreamCreate(stream: *mut usize, flags: u32);
    fn cuStreamDestroy_v2(stream: usize);
    fn cuStreamQuery(stream: usize);
    fn cuStreamSynchronize(stream: usize);
    fn cuLaunchHostFunc(
        stream: usize,
        function: unsafe extern "system" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn cuEventCreate(event: *mut usize, flags: u32);
    fn cuEventDestroy_v2(event: usize);
    fn cuEventRecord(event: usize, stream: usize);

    fn cuStreamBeginCapture_v2(stream: usize, mode: u32);
    fn cuStreamEndCapture(stream: usize, graph: *mut usize);
    fn cuGraphDestroy(graph: usize);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut u32);

    fn cuMemGetAllocationGranularity(len: *mut usize, properties: *const c_void, option: u32);
    fn cuMemAddressReserve(address: *mut u64, len: usize, alignment: usize, hint: u64, flags: u64);
    fn cuMemAddressFree(address: u64, len: usize);
    fn cuMemCreate(memory: *mut u64, len: usize, properties: *const c_void, flags: u64);
    fn cuMemRelease(memory: u64);
    fn cuMemMap(address: u64, len: usize, offset: usize, memory: u64, flags: u64);
    fn cuMemSetAccess(address: u64, len: usize, access: *const c_void, count: usize);
    fn cuMemUnmap(address: u64, len: usize);
}

/// The driver's handle for the first GPU, which is the only one that the framework uses.
pub const FIRST_DEVICE: i32 = 0;

/// A reference to the first GPU's primary context, which keeps that alive.
pub struct Context(usize);

impl Context {
    /// The driver must be initialised.
    pub fn retain() -> Self {
        let mut handle = 0;
        // SAFETY: the driver writes only to `handle`.
        unsafe { cuDevicePrimaryCtxRetain(&mut handle, FIRST_DEVICE) }.unwrap();
        Self(handle)
    }

    /// Makes the context current on this thread, until the result is dropped.
    pub fn enter(&self) -> Current {
        // SAFETY: the context is retained.
        unsafe { cuCtxPushCurrent_v2(self.0) }.unwrap();
        Current(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it was retained once.
        unsafe { cuDevicePrimaryCtxRelease_v2(FIRST_DEVICE) }.unwrap();
    }
}

/// Pops the context when it is dropped.
pub struct Current(());

impl Drop for Current {
    fn drop(&mut self) {
        let mut popped = 0;
        // SAFETY: this pops what `enter` pushed, and the driver writes only to `popped`.
        unsafe { cuCtxPopCurrent_v2(&mut popped) }.unwrap();
    }
}

/// Whether the first GPU has the ability that this `CUdevice_attribute` names.
pub fn supports(attribute: u32) -> bool {
    let mut value = 0;
    // SAFETY: the driver writes only to `value`.
    let status = unsafe { cuDeviceGetAttribute(&mut value, attribute, FIRST_DEVICE) };
    status.is_success() && value != 0
}
