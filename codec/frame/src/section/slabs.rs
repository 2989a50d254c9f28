//! Buffers that are used again once every slice of them has been dropped.

use varwire_core::{Buffer, Result};

/// Bounds the memory that is kept: 128 MiB of an encoder's usual slabs.
const MAX_KEPT: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Slabs(Vec<Buffer>);

impl Slabs {
    /// A buffer of `len` unspecified bytes that nothing else refers to.
    pub(super) fn take(&mut self, len: usize) -> Result<&mut Buffer> {
        if let Some(free) = self.0.iter_mut().position(|slab| slab.refit(len)) {
            return Ok(&mut self.0[free]);
        }
        if self.0.len() == MAX_KEPT {
            self.0.remove(0);
        }
        let last = self.0.len();
        self.0.push(Buffer::zeroed(len as u64)?);
        Ok(&mut self.0[last])
    }
}
