//! Encoded output, kept in pieces so that large values are never copied.

use std::{collections::VecDeque, io::IoSlice};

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
    sealed: VecDeque<Bytes>,
    sealed_len: u64,
    /// Small writes gather here, after everything in `sealed`.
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
        self.sealed_len + self.merged.len() as u64
    }

    /// Appends a copy of `bytes`.
    #[inline]
    pub fn push_copy(&mut self, bytes: &[u8]) {
        if self.merged.len() >= MAX_MERGED_LEN {
            self.seal();
        }
        self.merged.extend_from_slice(bytes);
    }

    /// Appends `buffer`: shared if it is large, and merged with its neighbours if not.
    #[inline]
    pub fn push(&mut self, buffer: &Buffer) {
        if buffer.len() < MIN_SHARED_LEN {
            return self.push_copy(buffer);
        }
        self.seal();
        self.sealed_len += buffer.len() as u64;
        self.sealed.push_back(buffer.to_bytes());
    }

    /// Removes the first `len` bytes, or all if there are fewer, without a copy.
    pub fn split_to(&mut self, len: usize) -> Self {
        let mut front = Self::new();
        while let room @ 1.. = len - front.sealed_len as usize {
            if self.sealed.is_empty() {
                self.seal();
            }
            let Some(first) = self.sealed.front_mut() else {
                break;
            };
            let piece = first.split_to(room.min(first.len()));
            if first.is_empty() {
                self.sealed.pop_front();
            }
            (self.sealed_len, front.sealed_len) = (
                self.sealed_len - piece.len() as u64,
                front.sealed_len + piece.len() as u64,
            );
            front.sealed.push_back(piece);
        }
        front
    }

    /// All the bytes in one piece, which takes a copy if there are several.
    #[inline]
    pub fn into_bytes(mut self) -> Result<Bytes> {
        match self.size_hint().0 {
            _ if self.sealed.is_empty() => Ok(self.merged.freeze()),
            1 => Ok(self.next().unwrap_or_default()),
            _ => self.join(),
        }
    }

    fn join(mut self) -> Result<Bytes> {
        let mut whole = Buffer::zeroed(self.byte_len())?;
        self.copy_to_slice(whole.make_mut()?);
        Ok(whole.to_bytes())
    }

    fn seal(&mut self) {
        if !self.merged.is_empty() {
            self.sealed_len += self.merged.len() as u64;
            self.sealed.push_back(self.merged.split().freeze());
        }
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

    /// Fails unless there is memory to copy `len` bytes into a queue.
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
        if let Some(piece) = self.sealed.pop_front() {
            self.sealed_len -= piece.len() as u64;
            return Some(piece);
        }
        (!self.merged.is_empty()).then(|| std::mem::take(&mut self.merged).freeze())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.sealed.len() + usize::from(!self.merged.is_empty());
        (count, Some(count))
    }
}

impl Extend<Bytes> for Pieces {
    fn extend<I: IntoIterator<Item = Bytes>>(&mut self, pieces: I) {
        pieces
            .into_iter()
            .for_each(|piece| self.push(&piece.into()));
    }
}

impl Buf for Pieces {
    fn remaining(&self) -> usize {
        usize::try_from(self.byte_len()).unwrap_or(usize::MAX)
    }

    fn chunk(&self) -> &[u8] {
        let first: &[u8] = self.sealed.front().map_or(&self.merged, |piece| piece);
        &first[..first.len().min(MAX_WRITE_LEN)]
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let pieces = self
            .sealed
            .iter()
            .map(|piece| &piece[..])
            .chain([&self.merged[..]]);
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
        while let Some(piece) = self.sealed.front_mut() {
            if len < piece.len() {
                self.sealed_len -= len as u64;
                return piece.advance(len);
            }
            len -= piece.len();
            self.next();
        }
        self.merged.advance(len);
    }
}
