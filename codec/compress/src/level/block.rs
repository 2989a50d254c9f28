//! Memory for the symbols of one stream.

use std::ops::{Deref, DerefMut};

/// The most symbols in a stream.
pub(crate) const MAX_SYMBOL_COUNT: usize = 16 << 10;

/// The room after the last symbol. A vector that starts at any symbol must fit.
const SLACK_LEN: usize = 320;

/// Room for a stream's symbols, and for vectors that run past their end. So a kernel can load and
/// store whole vectors, and needs no loop for the last few symbols.
///
/// A block starts at a cache line, and does not know how many of its bytes are in use.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Block([u8; MAX_SYMBOL_COUNT + SLACK_LEN]);

impl Block {
    pub(crate) const ZERO: Self = Self([0; _]);

    /// The first `N` of `blocks`, which grows to that many if it has fewer.
    pub(crate) fn first<const N: usize>(blocks: &mut Vec<Self>) -> &mut [Self; N] {
        if blocks.len() < N {
            blocks.resize_with(N, || Self::ZERO);
        }
        blocks.first_chunk_mut().expect("it has grown to N blocks")
    }
}

#[cfg(target_arch = "x86_64")]
impl Block {
    /// The `N` bytes from `start`, which must be below [`MAX_SYMBOL_COUNT`].
    #[inline(always)]
    pub(crate) fn vector<const N: usize>(&self, start: usize) -> &[u8; N] {
        debug_assert!(start < MAX_SYMBOL_COUNT);
        // The remainder changes nothing, but it shows the compiler that no bounds check is needed.
        let (vectors, _) = self.0[start % MAX_SYMBOL_COUNT..].as_chunks();
        &vectors[0]
    }

    /// [`vector`](Self::vector), for writing.
    #[inline(always)]
    pub(crate) fn vector_mut<const N: usize>(&mut self, start: usize) -> &mut [u8; N] {
        debug_assert!(start < MAX_SYMBOL_COUNT);
        let (vectors, _) = self.0[start % MAX_SYMBOL_COUNT..].as_chunks_mut();
        &mut vectors[0]
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Block {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
