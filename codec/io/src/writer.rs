//! Encodes into a [`Write`].

use std::io::Write;
use std::task::Poll;

use varwire_core::{Buffer, Encoder, Message, Outline, Result};

use crate::blocking::now;
use crate::outbox::{BATCH_LEN, drain};
use crate::turn::Turn;
use crate::{Splitter, uninterrupted};

/// Encodes messages into a [`Write`] with vectored writes, so it needs no buffering of its own.
///
/// A message that the encoder refuses writes nothing. After an I/O error the unwritten bytes are
/// kept, and [`flush`](Self::flush) goes on from there.
#[derive(Debug)]
pub struct Writer<W, E> {
    sink: W,
    queue: Splitter<E>,
}

impl<W: Write, E: Encoder> Writer<W, E> {
    /// Writes to `sink` in the format of `encoder`.
    pub fn new(sink: W, encoder: E) -> Self {
        Self {
            sink,
            queue: Splitter::unbounded(encoder),
        }
    }

    /// Writes and flushes a whole message.
    pub fn write_message(&mut self, message: &Message) -> Result<()> {
        self.queue.push(message)?;
        self.flush()
    }

    /// Begins a message whose values come piece by piece: see [`Encoder::start`].
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.queue.start(outline)
    }

    /// Writes the next values: see [`Encoder::write`].
    pub fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.queue.push_values(values)?;
        self.drain(BATCH_LEN)
    }

    /// Ends and flushes the message that was started.
    pub fn finish(&mut self) -> Result<()> {
        self.queue.finish()?;
        self.flush()
    }

    /// Writes whatever is encoded but unwritten, and flushes the sink.
    pub fn flush(&mut self) -> Result<()> {
        self.drain(1)?;
        Ok(now(|_| uninterrupted(|| Poll::Ready(self.sink.flush())))?)
    }

    /// The sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink
    }

    /// Gives the sink back. Bytes that an error left unwritten are dropped.
    pub fn into_inner(self) -> W {
        self.sink
    }

    fn drain(&mut self, min_len: u64) -> Result<()> {
        let mut turn = Turn::ENDLESS;
        now(|task| {
            drain(&mut self.queue, min_len, &mut turn, task, |_, slices| {
                Poll::Ready(self.sink.write_vectored(slices))
            })
        })
    }
}
