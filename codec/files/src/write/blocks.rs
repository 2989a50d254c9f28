//! Holds encoded bytes back until they fill whole blocks of the output.
//!
//! Linux caches a file in runs of pages that are as long as each write and its alignment allow.
//! Writes that start and end on a block's boundary are therefore much cheaper than others.

use std::io::{self, IoSlice, Write};

use bytes::{Buf, BufMut};
use varwire_core::Pieces;

const BLOCK_LEN: u64 = 256 << 10;

/// How many pieces go into one vectored write. `Buf::take` gives no more.
const MAX_PIECE_COUNT: usize = 16;

/// The bytes that have not been written yet: those in `copied`, and then those in `pieces`.
#[derive(Default)]
pub struct Blocks {
    written_len: u64,
    copied: Vec<u8>,
    /// Where the encoder appends.
    pub pieces: Pieces,
}

impl Blocks {
    /// Writes up to the last boundary that the bytes reach.
    pub fn write_whole_blocks(&mut self, output: &mut impl Write) -> io::Result<()> {
        let end = self.written_len + self.unwritten_len();
        let boundary = end - end % BLOCK_LEN;
        self.write(boundary.saturating_sub(self.written_len), output)
    }

    pub fn write_all(&mut self, output: &mut impl Write) -> io::Result<()> {
        self.write(self.unwritten_len(), output)
    }

    /// Copies what is left, so that nothing keeps the memory of the caller's values alive.
    pub fn stop_sharing(&mut self) {
        self.copied.put(&mut self.pieces);
    }

    fn unwritten_len(&self) -> u64 {
        self.copied.len() as u64 + self.pieces.byte_len()
    }

    fn write(&mut self, len: u64, output: &mut impl Write) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        }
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
        self.written_len += len;
        Ok(())
    }
}
