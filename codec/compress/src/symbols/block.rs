//! Memory for the symbols of one stream.

use std::ops::{Deref, DerefMut};

/// The most symbols in a stream.
pub(crate) const BLOCK_COUNT: usize = 16 << 10;

/// Room for a stream's symbols, and for vectors that run past their end.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Block([u8; BLOCK_COUNT + 320]);

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
impl Block {
    pub(crate) const ZERO: Self = Self([0; _]);

    /// The first `N` of some blocks, which grow to that many.
    pub(crate) fn first<const N: usize>(all: &mut Vec<Self>) -> &mut [Self; N] {
        all.resize_with(all.len().max(N), || Self::ZERO);
        &mut all.as_chunks_mut().0[0]
    }

    /// The bytes from `at`, which is below [`BLOCK_COUNT`]. Saying so spares a bounds check.
    #[inline(always)]
    pub(crate) fn vector<const N: usize>(&self, at: usize) -> &[u8; N] {
        &self.0[at % BLOCK_COUNT..].as_chunks().0[0]
    }

    #[inline(always)]
    pub(crate) fn vector_mut<const N: usize>(&mut self, at: usize) -> &mut [u8; N] {
        &mut self.0[at % BLOCK_COUNT..].as_chunks_mut().0[0]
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

pub(crate) struct Scratch(pub(super) [Box<Block>; 3]);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(std::array::from_fn(|_| Box::new(Block::ZERO)))
    }
}
