//! The half of a call that sends, on a client or a server.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, stream};
use tokio::sync::mpsc;
use varwire_core::{Buffer, Message, Outline, Pieces, Result};
use varwire_frame::Encoder;
use varwire_io::Splitter;

use crate::caller::Caller;
use crate::deadline::Deadline;
use crate::options::Options;
use crate::proto::max_data_len;

/// How many chunks may wait for the connection. When so many do, the sender waits too.
const MAX_QUEUED_COUNT: usize = 2;

/// Writes the frames that a call sends. It has the methods of a
/// [`Writer`](varwire_io::tokio::Writer). Dropping it ends this direction of the call.
///
/// Once the peer has ended the call, writing fails with a broken pipe. The call's
/// [`Receiver`](crate::Receiver) then has the reason.
#[derive(Debug)]
pub struct Sender {
    /// Only a client has this. It is declared before `queue` and so dropped first, because a cancel
    /// must come before the clean end that dropping the queue makes.
    caller: Option<Arc<Caller>>,
    deadline: Deadline,
    splitter: Splitter<Encoder>,
    /// Takes the data of each chunk to the connection.
    queue: mpsc::Sender<Pieces>,
    written_len: u64,
}

impl Sender {
    /// A sender, and the stream of its chunks for tonic to send.
    pub(crate) fn new(
        options: &Options,
        deadline: Deadline,
        caller: Option<Arc<Caller>>,
    ) -> Result<(Self, impl Stream<Item = Pieces> + Send + use<>)> {
        let encoder = Encoder::with_options(options.encode);
        let splitter = Splitter::new(encoder, max_data_len(options.max_chunk_len))?;
        let (queue, mut queued_chunks) = mpsc::channel(MAX_QUEUED_COUNT);
        let sender = Self {
            caller,
            deadline,
            splitter,
            queue,
            written_len: 0,
        };
        let chunks = stream::poll_fn(move |task| queued_chunks.poll_recv(task));
        Ok((sender, chunks))
    }

    /// Sends a whole message.
    ///
    /// # Errors
    /// Fails as [`start`](Self::start) and [`flush`](Self::flush) do.
    pub async fn write_message(&mut self, message: &Message) -> Result<()> {
        self.splitter.push(message)?;
        self.flush().await
    }

    /// Begins a message whose values will come piece by piece.
    ///
    /// # Errors
    /// Fails if a frame within the encoder's limits cannot hold the message, or if an earlier
    /// message is unfinished.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.splitter.start(outline)
    }

    /// Sends the next values of the message that was started.
    ///
    /// # Errors
    /// Fails if no message has been started, if the values go past the end of the current
    /// variable, or as [`flush`](Self::flush) does.
    pub async fn write_values(&mut self, values: &Buffer) -> Result<()> {
        self.splitter.push_values(values)?;
        self.flush().await
    }

    /// Ends the message that was started.
    ///
    /// # Errors
    /// Fails if no message has been started, if values are missing, or as [`flush`](Self::flush)
    /// does.
    pub async fn finish(&mut self) -> Result<()> {
        self.splitter.finish()?;
        self.flush().await
    }

    /// Hands whatever is queued to the connection. It waits while the peer does not read.
    ///
    /// # Errors
    /// Fails if the call has ended, if its deadline passes, or if the values cannot be encoded.
    pub async fn flush(&mut self) -> Result<()> {
        if let Some(caller) = &self.caller {
            caller.keep_sending();
        }
        match self.deadline.run(self.send_chunks()).await {
            Ok(outcome) => outcome,
            Err(deadline_exceeded) => {
                if let Some(caller) = &self.caller {
                    caller.cancel();
                }
                Err(io::Error::other(deadline_exceeded).into())
            }
        }
    }

    /// How many bytes of frames have been handed to the connection. What gRPC wraps them in does
    /// not count.
    pub fn written_len(&self) -> u64 {
        self.written_len
    }

    /// Moves chunks from the splitter to the queue until the splitter has no more.
    async fn send_chunks(&mut self) -> Result<()> {
        loop {
            while !self.splitter.prepare()? {
                tokio::task::yield_now().await;
            }

            // A place in the queue is reserved before the chunk is taken. Otherwise the chunk would
            // be lost if the future were dropped while it waits.
            let place = self.queue.reserve().await;
            let Some(data) = self.splitter.next_parts()? else {
                return Ok(());
            };

            // That the call has ended is an error only if there is something to send.
            let Ok(place) = place else {
                let error = io::Error::new(io::ErrorKind::BrokenPipe, "the call has ended");
                return Err(error.into());
            };
            self.written_len += data.byte_len();
            place.send(data);
        }
    }
}
