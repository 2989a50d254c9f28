//! Encoded output, kept in pieces so that large values are never copied.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};

use crate::memory::check_headroom;
use crate::{Buffer, Result};

/// Shorter values are copied beside their neighbours: a piece of their own would cost more.
const MIN_SHARED_LEN: usize = 4 << 10;

/// Merged bytes are cut off as a piece at about this size, so that they are never reallocated far.
const MAX_MERGED_LEN: usize = 1 << 20;

/// The most that one write is offered. macOS refuses a vectored write of 2 GiB, and on Windows an
/// `IoSlice` of over 4 GiB panics.
const MAX_WRITE_LEN: usize = 1 << 30;

/// A queue of encoded bytes, in pieces for a vectored write.
///
/// Drain it as an [`Iterator`] of [`Bytes`], or as a [`Buf`]. It can be filled again afterwards.
/// As a `Buf` it offers at most 1 GiB at a time, which every platform takes in one write.
#[derive(Clone, Debug, Default)]
pub struct Pieces {
    /// The pieces that are complete. None of them is empty.
    complete: VecDeque<Bytes>,
    complete_len: u64,
    /// Small writes gather here, and become the piece after those.
    merged: BytesMut,
}

impl Pieces {
    /// An empty queue.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of bytes in all pieces.
    #[inline]
    pub fn byte_len(&self) -> u64 {
        self.complete_len + self.merged.len() as u64
    }

    /// Appends a copy of `bytes`.
    #[inline]
    pub fn push_copy(&mut self, bytes: &[u8]) {
        if self.merged.len() >= MAX_MERGED_LEN {
            self.complete_merged();
        }
        self.merged.extend_from_slice(bytes);
    }

    /// Appends `buffer`: shared if it is large, and merged with its neighbours if not.
    #[inline]
    pub fn push(&mut self, buffer: &Buffer) {
        if Self::shares(buffer.len()) {
            self.complete_merged();
            self.push_complete(buffer.to_bytes());
        } else {
            self.push_copy(buffer);
        }
    }

    /// Removes the first `len` bytes, or all if there are fewer, without a copy.
    pub fn split_to(&mut self, len: usize) -> Self {
        let mut front = Self::new();
        let mut missing_len = len;
        while missing_len > 0 {
            if self.complete.is_empty() {
                self.complete_merged();
            }
            let Some(first) = self.complete.front_mut() else {
                break;
            };
            let piece = first.split_to(missing_len.min(first.len()));
            if first.is_empty() {
                self.complete.pop_front();
            }
            missing_len -= piece.len();
            self.complete_len -= piece.len() as u64;
            front.push_complete(piece);
        }
        front
    }

    /// All the bytes in one piece, which takes a copy if there are several.
    ///
    /// # Errors
    /// Fails if there is no memory for that copy.
    #[inline]
    pub fn into_bytes(mut self) -> Result<Bytes> {
        if self.complete.is_empty() {
            return Ok(self.merged.freeze());
        }
        if self.piece_count() == 1 {
            return Ok(self.next().unwrap_or_default());
        }
        self.join()
    }

    fn join(mut self) -> Result<Bytes> {
        let mut whole = Buffer::zeroed(self.byte_len())?;
        self.copy_to_slice(whole.make_mut()?);
        Ok(whole.to_bytes())
    }

    #[inline]
    fn piece_count(&self) -> usize {
        self.complete.len() + usize::from(!self.merged.is_empty())
    }

    /// Makes a piece of the small writes so far, if there are any.
    fn complete_merged(&mut self) {
        if !self.merged.is_empty() {
            let piece = self.merged.split().freeze();
            self.push_complete(piece);
        }
    }

    #[inline]
    fn push_complete(&mut self, piece: Bytes) {
        debug_assert!(!piece.is_empty() && self.merged.is_empty());
        self.complete_len += piece.len() as u64;
        self.complete.push_back(piece);
    }
}

/// For the encoders of varwire, which write many small things and must not run out of memory.
#[doc(hidden)]
impl Pieces {
    /// How many bytes [`push`](Self::push) copies when it is given `len`.
    #[inline]
    pub fn merged_len(len: u64) -> u64 {
        if len < MIN_SHARED_LEN as u64 { len } else { 0 }
    }

    /// Whether [`push`](Self::push) shares `len` bytes, as a piece of their own.
    #[inline]
    pub fn shares(len: usize) -> bool {
        len >= MIN_SHARED_LEN
    }

    /// Checks that there is memory to copy `len` bytes into a queue.
    ///
    /// # Errors
    /// Fails if there is not.
    #[inline]
    pub fn check_headroom(len: u64) -> Result<()> {
        // A piece grows by doubling, and can need its old memory while it does.
        check_headroom(2 * len + len.min(MAX_MERGED_LEN as u64))
    }

    /// Makes room for small writes of about `len` bytes in all, and returns where they go.
    #[inline]
    pub fn reserve(&mut self, len: u64) -> &mut BytesMut {
        let len = len.min(MAX_MERGED_LEN as u64) as usize;
        if self.merged.capacity() == 0 {
            // This is faster than growing an empty buffer.
            self.merged = BytesMut::with_capacity(len);
        } else {
            self.merged.reserve(len);
        }
        &mut self.merged
    }

    /// Appends the first `len` of `bytes`. It copies all of them and then drops the excess, because
    /// a copy of fixed length compiles to a few moves and any other to a call.
    #[inline(always)]
    pub fn push_short<const N: usize>(&mut self, bytes: &[u8; N], len: usize) {
        self.push_copy(bytes);
        let excess_len = N - len;
        self.merged.truncate(self.merged.len() - excess_len);
    }
}

impl Iterator for Pieces {
    type Item = Bytes;

    #[inline]
    fn next(&mut self) -> Option<Bytes> {
        if let Some(piece) = self.complete.pop_front() {
            self.complete_len -= piece.len() as u64;
            return Some(piece);
        }
        if self.merged.is_empty() {
            return None;
        }
        Some(std::mem::take(&mut self.merged).freeze())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.piece_count();
        (count, Some(count))
    }
}

impl Extend<Bytes> for Pieces {
    fn extend<I: IntoIterator<Item = Bytes>>(&mut self, pieces: I) {
        for piece in pieces {
            self.push(&piece.into());
        }
    }
}

impl Buf for Pieces {
    fn remaining(&self) -> usize {
        usize::try_from(self.byte_len()).unwrap_or(usize::MAX)
    }

    fn chunk(&self) -> &[u8] {
        let first: &[u8] = self.complete.front().map_or(&self.merged, |piece| piece);
        &first[..first.len().min(MAX_WRITE_LEN)]
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let complete = self.complete.iter().map(|piece| &piece[..]);
        let pieces = complete.chain([&self.merged[..]]);
        let mut room = MAX_WRITE_LEN;
        let mut count = 0;
        for (slot, piece) in slots.iter_mut().zip(pieces) {
            let len = piece.len().min(room);
            if len == 0 {
                break;
            }
            *slot = IoSlice::new(&piece[..len]);
            room -= len;
            count += 1;
        }
        count
    }

    fn advance(&mut self, mut len: usize) {
        while let Some(piece) = self.complete.front_mut() {
            if len < piece.len() {
                self.complete_len -= len as u64;
                piece.advance(len);
                return;
            }
            len -= piece.len();
            self.next();
        }
        self.merged.advance(len);
    }
}
