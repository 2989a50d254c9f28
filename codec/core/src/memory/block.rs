//! Allocation of owned values: aligned, fallible, and resident only once written.

use std::any::Any;

use bytemuck::Pod;

use super::huge_pages::{HUGE_PAGE_LEN, MIN_HUGE_LEN, ask_for_huge_pages};
use super::vec::try_zeroed;
use crate::{ErrorKind, Result};

/// A cache line, and the widest vector register.
pub(super) const ALIGNMENT: usize = 64;

/// Memory that a [`Buffer`](crate::Buffer) owns.
pub(crate) trait Block: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];

    /// Takes on the length `len` if that wastes little. The contents are then unspecified.
    fn refit(&mut self, len: usize) -> bool {
        self.bytes().len() == len
    }
}

impl<T: Pod + Send + Sync> Block for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

/// The `len` bytes of `memory` from `start`, which is an aligned address.
pub(crate) struct Aligned {
    pub(super) memory: Vec<u8>,
    pub(super) start: usize,
    len: usize,
}

impl Aligned {
    /// Aligns by offset, because only a plainly aligned request reaches `calloc`, which leaves
    /// fresh pages untouched. A length that a peer merely claims then costs no resident memory.
    pub(crate) fn zeroed(len: u64) -> Result<Self> {
        let is_huge = len >= MIN_HUGE_LEN as u64;
        let alignment = if is_huge { HUGE_PAGE_LEN } else { ALIGNMENT };
        let Ok(memory) = try_zeroed(len.saturating_add(alignment as u64)) else {
            return Err(ErrorKind::OutOfMemory { len }.into());
        };
        let len = memory.len() - alignment;
        // The distance to the next multiple of the alignment.
        let start = memory.as_ptr().addr().wrapping_neg() % alignment;
        if is_huge {
            // A huge page that reached past the values would be resident for nothing.
            ask_for_huge_pages(memory[start..].as_ptr(), len);
        }
        Ok(Self { memory, start, len })
    }
}

impl Block for Aligned {
    fn bytes(&self) -> &[u8] {
        &self.memory[self.start..][..self.len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }

    fn refit(&mut self, len: usize) -> bool {
        let capacity = self.memory.len() - self.start;
        let fits = len == self.len || (capacity / 2..=capacity).contains(&len);
        if fits {
            self.len = len;
        }
        fits
    }
}
