//! Loads and launches the kernels, whose source is in the crate's folder `kernels`.
//!
//! Each kernel takes an array of *jobs*, and runs one block of threads for each. The structs here
//! have the layouts of their twins in the source, which documents their fields.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use varwire_core::Result;

use super::context::Context;
use super::driver::{Driver, FunctionHandle, ModuleHandle, Status, StreamHandle};

/// The driver compiles this for its GPU, and keeps the result in a cache of its own.
const PTX: &str = concat!(include_str!("../../kernels/kernels.ptx"), "\0");

const THREAD_COUNT: u32 = 512;

/// The statuses by which a driver says that it or its GPU cannot take the PTX.
const CANNOT_RUN_PTX: [Status; 7] = [
    2,   // OUT_OF_MEMORY
    209, // NO_BINARY_FOR_GPU
    218, // INVALID_PTX
    221, // JIT_COMPILER_NOT_FOUND
    222, // UNSUPPORTED_PTX_VERSION
    223, // JIT_COMPILATION_DISABLED
    801, // NOT_SUPPORTED
];

/// A kernel that takes jobs of the type `Job`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel<Job>(FunctionHandle, PhantomData<Job>);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CrcJob {
    pub(super) data: u64,
    pub(super) len: u32,
    pub(super) crc: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CopyJob {
    pub(super) to: u64,
    pub(super) from: u64,
    pub(super) len: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct EncodeJob {
    pub(super) data: u64,
    pub(super) payload: u64,
    pub(super) data_len: u32,
    pub(super) payload_len: u32,
    pub(super) layout: u32,
    pub(super) unused: u32,
}

impl EncodeJob {
    /// The room that the payload of `data_len` bytes needs. The kernel notices that a payload is too
    /// long only after a whole stream of symbols.
    pub(super) fn payload_room(data_len: u64) -> u64 {
        const MAX_SYMBOL_COUNT: u64 = 16384;
        data_len + data_len.min(MAX_SYMBOL_COUNT) + 1
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct UnpackJob {
    pub(super) data: u64,
    pub(super) payload: u64,
    pub(super) data_len: u32,
    pub(super) payload_len: u32,
    pub(super) data_crc: u32,
    pub(super) payload_crc: u32,
    pub(super) steps: u32,
    pub(super) verdict: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ChangesJob {
    pub(super) base: u64,
    pub(super) updated: u64,
    pub(super) list: u64,
    pub(super) len: u32,
    pub(super) word_len: u32,
    pub(super) list_count: u32,
    pub(super) found_count: u32,
}

/// The kernels, loaded into one context.
#[derive(Debug)]
pub(super) struct Kernels {
    pub(super) crc32: Kernel<CrcJob>,
    pub(super) copy_ranges: Kernel<CopyJob>,
    pub(super) encode_fields: Kernel<EncodeJob>,
    pub(super) unpack_blocks: Kernel<UnpackJob>,
    pub(super) find_changes: Kernel<ChangesJob>,
    pub(super) resolve_changes: Kernel<ChangesJob>,
    pub(super) store_changes: Kernel<ChangesJob>,
    _module: Module,
}

impl Kernels {
    /// Returns `None` if the GPU or its driver cannot run them.
    pub(super) fn load(context: &Arc<Context>) -> Result<Option<Self>> {
        let driver = context.enter()?;
        let mut handle = ModuleHandle::default();
        // SAFETY: the text ends with a zero, and the driver writes only to `handle`.
        match unsafe { driver.cuModuleLoadData(&mut handle, PTX.as_ptr().cast()) } {
            Ok(()) => {}
            Err(failure) if CANNOT_RUN_PTX.contains(&failure.status) => return Ok(None),
            Err(failure) => return Err(failure.into()),
        }
        // From here on, an early return unloads the module.
        let module = Module {
            handle,
            context: context.clone(),
        };

        Ok(Some(Self {
            crc32: module.kernel(&driver, c"crc32")?,
            copy_ranges: module.kernel(&driver, c"copy_ranges")?,
            encode_fields: module.kernel(&driver, c"encode_fields")?,
            unpack_blocks: module.kernel(&driver, c"unpack_blocks")?,
            find_changes: module.kernel(&driver, c"find_changes")?,
            resolve_changes: module.kernel(&driver, c"resolve_changes")?,
            store_changes: module.kernel(&driver, c"store_changes")?,
            _module: module,
        }))
    }
}

impl<Job> Kernel<Job> {
    /// Queues the kernel for `count` jobs at `jobs`, if there are any.
    ///
    /// # Safety
    /// The jobs must be in pinned memory, which a GPU reaches at the same address as the host. They,
    /// all the memory that they name, and the module must last until the kernel has finished, and the
    /// host must not touch the jobs meanwhile.
    pub(super) unsafe fn launch(
        self,
        driver: &Driver,
        mut jobs: *mut Job,
        count: usize,
        stream: StreamHandle,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let mut arguments = [(&raw mut jobs).cast::<c_void>()];
        // SAFETY: the kernel takes one pointer, which the driver copies before it returns. The
        // caller vouches for the rest.
        unsafe {
            driver.cuLaunchKernel(
                self.0,
                count as u32,
                1,
                1,
                THREAD_COUNT,
                1,
                1,
                0,
                stream,
                arguments.as_mut_ptr(),
                null_mut(),
            )
        }?;
        Ok(())
    }
}

#[derive(Debug)]
struct Module {
    handle: ModuleHandle,
    context: Arc<Context>,
}

impl Module {
    fn kernel<Job>(&self, driver: &Driver, name: &CStr) -> Result<Kernel<Job>> {
        let mut function = FunctionHandle::default();
        // SAFETY: the module is loaded, and the driver writes only to `function`.
        unsafe { driver.cuModuleGetFunction(&mut function, self.handle, name.as_ptr()) }?;
        Ok(Kernel(function, PhantomData))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Ok(driver) = self.context.enter() {
            // SAFETY: every launch held an `Arc` of its kernels until it had finished.
            let _ = unsafe { driver.cuModuleUnload(self.handle) };
        }
    }
}
