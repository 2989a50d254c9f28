//! Decodes messages from an [`AsyncRead`].

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use varwire_core::{Buffer, Bytes, Decoder, Envelope, Event, Item, Lent, Message, Result, Scope};

use crate::budget::{Budget, Share};
use crate::inbox::Inbox;
use crate::link::Source;
use crate::parts::ReaderParts;
use crate::turn::Turn;

/// Decodes messages from an [`AsyncRead`]. It has the methods of the blocking
/// [`Reader`](crate::Reader).
///
/// Every method is cancel safe: dropping its future, as a timeout or `select!` does, loses no
/// bytes.
///
/// The reader lets other tasks run after every 2 MiB that it has read or decompressed.
#[derive(Debug)]
pub struct Reader<R, D> {
    inbox: Inbox<AsyncSource<R>, D>,
}

impl<R: AsyncRead + Unpin, D: Decoder> Reader<R, D> {
    /// Reads `source` in the format of `decoder`.
    pub fn new(source: R, decoder: D) -> Self {
        Self {
            inbox: Inbox::new(AsyncSource(source), decoder, Turn::BOUNDED),
        }
    }

    /// Reads the next whole message, or returns `None` if the source ends between messages.
    ///
    /// # Errors
    /// Fails if the source fails or ends inside a message, if the message is invalid or over the
    /// decoder's limits, or if memory runs out.
    pub async fn read_message(&mut self) -> Result<Option<Message>> {
        poll_fn(|task| self.inbox.poll_message(task)).await
    }

    /// Reads the next whole message, and returns it with the share of `budget` that covers its
    /// memory. See the [blocking twin](crate::Reader::read_message_within).
    ///
    /// If the future is dropped, the reader keeps its place in the budget's queue and holds up the
    /// calls behind it. So call again soon, or drop the reader.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does. It also fails if the message needs more
    /// than [`Budget::max_share_len`], or if the format is neither the frame nor brpc.
    pub async fn read_message_within(
        &mut self,
        budget: &Budget,
    ) -> Result<Option<(Message, Share)>> {
        poll_fn(|task| self.inbox.poll_message_within(task, budget)).await
    }

    /// How many bytes of a budget the unfinished message holds. Dropping the reader gives them
    /// back.
    pub fn claimed_len(&self) -> u64 {
        self.inbox.claimed_len()
    }

    /// Reads each variable of the next message into the lent memory of its name, and returns the
    /// envelope. After a timeout, go on with the same targets.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does, and as
    /// [`Collector::next_into`](varwire_core::Collector::next_into), which says what the targets hold
    /// then.
    pub async fn read_into(&mut self, targets: &mut Scope<Lent<'_>>) -> Result<Option<Envelope>> {
        poll_fn(|task| self.inbox.poll_into(task, targets)).await
    }

    /// Reads the next item: the start of a message, a whole verified variable, or the end of a
    /// message.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does.
    pub async fn read_item(&mut self) -> Result<Option<Item>> {
        poll_fn(|task| self.inbox.poll_item(task)).await
    }

    /// Reads the next event. Reading by events takes little memory, whatever the size of a tensor.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does.
    pub async fn read_event(&mut self) -> Result<Option<Event>> {
        poll_fn(|task| self.inbox.poll_event(task)).await
    }

    /// After [`Event::VariableStart`], writes the variable's next values to the start of `window`,
    /// and returns how many bytes that is. See the [blocking twin](crate::Reader::read_values).
    ///
    /// # Errors
    /// Fails if the source fails or ends before the values do, or if they cannot be decoded.
    pub async fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        poll_fn(|task| self.inbox.poll_values(task, window)).await
    }

    /// Reads a little at a time until `look` finds something, for staging to see a chunk's header.
    #[doc(hidden)]
    pub async fn peek<T>(
        &mut self,
        look: fn(&mut D, &mut Bytes) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        poll_fn(|task| self.inbox.poll_peek(task, look)).await
    }

    /// After [`Event::VariableStart`], drops the rest of the variable's values without checking
    /// them.
    pub fn skip_values(&mut self) {
        self.inbox.collector.decoder_mut().skip_values();
    }

    /// Offers a buffer that you no longer need, for later values to be read into. See
    /// [`Collector::recycle`](varwire_core::Collector::recycle).
    pub fn recycle(&mut self, buffer: Buffer) {
        self.inbox.collector.recycle(buffer);
    }

    /// How many bytes have been read from the source.
    ///
    /// This includes the bytes that were read ahead. The decoder's [`position`](Decoder::position)
    /// counts only those that have been decoded.
    pub fn read_len(&self) -> u64 {
        self.inbox.link.moved_len()
    }

    /// The decoder. After a timeout, its [`is_idle`](Decoder::is_idle) tells a peer that is quiet
    /// between messages from one that has stalled inside a message.
    pub fn decoder(&self) -> &D {
        self.inbox.collector.decoder()
    }

    /// The decoder, for staging to steer. Giving it input would lose the reader's place.
    #[doc(hidden)]
    pub fn decoder_mut(&mut self) -> &mut D {
        self.inbox.collector.decoder_mut()
    }

    /// The source. Reading from it would take bytes away from the decoder.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.inbox.link.io.0
    }

    /// Gives the source back, with the bytes that were read ahead and any unfinished message. That
    /// message no longer counts against a budget.
    pub fn into_inner(self) -> ReaderParts<R, D> {
        self.inbox.into_parts(|AsyncSource(source)| source)
    }
}

/// Makes a [`Source`] of an [`AsyncRead`].
#[derive(Debug)]
struct AsyncSource<R>(R);

impl<R: AsyncRead + Unpin> Source for AsyncSource<R> {
    fn read(&mut self, task: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut window = ReadBuf::new(window);
        ready!(Pin::new(&mut self.0).poll_read(task, &mut window))?;
        Poll::Ready(Ok(window.filled().len()))
    }
}
