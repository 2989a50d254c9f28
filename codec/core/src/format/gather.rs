//! Collects a run of bytes that may be cut across pushes.

use bytes::{Buf, Bytes};

use crate::Result;
use crate::memory::try_reserve;

/// Memory is kept for later runs up to this size, which holds any chunk of a frame.
const MAX_KEPT_LEN: usize = 8 << 20;

/// Waits for a run of bytes, such as a header, that may arrive in several inputs.
///
/// It slices the input when the run lies in it whole, and copies otherwise. Its memory grows with
/// the bytes that arrive, never with the length asked for.
///
/// ```
/// use varwire_core::Bytes;
/// use varwire_core::format::Gather;
///
/// let mut gather = Gather::default();
/// assert_eq!(gather.take(&mut Bytes::from("he"), 4)?, None);
///
/// let mut input = Bytes::from("ad and more");
/// assert_eq!(gather.take(&mut input, 4)?, Some(Bytes::from("head")));
/// assert_eq!(input, " and more");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Gather {
    /// The start of the run, from earlier inputs.
    held: Vec<u8>,
}

impl Gather {
    /// The next `len` bytes, once they have all arrived. Ask with the same `len` until then.
    ///
    /// # Errors
    ///
    /// Fails if there is no memory to hold the start of the run.
    #[inline]
    pub fn take(&mut self, input: &mut Bytes, len: usize) -> Result<Option<Bytes>> {
        if self.lies_whole_in(input, len) {
            return Ok(Some(input.split_to(len)));
        }
        if !self.extend(input, len)? {
            return Ok(None);
        }
        let run = std::mem::take(&mut self.held);
        Ok(Some(run.into()))
    }

    /// Like [`take`](Self::take), for a short run of fixed length.
    ///
    /// # Errors
    ///
    /// As `take`.
    #[inline]
    pub fn take_array<const N: usize>(&mut self, input: &mut Bytes) -> Result<Option<[u8; N]>> {
        let array = self.with(input, N, |run| run.first_chunk().copied())?;
        Ok(array.flatten())
    }

    /// Like [`take`](Self::take), but only lends the run to `read`, so its memory is used again.
    ///
    /// # Errors
    ///
    /// As `take`.
    #[inline]
    pub fn with<T>(
        &mut self,
        input: &mut Bytes,
        len: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        if self.lies_whole_in(input, len) {
            let value = read(&input[..len]);
            input.advance(len);
            return Ok(Some(value));
        }
        if !self.extend(input, len)? {
            return Ok(None);
        }
        let value = read(&self.held);
        self.discard();
        Ok(Some(value))
    }

    /// The next `len` bytes once they have all arrived, while leaving them to be taken.
    pub(crate) fn peek<'a>(
        &'a mut self,
        input: &'a mut Bytes,
        len: usize,
    ) -> Result<Option<&'a [u8]>> {
        if self.lies_whole_in(input, len) {
            return Ok(Some(&input[..len]));
        }
        if !self.extend(input, len)? {
            return Ok(None);
        }
        Ok(Some(&self.held))
    }

    /// Forgets the start of the run, and returns its length.
    #[doc(hidden)]
    pub fn discard(&mut self) -> usize {
        let len = self.held.len();
        self.held.clear();
        self.held.shrink_to(MAX_KEPT_LEN);
        len
    }

    /// The start of the run, as far as it has arrived.
    #[inline]
    pub fn held(&self) -> &[u8] {
        &self.held
    }

    #[inline]
    fn lies_whole_in(&self, input: &Bytes, len: usize) -> bool {
        self.held.is_empty() && input.len() >= len
    }

    /// Moves what `input` has of the run to `held`, and returns whether the run is complete.
    fn extend(&mut self, input: &mut Bytes, len: usize) -> Result<bool> {
        let arrived = input.len().min(len - self.held.len());
        try_reserve(&mut self.held, arrived)?;
        self.held.extend_from_slice(&input[..arrived]);
        input.advance(arrived);
        Ok(self.held.len() == len)
    }
}
