//! The part of a reader that does no I/O: where the next read goes, and what it yields.

use bytes::{Bytes, BytesMut};
use varwire_core::{Collector, Decoder, Result};

/// The size of one buffered read.
const BUFFER_LEN: usize = 128 << 10;

/// A fresh buffer is taken once less than this is left of the last.
const MIN_READ_LEN: usize = 16 << 10;

/// A read straight into a tensor is this long at most, so that a checksum finds it in the cache.
pub(crate) const MAX_DIRECT_LEN: usize = 512 << 10;

#[derive(Debug)]
pub(crate) struct Inbox<D> {
    pub(crate) collector: Collector<D>,
    /// Read but not yet decoded.
    pub(crate) input: Bytes,
    /// Initialised memory for the next reads.
    spare: BytesMut,
}

impl<D: Decoder> Inbox<D> {
    pub(crate) fn new(decoder: D) -> Self {
        Self { collector: Collector::new(decoder), input: Bytes::new(), spare: BytesMut::new() }
    }

    /// Whether so many raw values come next that they should bypass the buffer.
    pub(crate) fn wants_direct_read(&self) -> bool {
        self.collector.decoder().raw_len() >= MIN_READ_LEN as u64
    }

    /// Calls `read` once, on the collector's window if that is large and on the buffer if not.
    /// Returns whether it gave any bytes. The input must be empty.
    pub(crate) fn refill(&mut self, read: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<bool> {
        if self.wants_direct_read() {
            let window = self.collector.window()?;
            if !window.is_empty() {
                let len = window.len().min(MAX_DIRECT_LEN);
                let len = read(&mut window[..len])?;
                self.collector.advance(len)?;
                return Ok(len > 0);
            }
        }
        if self.spare.len() < MIN_READ_LEN {
            // Letting go of the last slice allows the memory to be used again.
            self.input = Bytes::new();
            self.spare.clear();
            self.spare.resize(BUFFER_LEN, 0);
        }
        let len = read(&mut self.spare)?;
        self.input = self.spare.split_to(len).freeze();
        Ok(len > 0)
    }
}
