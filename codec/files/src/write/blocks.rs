//! Holds encoded bytes back until they fill whole blocks of the output.
//!
//! Linux caches a file in runs of pages that are as long as each write and its alignment allow.
//! Writes that start and end on a block's boundary are therefore much cheaper than others.

use std::io::{self, IoSlice, Write};
use std::ops::Range;

use bytes::{Buf, BufMut};
use varwire_core::Pieces;

use super::output::Output;

const BLOCK_LEN: u64 = 256 << 10;

/// Space is reserved only this far ahead, since an input may announce more values than it has.
const MAX_RESERVED_LEN: u64 = 64 << 20;

/// How many pieces go into one vectored write. `Buf::take` gives no more.
const MAX_PIECE_COUNT: usize = 16;

/// The bytes that have not been written yet: those in `copied`, and then those in `pieces`.
#[derive(Default)]
pub struct Blocks {
    copied: Vec<u8>,
    /// Where the encoder appends.
    pub pieces: Pieces,
    /// The part of the output that is sure to be written, and has no space reserved yet.
    unreserved: Range<u64>,
}

impl Blocks {
    /// Notes that at least `len` more bytes will come.
    pub fn expect(&mut self, len: u64, output: &Output) {
        let start = output.written_len();
        self.unreserved = start..start.saturating_add(len);
    }

    /// Writes up to the last boundary that the bytes reach.
    pub fn write_whole_blocks(&mut self, output: &mut Output) -> io::Result<()> {
        let end = output.written_len() + self.unwritten_len();
        let boundary = end - end % BLOCK_LEN;
        self.write(boundary.saturating_sub(output.written_len()), output)
    }

    pub fn write_all(&mut self, output: &mut Output) -> io::Result<()> {
        self.write(self.unwritten_len(), output)
    }

    /// Copies what is left, so that nothing keeps the memory of the caller's values alive.
    pub fn stop_sharing(&mut self) {
        self.copied.put(&mut self.pieces);
    }

    fn unwritten_len(&self) -> u64 {
        self.copied.len() as u64 + self.pieces.byte_len()
    }

    fn reserve_up_to(&mut self, end: u64, output: &Output) {
        let start = self.unreserved.start;
        // A call would cost more than it saves for less than a block.
        if end <= start || self.unreserved.end - start < BLOCK_LEN {
            return;
        }
        let reserved_end = self.unreserved.end.min(end + MAX_RESERVED_LEN);
        output.reserve(start..reserved_end);
        self.unreserved.start = reserved_end;
    }

    fn write(&mut self, len: u64, output: &mut Output) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        }
        self.reserve_up_to(output.written_len() + len, output);

        let unwritten = self.copied.as_slice().chain(&mut self.pieces);
        let mut due = unwritten.take(len as usize);
        while due.has_remaining() {
            let mut slices = [IoSlice::new(&[]); MAX_PIECE_COUNT];
            let count = due.chunks_vectored(&mut slices);
            match output.write_vectored(&slices[..count]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written_len) => due.advance(written_len),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let copied_len = self.copied.len().min(len as usize);
        self.copied.drain(..copied_len);
        Ok(())
    }
}
