//! Buffers that are used again once every slice of them has been dropped.
//!
//! Chunks are compressed or decompressed into a *slab*, and slices of that are handed to the
//! caller. Writing to memory that has been used before is several times faster than to fresh pages.

use varwire_core::{Buffer, Result};

/// Bounds the memory that is kept: 128 MiB of an encoder's usual slabs.
const MAX_KEPT_COUNT: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Slabs {
    /// The oldest comes first.
    kept: Vec<Buffer>,
}

impl Slabs {
    /// A buffer of `len` unspecified bytes that nothing else refers to.
    pub(super) fn take(&mut self, len: usize) -> Result<&mut Buffer> {
        if let Some(free) = self.kept.iter_mut().position(|slab| slab.refit(len)) {
            return Ok(&mut self.kept[free]);
        }
        if self.kept.len() == MAX_KEPT_COUNT {
            self.kept.remove(0);
        }
        let newest = self.kept.len();
        self.kept.push(Buffer::zeroed(len as u64)?);
        Ok(&mut self.kept[newest])
    }
}
