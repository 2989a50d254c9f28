//! An allocation of pinned host memory. The `pinned` module decides who may touch its bytes.

use std::ffi::c_uint;
use std::sync::Arc;

use varwire_core::Result;

use super::context::Context;

/// The memory counts as pinned for every GPU, and not only for the one that allocated it.
const CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;

/// Pinned bytes, which are freed when this is dropped.
#[derive(Debug)]
pub(super) struct Block {
    start: *mut u8,
    len: usize,
    context: Arc<Context>,
}

// SAFETY: a block never reads or writes its bytes once it is made. Whoever does so through
// `start` says why that is sound.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Allocates `len` bytes, all zero.
    pub(super) fn zeroed(context: &Arc<Context>, len: usize) -> Result<Self> {
        let driver = context.enter()?;
        let mut start = std::ptr::null_mut();
        // The flag for write-combined memory is left out, since the CPU reads that very slowly.
        // SAFETY: the driver writes only to `start`, and gives at least `len` bytes there. Asking
        // for at least one makes sure that the pointer is not null.
        unsafe {
            driver.cuMemHostAlloc(&mut start, len.max(1), CU_MEMHOSTALLOC_PORTABLE)?;
            start.write_bytes(0, len);
        }
        Ok(Self {
            start,
            len,
            context: context.clone(),
        })
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Ok(driver) = self.context.enter() {
            // SAFETY: it is ours, and every copy that used it held an `Arc` of this until the copy
            // had finished.
            let _ = unsafe { driver.cuMemFreeHost(self.start) };
        }
    }
}
