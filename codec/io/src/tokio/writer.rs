//! Encodes messages into an [`AsyncWrite`].

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use varwire_core::{Buffer, Encoder, Message, Outline, Readable, Result};

use crate::link::Sink;
use crate::outbox::{Drain, Outbox};
use crate::turn::Turn;

/// Encodes messages into an [`AsyncWrite`]. It has the methods of the blocking
/// [`Writer`](crate::Writer).
///
/// A future queues all that it was given when it is first polled. If it is dropped after that, the
/// next call sends the rest first, so messages never interleave.
///
/// The writer lets other tasks run after every 2 MiB that it has encoded or written. To keep that
/// so after a dropped future, call [`flush`](Self::flush) before you write more. Otherwise the rest
/// of the earlier message is encoded in one step.
#[derive(Debug)]
pub struct Writer<W, E> {
    outbox: Outbox<AsyncSink<W>, E>,
}

impl<W: AsyncWrite + Unpin, E: Encoder> Writer<W, E> {
    /// Writes to `sink` in the format of `encoder`.
    pub fn new(sink: W, encoder: E) -> Self {
        Self {
            outbox: Outbox::new(AsyncSink(sink), encoder, Turn::BOUNDED),
        }
    }

    /// Writes and flushes a whole message.
    ///
    /// # Errors
    /// Fails as [`start`](Self::start) and [`flush`](Self::flush) do.
    pub async fn write_message(&mut self, message: &Message) -> Result<()> {
        self.outbox.queue.push(message)?;
        self.flush().await
    }

    /// Writes and flushes a message whose values are strided or borrowed, a tile at a time. It is not cancel safe.
    ///
    /// # Errors
    /// Fails as [`write_message`](Self::write_message) does. After an error of the sink, the message
    /// cannot be completed.
    pub async fn write_from(&mut self, message: &Message<impl Readable>) -> Result<()> {
        self.start(Outline::new(message.envelope(), &message.descriptions())?)?;
        for (_, variable) in message.variables() {
            for tile in variable.storage().tiles() {
                self.write_values(&tile?).await?;
            }
        }
        self.finish().await
    }

    /// Begins a message whose values will come piece by piece. See [`Encoder::start`].
    ///
    /// # Errors
    /// Fails if the format or the encoder's limits cannot hold the message, or if an earlier
    /// message is unfinished.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.outbox.queue.start(outline)
    }

    /// Writes the next values of the message that was started. See [`Encoder::write`]. Some bytes
    /// may stay in the writer until the next call.
    ///
    /// # Errors
    /// Fails if no message has been started, if the values go past the end of the current
    /// variable, or if the sink fails.
    pub async fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.outbox.queue.push_values(values)?;
        poll_fn(|task| self.outbox.poll_drain(task, Drain::WholeBatches)).await
    }

    /// Ends and flushes the message that was started.
    ///
    /// # Errors
    /// Fails if no message has been started, if values are missing, or if the sink fails.
    pub async fn finish(&mut self) -> Result<()> {
        self.outbox.queue.finish()?;
        self.flush().await
    }

    /// Writes whatever is still queued, and flushes the sink.
    ///
    /// # Errors
    /// Fails if the sink fails, or if the queued values cannot be encoded.
    pub async fn flush(&mut self) -> Result<()> {
        poll_fn(|task| self.outbox.poll_drain(task, Drain::Everything)).await?;
        poll_fn(|task| self.outbox.link.flush(task)).await?;
        Ok(())
    }

    /// How many bytes the sink has taken. Those that are still queued do not count.
    pub fn written_len(&self) -> u64 {
        self.outbox.link.moved_len()
    }

    /// The sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.outbox.link.io.0
    }

    /// Gives the sink back. Bytes that are still queued are dropped.
    pub fn into_inner(self) -> W {
        self.outbox.link.io.0
    }
}

/// Makes a [`Sink`] of an [`AsyncWrite`].
#[derive(Debug)]
struct AsyncSink<W>(W);

impl<W: AsyncWrite + Unpin> Sink for AsyncSink<W> {
    fn write(&mut self, task: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(task, slices)
    }

    fn flush(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }
}
