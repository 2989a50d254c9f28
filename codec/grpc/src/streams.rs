//! The two directions of a call.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use tonic::Status;
use varwire_core::{Buffer, Message, Outline, Pieces, Result};
use varwire_frame::{Decoder, Encoder};
use varwire_io::Splitter;

use crate::caller::Caller;
use crate::deadline::Deadline;
use crate::{Options, chunk};

/// Chunks that wait for the connection. Beyond these, a sender waits.
const QUEUED_CHUNKS: usize = 2;

/// The frames that a call receives. [`status`](crate::status) gives back a status that ended it.
pub type Receiver = varwire_io::tokio::Reader<Incoming, Decoder>;

/// The bytes of the chunks that a call receives.
pub struct Incoming(Pin<Box<dyn AsyncRead + Send>>);

impl AsyncRead for Incoming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        window: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(task, window)
    }
}

impl std::fmt::Debug for Incoming {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Incoming")
    }
}

pub(crate) fn receiver(
    chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static,
    options: &Options,
) -> Receiver {
    let bytes = StreamReader::new(chunks.map_err(io::Error::other));
    Receiver::new(
        Incoming(Box::pin(bytes)),
        Decoder::with_options(options.decode),
    )
}

/// The frames that a call sends, with the methods of a [`Writer`](varwire_io::tokio::Writer). Dropping
/// it ends this direction. Once the peer has ended the call, writing fails with a broken pipe, and the
/// [`Receiver`] has the reason.
#[derive(Debug)]
pub struct Sender {
    /// On a client. It is dropped before `chunks`, so that a cancel comes before a clean end.
    caller: Option<Arc<Caller>>,
    deadline: Deadline,
    splitter: Splitter<Encoder>,
    chunks: mpsc::Sender<Pieces>,
}

impl Sender {
    pub(crate) fn new(
        options: &Options,
        deadline: Deadline,
        caller: Option<Arc<Caller>>,
    ) -> Result<(Self, impl Stream<Item = Pieces> + Send + use<>)> {
        let splitter = Splitter::new(
            Encoder::with_options(options.encode),
            chunk::capacity(options.max_chunk_len),
        )?;
        let (chunks, mut queue) = mpsc::channel(QUEUED_CHUNKS);
        Ok((
            Self {
                caller,
                deadline,
                splitter,
                chunks,
            },
            stream::poll_fn(move |task| queue.poll_recv(task)),
        ))
    }

    /// Sends a whole message.
    pub async fn write_message(&mut self, message: &Message) -> Result<()> {
        self.splitter.push(message)?;
        self.flush().await
    }

    /// Begins a message whose values come piece by piece.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.splitter.start(outline)
    }

    /// Sends the next values.
    pub async fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.splitter.push_values(values)?;
        self.flush().await
    }

    /// Ends the message that was started.
    pub async fn finish(&mut self) -> Result<()> {
        self.splitter.finish()?;
        self.flush().await
    }

    /// Hands whatever is queued to the connection.
    pub async fn flush(&mut self) -> Result<()> {
        if let Some(caller) = &self.caller {
            caller.keep_sending();
        }
        let outcome = self.deadline.run(self.send_queued()).await;
        outcome.unwrap_or_else(|late| {
            if let Some(caller) = &self.caller {
                caller.cancel();
            }
            Err(io::Error::other(late).into())
        })
    }

    async fn send_queued(&mut self) -> Result<()> {
        loop {
            while !self.splitter.prepare()? {
                tokio::task::yield_now().await;
            }
            // Room comes first, so that a dropped future loses no chunk.
            let room = self.chunks.reserve().await;
            let Some(chunk) = self.splitter.next_parts()? else {
                return Ok(());
            };
            room.map_err(|_| io::Error::new(io::ErrorKind::BrokenPipe, "the call has ended"))?
                .send(chunk);
        }
    }
}
