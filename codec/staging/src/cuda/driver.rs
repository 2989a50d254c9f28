//! The calls of the CUDA driver that staging uses, looked up in its library at run time.
//!
//! Names, signatures and constants are those of `cuda.h`. A status is a plain integer and not an
//! enum, because a newer driver can return codes that did not exist when this was written.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;
use varwire_core::{Error, ErrorKind, Result};

/// The name without a version, `libcuda.so`, can be the toolkit's stub, in which every call fails.
const LIBRARY_NAME: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// A `CUresult`: what every call returns.
pub(super) type Status = c_uint;
const CUDA_SUCCESS: Status = 0;
pub(super) const CUDA_ERROR_OUT_OF_MEMORY: Status = 2;
pub(super) const CUDA_ERROR_NOT_READY: Status = 600;

/// A `CUcontext`. Like the other handles it is an opaque pointer, which any thread may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct ContextHandle(usize);

/// A `CUstream`, which is also a `cudaStream_t`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct StreamHandle(pub(super) usize);

/// A `CUevent`, which is also a `cudaEvent_t`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct EventHandle(pub(super) usize);

/// A `CUmodule`: kernels that have been loaded.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct ModuleHandle(usize);

/// A `CUfunction`: one kernel of a module.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct FunctionHandle(usize);

/// Defines a table: a struct of function pointers, with a method of the same name for each. A
/// method is as unsafe as its C function, and turns a status other than success into a [`Failure`].
macro_rules! table {
    (
        $(#[$doc:meta])*
        struct $table:ident {
            $(fn $function:ident($($argument:ident: $type:ty),* $(,)?);)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Debug)]
        #[allow(non_snake_case)]
        pub(super) struct $table {
            $($function: unsafe extern "system" fn($($type),*) -> Status,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            /// Looks up every function. The error says which one is missing.
            fn load(library: &'static Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the field has the type that `cuda.h` gives this function.
                    $($function: unsafe { look_up(library, stringify!($function)) }?,)*
                })
            }

            $(
                pub(super) unsafe fn $function(
                    &self,
                    $($argument: $type),*
                ) -> Result<(), Failure> {
                    // SAFETY: the caller keeps the rules of the C function.
                    let status = unsafe { (self.$function)($($argument),*) };
                    check(stringify!($function), status)
                }
            )*
        }
    };
}

table! {
    /// The calls that staging cannot do without.
    struct Driver {
        fn cuInit(flags: c_uint);
        fn cuGetErrorName(status: Status, name: *mut *const c_char);
        fn cuGetErrorString(status: Status, text: *mut *const c_char);

        fn cuDeviceGetCount(count: *mut c_int);
        fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
        fn cuDeviceGetName(name: *mut c_char, max_len: c_int, device: c_int);
        fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);

        fn cuDevicePrimaryCtxRetain(context: *mut ContextHandle, device: c_int);
        fn cuDevicePrimaryCtxRelease_v2(device: c_int);
        fn cuCtxPushCurrent_v2(context: ContextHandle);
        fn cuCtxPopCurrent_v2(context: *mut ContextHandle);
        fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);

        fn cuStreamCreateWithPriority(stream: *mut StreamHandle, flags: c_uint, priority: c_int);
        fn cuStreamDestroy_v2(stream: StreamHandle);
        fn cuStreamIsCapturing(stream: StreamHandle, capture_status: *mut c_uint);
        fn cuStreamQuery(stream: StreamHandle);
        fn cuStreamSynchronize(stream: StreamHandle);
        fn cuStreamWaitEvent(stream: StreamHandle, event: EventHandle, flags: c_uint);

        fn cuEventCreate(event: *mut EventHandle, flags: c_uint);
        fn cuEventDestroy_v2(event: EventHandle);
        fn cuEventQuery(event: EventHandle);
        fn cuEventRecord(event: EventHandle, stream: StreamHandle);
        fn cuEventSynchronize(event: EventHandle);

        fn cuMemAlloc_v2(address: *mut u64, len: usize);
        fn cuMemFree_v2(address: u64);
        fn cuMemHostAlloc(start: *mut *mut u8, len: usize, flags: c_uint);
        fn cuMemFreeHost(start: *mut u8);
        fn cuMemGetAddressRange_v2(start: *mut u64, len: *mut usize, address: u64);
        fn cuPointerGetAttributes(
            count: c_uint,
            attributes: *mut c_uint,
            values: *mut *mut c_void,
            address: u64,
        );

        fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, len: usize, stream: StreamHandle);
        fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: StreamHandle);
        fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: StreamHandle);
        fn cuMemcpyPeerAsync(
            to: u64,
            to_context: ContextHandle,
            from: u64,
            from_context: ContextHandle,
            len: usize,
            stream: StreamHandle,
        );

        fn cuModuleLoadData(module: *mut ModuleHandle, image: *const c_char);
        fn cuModuleUnload(module: ModuleHandle);
        fn cuModuleGetFunction(function: *mut FunctionHandle, module: ModuleHandle, name: *const c_char);
        fn cuLaunchKernel(
            function: FunctionHandle,
            grid_x: c_uint,
            grid_y: c_uint,
            grid_z: c_uint,
            block_x: c_uint,
            block_y: c_uint,
            block_z: c_uint,
            dynamic_shared_len: c_uint,
            stream: StreamHandle,
            arguments: *mut *mut c_void,
            extra: *mut *mut c_void,
        );
    }
}

table! {
    /// The calls that allocate and free in stream order, which drivers before CUDA 11.2 lack.
    struct StreamOrderedCalls {
        fn cuMemAllocAsync(address: *mut u64, len: usize, stream: StreamHandle);
        fn cuMemFreeAsync(address: u64, stream: StreamHandle);
    }
}

impl Driver {
    /// The system's driver, which is loaded on the first call.
    pub(super) fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(|| match library() {
            Some(library) => Driver::load(library),
            None => Err("the CUDA driver (libcuda) is not installed".into()),
        });
        DRIVER
            .as_ref()
            .map_err(|reason| ErrorKind::Device(reason.clone()).into())
    }

    /// The driver's name for a status and its explanation, unless it does not know that status.
    fn describe(&self, status: Status) -> Option<String> {
        let mut name = std::ptr::null();
        let mut text = std::ptr::null();
        // SAFETY: each call writes only its pointer. When it succeeds, that points to a C string
        // that lasts as long as the library.
        unsafe {
            self.cuGetErrorName(status, &mut name).ok()?;
            self.cuGetErrorString(status, &mut text).ok()?;
            let name = CStr::from_ptr(name).to_string_lossy();
            let text = CStr::from_ptr(text).to_string_lossy();
            Some(format!("{name}: {text}"))
        }
    }
}

impl StreamOrderedCalls {
    /// These calls, if the system's driver has them.
    pub(super) fn get() -> Option<&'static Self> {
        static CALLS: LazyLock<Option<StreamOrderedCalls>> =
            LazyLock::new(|| StreamOrderedCalls::load(library()?).ok());
        CALLS.as_ref()
    }
}

/// The driver's library. It is never unloaded, so pointers to its functions stay valid.
fn library() -> Option<&'static Library> {
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
        // SAFETY: this is the system's driver, which is made to be loaded into any process.
        unsafe { Library::new(LIBRARY_NAME) }.ok()
    });
    LIBRARY.as_ref()
}

/// # Safety
/// `F` must be the type of a pointer to the function `name`.
unsafe fn look_up<F: Copy>(library: &'static Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller vouches for the type.
    match unsafe { library.get::<F>(name) } {
        Ok(function) => Ok(*function),
        Err(_) => Err(format!(
            "the CUDA driver (libcuda) has no function {name}; it may be too old"
        )),
    }
}

/// A call that did not succeed. The `?` operator turns it into an [`ErrorKind::Device`].
#[derive(Debug)]
pub(super) struct Failure {
    function: &'static str,
    pub(super) status: Status,
}

fn check(function: &'static str, status: Status) -> Result<(), Failure> {
    if status == CUDA_SUCCESS {
        Ok(())
    } else {
        Err(Failure { function, status })
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let Failure { function, status } = failure;
        let text = if let Ok(driver) = Driver::get()
            && let Some(description) = driver.describe(status)
        {
            format!("{function} failed with {description}")
        } else {
            format!("{function} failed with the unknown code {status}")
        };
        ErrorKind::Device(text).into()
    }
}
