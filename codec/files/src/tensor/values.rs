//! What a tensor needs of the place where its values are.

use std::ops::Range;

use varwire_core::{Buffer, Description, Error, Readable, Result, Strided};
use varwire_frame::StoredChunk;
use varwire_frame::handover::Claim;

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

    /// The blocks that the values lie in, if they are in a frame.
    fn blocks(&self) -> Option<&dyn Blocks> {
        None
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

/// The blocks of a tensor in a frame, for a device to check and decode. Each range is one whole
/// window of the values.
#[doc(hidden)]
pub trait Blocks {
    /// The size of the blocks in their file.
    fn stored_len(&self, range: &Range<u64>) -> Result<u64>;

    /// Fetches them into `out`, which has that size, and does not check them. Returns each one's
    /// claim, with the offset in `out` of its payload.
    fn fetch(&self, range: &Range<u64>, out: &mut [u8]) -> Result<Vec<(usize, Claim)>>;

    /// Adds the file's name to the error of a false claim.
    fn locate(&self, error: Error) -> Error;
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

impl Values for Strided {
    fn window_len(&self) -> usize {
        DEFAULT_WINDOW_LEN
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.copy_out(offset, out);
        Ok(())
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
