//! The few functions of NCCL that a broadcast needs, loaded at run time.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

use libloading::Library;
use varwire_core::{ErrorKind, Result};

use super::driver::StreamHandle;

/// If a framework has loaded its own copy, this name finds that one.
const LIBRARY_NAME: &str = "libnccl.so.2";

const NCCL_SUCCESS: c_int = 0;
const NCCL_UINT8: c_int = 1;

/// One GPU's end of a set of linked GPUs.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(super) struct Communicator(usize);

#[derive(Debug)]
pub(super) struct Nccl {
    init_all: unsafe extern "C" fn(*mut Communicator, c_int, *const c_int) -> c_int,
    destroy: unsafe extern "C" fn(Communicator) -> c_int,
    abort: unsafe extern "C" fn(Communicator) -> c_int,
    group_start: unsafe extern "C" fn() -> c_int,
    group_end: unsafe extern "C" fn() -> c_int,
    broadcast:
        unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Communicator, StreamHandle) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    _library: Library,
}

/// One GPU's part in a broadcast, which is in place.
pub(super) struct Part {
    pub(super) communicator: Communicator,
    pub(super) address: u64,
    pub(super) stream: StreamHandle,
}

impl Nccl {
    /// It is `None` if the library is not installed.
    pub(super) fn get() -> Option<&'static Self> {
        static NCCL: LazyLock<Option<Nccl>> = LazyLock::new(|| Nccl::load().ok());
        NCCL.as_ref()
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: loading NCCL has no preconditions, and the types are those of `nccl.h`.
        unsafe {
            let library = Library::new(LIBRARY_NAME)?;
            Ok(Self {
                init_all: *library.get("ncclCommInitAll")?,
                destroy: *library.get("ncclCommDestroy")?,
                abort: *library.get("ncclCommAbort")?,
                group_start: *library.get("ncclGroupStart")?,
                group_end: *library.get("ncclGroupEnd")?,
                broadcast: *library.get("ncclBroadcast")?,
                error_string: *library.get("ncclGetErrorString")?,
                _library: library,
            })
        }
    }

    /// Links the GPUs with these ordinals, and returns a communicator for each.
    pub(super) fn link(&self, ordinals: &[c_int]) -> Result<Vec<Communicator>> {
        let mut communicators = vec![Communicator::default(); ordinals.len()];
        let count = ordinals.len() as c_int;
        // SAFETY: both arrays have `count` entries.
        let status =
            unsafe { (self.init_all)(communicators.as_mut_ptr(), count, ordinals.as_ptr()) };
        self.check("ncclCommInitAll", status)?;
        Ok(communicators)
    }

    /// Queues a broadcast of `len` bytes on the stream of each part.
    ///
    /// # Safety
    /// The parts must be all those of one `link`, in order. Their memory and streams must last until
    /// the broadcast has finished on every GPU.
    pub(super) unsafe fn broadcast(&self, parts: &[Part], len: usize, root: usize) -> Result<()> {
        // One thread that drives several GPUs must group its calls, or the first would block.
        // SAFETY: it takes nothing, and the group is ended below whatever happens.
        self.check("ncclGroupStart", unsafe { (self.group_start)() })?;
        let queued = parts.iter().try_for_each(|part| {
            let Part {
                communicator,
                address,
                stream,
            } = *part;
            // SAFETY: the caller vouches for the part.
            let status = unsafe {
                (self.broadcast)(
                    address,
                    address,
                    len,
                    NCCL_UINT8,
                    root as c_int,
                    communicator,
                    stream,
                )
            };
            self.check("ncclBroadcast", status)
        });
        // SAFETY: this thread has started a group.
        let status = unsafe { (self.group_end)() };
        queued.and(self.check("ncclGroupEnd", status))
    }

    /// Frees a communicator once its work has finished.
    ///
    /// # Safety
    /// It must come from `link`, and is not used again.
    pub(super) unsafe fn destroy(&self, communicator: Communicator) {
        // SAFETY: the caller vouches for it.
        unsafe { (self.destroy)(communicator) };
    }

    /// Frees a communicator, and stops its work.
    ///
    /// # Safety
    /// As for `destroy`.
    pub(super) unsafe fn abort(&self, communicator: Communicator) {
        // SAFETY: the caller vouches for it.
        unsafe { (self.abort)(communicator) };
    }

    fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == NCCL_SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static C string for any status.
        let text = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(ErrorKind::Device(format!("{function} failed with {status}: {text}")).into())
    }
}
