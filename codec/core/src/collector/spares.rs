//! The buffers that a collector has been handed back.

use std::collections::VecDeque;

use crate::{Buffer, Result};

/// This much may be kept even before a message of that size has been seen.
const MIN_KEPT_LEN: u64 = 64 << 20;

/// A buffer counts as at least this long, which bounds their number too.
const MIN_COUNTED_LEN: u64 = 4 << 10;

/// Buffers to be used again. It keeps no more than the largest message so far could have used.
#[derive(Debug, Default)]
pub(super) struct Spares {
    /// The oldest first.
    buffers: VecDeque<Buffer>,
    /// The size of those buffers.
    kept_len: u64,
    /// The size of the buffers that the current message has taken.
    message_len: u64,
    largest_message_len: u64,
}

impl Spares {
    #[inline]
    pub(super) fn start_message(&mut self) {
        self.message_len = 0;
    }

    /// Keeps `buffer`, and frees older ones to stay within the bound.
    pub(super) fn keep(&mut self, buffer: Buffer) {
        self.kept_len += counted_len(&buffer);
        let max_len = self.largest_message_len.max(MIN_KEPT_LEN);
        while self.kept_len > max_len
            && let Some(oldest) = self.buffers.pop_front()
        {
            self.kept_len -= counted_len(&oldest);
        }
        self.buffers.push_back(buffer);
    }

    /// A buffer of `len` unspecified bytes: one that was kept, or else a new one.
    pub(super) fn take(&mut self, len: u64) -> Result<Buffer> {
        let buffer = match self.take_fitting(len) {
            Some(buffer) => buffer,
            None => {
                self.free_a_misfit(len);
                Buffer::zeroed(len)?
            }
        };
        self.message_len += counted_len(&buffer);
        self.largest_message_len = self.largest_message_len.max(self.message_len);
        Ok(buffer)
    }

    fn take_fitting(&mut self, len: u64) -> Option<Buffer> {
        let len = usize::try_from(len).ok()?;
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            let old_len = counted_len(buffer);
            if buffer.refit(len) {
                self.kept_len -= old_len;
                return self.buffers.remove(index);
            }
        }
        None
    }

    /// Frees the oldest buffer that is not far larger than `len`, so that misfits do not pile up.
    fn free_a_misfit(&mut self, len: u64) {
        let is_comparable = |buffer: &Buffer| buffer.len() as u64 / 4 <= len;
        if let Some(index) = self.buffers.iter().position(is_comparable)
            && let Some(misfit) = self.buffers.remove(index)
        {
            self.kept_len -= counted_len(&misfit);
        }
    }
}

fn counted_len(buffer: &Buffer) -> u64 {
    MIN_COUNTED_LEN.max(buffer.len() as u64)
}
