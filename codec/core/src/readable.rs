//! Values that the host can read or write, whoever owns their memory and however they lie in it.

use std::ops::Range;

use crate::memory::try_zeroed;
use crate::{Buffer, Result, Storage};

/// A tile stays in the cache on its way from being packed to being sent.
const TILE_LEN: u64 = 512 << 10;

/// Values that the host can read: a [`Buffer`], a slice, [`Lent`](crate::Lent) memory or a
/// [`Strided`](crate::Strided) view. Offsets count the bytes in row-major order.
pub trait Readable: Storage {
    /// Fills `out` with the bytes from `offset`.
    ///
    /// # Panics
    /// If the values end before `out` does.
    fn copy_out(&self, offset: u64, out: &mut [u8]);

    /// All the bytes, if they lie in order and without gaps.
    fn contiguous(&self) -> Option<&[u8]> {
        None
    }

    /// All the bytes, if a buffer can share them.
    fn shared(&self) -> Option<Buffer> {
        None
    }

    /// The values in one buffer, which is a copy unless they can be [`shared`](Self::shared).
    ///
    /// # Errors
    /// Fails if memory runs out.
    fn packed(&self) -> Result<Buffer> {
        self.packed_part(0..self.byte_len())
    }

    /// [`packed`](Self::packed) for some of the bytes.
    #[doc(hidden)]
    fn packed_part(&self, range: Range<u64>) -> Result<Buffer> {
        match self.shared() {
            Some(all) => Ok(all.slice(range.start as usize..range.end as usize)),
            None => pack_tile(self, range, &mut Buffer::default()),
        }
    }

    /// The values in pieces for [`Encoder::write`](crate::Encoder::write). Unless they can be shared,
    /// they are packed a small *tile* at a time, and a tile's memory is used again once it is dropped.
    fn tiles(&self) -> impl Iterator<Item = Result<Buffer>> {
        let mut offset = 0;
        let mut tile = Buffer::default();
        std::iter::from_fn(move || {
            let left_len = self.byte_len() - offset;
            if left_len == 0 {
                return None;
            }
            if let Some(all) = self.shared() {
                offset += left_len;
                return Some(Ok(all));
            }
            let start = offset;
            offset += left_len.min(TILE_LEN);
            Some(pack_tile(self, start..offset, &mut tile))
        })
    }

    /// Some of the bytes: where they lie if they are contiguous, and otherwise packed in `scratch`.
    #[doc(hidden)]
    fn view<'a>(&'a self, range: Range<u64>, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if let Some(bytes) = self.contiguous() {
            return Ok(&bytes[range.start as usize..range.end as usize]);
        }
        let len = range.end - range.start;
        if (scratch.len() as u64) < len {
            *scratch = try_zeroed(len)?;
        }
        let out = &mut scratch[..len as usize];
        self.copy_out(range.start, out);
        Ok(out)
    }
}

/// Values that the host can write: a [`Buffer`], or [`Lent`](crate::Lent) memory.
pub trait Writable: Storage + AsRef<[u8]> {
    /// The bytes for writing. A buffer that is shared is copied first, and lent memory never is.
    ///
    /// # Errors
    /// Fails if there is no memory for that copy.
    fn writable(&mut self) -> Result<&mut [u8]>;
}

fn pack_tile(
    values: &(impl Readable + ?Sized),
    range: Range<u64>,
    tile: &mut Buffer,
) -> Result<Buffer> {
    let len = range.end - range.start;
    if !tile.refit(len as usize) {
        *tile = Buffer::zeroed(len)?;
    }
    values.copy_out(range.start, tile.make_mut()?);
    Ok(tile.clone())
}

impl Storage for &[u8] {
    fn byte_len(&self) -> u64 {
        self.len() as u64
    }
}

impl Readable for &[u8] {
    fn copy_out(&self, offset: u64, out: &mut [u8]) {
        out.copy_from_slice(&self[offset as usize..][..out.len()]);
    }

    fn contiguous(&self) -> Option<&[u8]> {
        Some(self)
    }
}

impl Readable for Buffer {
    fn copy_out(&self, offset: u64, out: &mut [u8]) {
        self.as_ref().copy_out(offset, out);
    }

    fn contiguous(&self) -> Option<&[u8]> {
        Some(self)
    }

    fn shared(&self) -> Option<Buffer> {
        Some(self.clone())
    }
}

impl Writable for Buffer {
    fn writable(&mut self) -> Result<&mut [u8]> {
        self.make_mut()
    }
}
