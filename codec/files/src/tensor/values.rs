//! What a tensor needs of the place where its values are.

use varwire_core::{Buffer, Description, Result};
use varwire_frame::StoredChunk;

use crate::read::source::{DEFAULT_WINDOW_LEN, ReadAt};

/// The values of one tensor: in a file, in memory, or made from those of other tensors.
pub(crate) trait Values: Send + Sync {
    /// Reads of this size that start at a multiple of it waste nothing.
    fn window_len(&self) -> usize;

    /// Fills `out`, which is neither empty nor longer than a window, with the bytes from `offset`.
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()>;

    /// Like [`read`](Self::read), for one whole window. It also gives the chunks that a frame stores
    /// it in, if there are any.
    fn read_stored(&self, offset: u64, out: &mut [u8]) -> Result<Vec<StoredChunk>> {
        self.read(offset, out)?;
        Ok(Vec::new())
    }

    /// The values, if they can be shared without a read.
    fn in_memory(&self) -> Option<&Buffer> {
        None
    }

    /// `listed`, with whatever of the description its header leaves out.
    fn description(&self, listed: &Description) -> Result<Description> {
        Ok(listed.clone())
    }

    /// Checks any bytes that belong to the values but follow them.
    fn check_end(&self) -> Result<()> {
        Ok(())
    }
}

impl Values for Buffer {
    fn window_len(&self) -> usize {
        DEFAULT_WINDOW_LEN
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(&self[offset as usize..][..out.len()]);
        Ok(())
    }

    fn in_memory(&self) -> Option<&Buffer> {
        Some(self)
    }
}

/// A source that holds the values and nothing else.
pub(super) struct Plain<R>(pub(super) R);

impl<R: ReadAt> Values for Plain<R> {
    fn window_len(&self) -> usize {
        self.0.window_len().max(1)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        Ok(self.0.read_at(offset, out)?)
    }
}
