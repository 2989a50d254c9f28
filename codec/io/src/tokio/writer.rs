//! Encodes into an [`AsyncWrite`].

use std::future::poll_fn;
use std::pin::Pin;

use tokio::io::AsyncWrite;
use varwire_core::{Buffer, Encoder, Message, Outline, Result};

use crate::outbox::{BATCH_LEN, drain};
use crate::turn::Turn;
use crate::{Splitter, uninterrupted};

/// [`Writer`](crate::Writer) for an [`AsyncWrite`], with the same methods.
///
/// A future that is dropped after its first poll has queued all that it was given. The next call
/// sends the rest first, so messages never interleave.
///
/// It lets other tasks run after every 2 MiB that it has encoded or written. After a dropped future,
/// [`flush`](Self::flush) before you write more, or the rest is encoded in one step.
#[derive(Debug)]
pub struct Writer<W, E> {
    sink: W,
    queue: Splitter<E>,
    turn: Turn,
}

impl<W: AsyncWrite + Unpin, E: Encoder> Writer<W, E> {
    /// Writes to `sink` in the format of `encoder`.
    pub fn new(sink: W, encoder: E) -> Self {
        Self {
            sink,
            queue: Splitter::unbounded(encoder),
            turn: Turn::BOUNDED,
        }
    }

    /// Writes and flushes a whole message.
    pub async fn write_message(&mut self, message: &Message) -> Result<()> {
        self.queue.push(message)?;
        self.flush().await
    }

    /// Begins a message whose values come piece by piece: see [`Encoder::start`].
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.queue.start(outline)
    }

    /// Writes the next values: see [`Encoder::write`].
    pub async fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.queue.push_values(values)?;
        self.drain(BATCH_LEN).await
    }

    /// Ends and flushes the message that was started.
    pub async fn finish(&mut self) -> Result<()> {
        self.queue.finish()?;
        self.flush().await
    }

    /// Writes whatever is queued, and flushes the sink.
    pub async fn flush(&mut self) -> Result<()> {
        self.drain(1).await?;
        Ok(poll_fn(|task| uninterrupted(|| Pin::new(&mut self.sink).poll_flush(task))).await?)
    }

    /// The sink.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink
    }

    /// Gives the sink back. Bytes that are still queued are dropped.
    pub fn into_inner(self) -> W {
        self.sink
    }

    async fn drain(&mut self, min_len: u64) -> Result<()> {
        poll_fn(|task| {
            drain(
                &mut self.queue,
                min_len,
                &mut self.turn,
                task,
                |task, slices| Pin::new(&mut self.sink).poll_write_vectored(task, slices),
            )
        })
        .await
    }
}
