//! Encodes into a [`Write`].

use std::io::{self, IoSlice, Write};

use bytes::Buf;
use varwire_core::{Buffer, Encoder, Message, Outline, Pieces, Result};

/// While a message is being streamed, output gathers up to this size before it is written.
const BATCH_LEN: u64 = 64 << 10;

/// Pieces in one vectored write.
pub(crate) const MAX_SLICES: usize = 64;

/// Encodes messages into a [`Write`] with vectored writes, so it needs no buffering of its own.
///
/// A message that the encoder refuses writes nothing. After an I/O error the unwritten bytes are
/// kept, and [`flush`](Self::flush) goes on from there.
#[derive(Debug)]
pub struct Writer<W, E> {
    sink: W,
    encoder: E,
    pending: Pieces,
}

impl<W: Write, E: Encoder> Writer<W, E> {
    /// Writes to `sink` in the format of `encoder`.
    pub fn new(sink: W, encoder: E) -> Self {
        Self { sink, encoder, pending: Pieces::new() }
    }

    /// Writes and flushes a whole message.
    pub fn write_message(&mut self, message: &Message) -> Result<()> {
        self.encoder.encode_into(message, &mut self.pending)?;
        self.flush()
    }

    /// Begins a message whose values come piece by piece: see [`Encoder::start`].
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.encoder.start(outline, &mut self.pending)
    }

    /// Writes the next values: see [`Encoder::write`].
    pub fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.encoder.write(values, &mut self.pending)?;
        if self.pending.byte_len() >= BATCH_LEN {
            self.drain()?;
        }
        Ok(())
    }

    /// Ends and flushes the message that was started.
    pub fn finish(&mut self) -> Result<()> {
        self.encoder.finish(&mut self.pending)?;
        self.flush()
    }

    /// Writes whatever is encoded but unwritten, and flushes the sink.
    pub fn flush(&mut self) -> Result<()> {
        self.drain()?;
        loop {
            match self.sink.flush() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return Ok(result?),
            }
        }
    }

    /// The sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink
    }

    /// Gives the sink back. Bytes that an error left unwritten are dropped.
    pub fn into_inner(self) -> W {
        self.sink
    }

    fn drain(&mut self) -> io::Result<()> {
        while self.pending.has_remaining() {
            let mut slices = [IoSlice::new(&[]); MAX_SLICES];
            let count = self.pending.chunks_vectored(&mut slices);
            match self.sink.write_vectored(&slices[..count]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(len) => self.pending.advance(len),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
