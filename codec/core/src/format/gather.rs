//! Collects a run of bytes that may be cut across pushes.

use bytes::{Buf, Bytes};

use crate::Result;
use crate::memory::try_reserve;

/// Memory is kept for later runs up to this size, which holds any chunk of a frame.
const MAX_KEPT_LEN: usize = 8 << 20;

/// Slices the input when the run lies in it whole, and copies otherwise.
///
/// Its memory grows with the bytes that arrive, never with the length asked for.
#[derive(Debug, Default)]
pub struct Gather(Vec<u8>);

impl Gather {
    /// The next `len` bytes, once they have all arrived. Ask with the same `len` until then.
    #[inline]
    pub fn take(&mut self, input: &mut Bytes, len: usize) -> Result<Option<Bytes>> {
        if self.0.is_empty() && input.len() >= len {
            return Ok(Some(input.split_to(len)));
        }
        Ok(self
            .extend(input, len)?
            .then(|| std::mem::take(&mut self.0).into()))
    }

    /// Like [`take`](Self::take), for a short run of fixed length.
    #[inline]
    pub fn take_array<const N: usize>(&mut self, input: &mut Bytes) -> Result<Option<[u8; N]>> {
        self.with(input, N, |run| run.first_chunk().copied())
            .map(Option::flatten)
    }

    /// Like [`take`](Self::take), but only lends the run to `read`, so its memory is used again.
    #[inline]
    pub fn with<T>(
        &mut self,
        input: &mut Bytes,
        len: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        if self.0.is_empty() && input.len() >= len {
            let value = read(&input[..len]);
            input.advance(len);
            return Ok(Some(value));
        }
        if !self.extend(input, len)? {
            return Ok(None);
        }
        let value = read(&self.0);
        self.discard();
        Ok(Some(value))
    }

    /// The next `len` bytes once they have all arrived, while leaving them to be taken.
    pub(crate) fn peek<'a>(
        &'a mut self,
        input: &'a mut Bytes,
        len: usize,
    ) -> Result<Option<&'a [u8]>> {
        if self.0.is_empty() && input.len() >= len {
            return Ok(Some(&input[..len]));
        }
        Ok(self.extend(input, len)?.then_some(&self.0))
    }

    /// Forgets the start of the run, and returns its length.
    pub fn discard(&mut self) -> usize {
        let len = self.0.len();
        self.0.clear();
        self.0.shrink_to(MAX_KEPT_LEN);
        len
    }

    /// The start of the run, as far as it has arrived.
    #[inline]
    pub fn held(&self) -> &[u8] {
        &self.0
    }

    fn extend(&mut self, input: &mut Bytes, len: usize) -> Result<bool> {
        let arrived = input.len().min(len - self.0.len());
        try_reserve(&mut self.0, arrived)?;
        self.0.extend_from_slice(&input[..arrived]);
        input.advance(arrived);
        Ok(self.0.len() == len)
    }
}
