//! Decodes messages from a blocking [`Read`].

use std::io::Read;

use varwire_core::{Buffer, Bytes, Decoder, Envelope, Event, Item, Lent, Message, Result, Scope};

use crate::blocking::{Blocking, block_on, poll_once};
use crate::budget::{Budget, Share};
use crate::inbox::Inbox;
use crate::parts::ReaderParts;
use crate::turn::Turn;

/// Decodes messages from a [`Read`].
///
/// The source needs no `BufReader`. The reader has a buffer of its own, and reads large
/// uncompressed values straight into their tensor.
///
/// Choose a method by how much you can hold in memory:
///
/// | To hold | Call |
/// |---|---|
/// | a whole message | [`read_message`](Self::read_message) |
/// | nothing but memory that exists | [`read_into`](Self::read_into) |
/// | one variable | [`read_item`](Self::read_item) |
/// | a piece of one variable | [`read_event`](Self::read_event) |
///
/// Each returns `None` when the source ends between messages, and an error when it ends inside
/// one. An I/O error loses no bytes, so a call that has timed out can be made again.
#[derive(Debug)]
pub struct Reader<R, D> {
    inbox: Inbox<Blocking<R>, D>,
}

impl<R: Read, D: Decoder> Reader<R, D> {
    /// Reads `source` in the format of `decoder`.
    pub fn new(source: R, decoder: D) -> Self {
        Self {
            inbox: Inbox::new(Blocking(source), decoder, Turn::ENDLESS),
        }
    }

    /// Reads the next whole message.
    ///
    /// # Errors
    /// Fails if the source fails or ends inside a message, if the message is invalid or over the
    /// decoder's limits, or if memory runs out.
    pub fn read_message(&mut self) -> Result<Option<Message>> {
        poll_once(|task| self.inbox.poll_message(task))
    }

    /// Reads the next whole message, and returns it with the share of `budget` that covers its
    /// memory.
    ///
    /// While the budget is short of memory, this waits and reads nothing. Between messages, the
    /// reader keeps only its buffer of 128 KiB. After a timeout, go on with this method and the
    /// same budget.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does. It also fails if the message needs more
    /// than [`Budget::max_share_len`], or if the format is neither the frame nor brpc.
    pub fn read_message_within(&mut self, budget: &Budget) -> Result<Option<(Message, Share)>> {
        block_on(|task| self.inbox.poll_message_within(task, budget))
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
    pub fn read_into(&mut self, targets: &mut Scope<Lent<'_>>) -> Result<Option<Envelope>> {
        poll_once(|task| self.inbox.poll_into(task, targets))
    }

    /// Reads the next item: the start of a message, a whole verified variable, or the end of a
    /// message.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does.
    pub fn read_item(&mut self) -> Result<Option<Item>> {
        poll_once(|task| self.inbox.poll_item(task))
    }

    /// Reads the next event. Reading by events takes little memory, whatever the size of a tensor.
    ///
    /// # Errors
    /// Fails as [`read_message`](Self::read_message) does.
    pub fn read_event(&mut self) -> Result<Option<Event>> {
        poll_once(|task| self.inbox.poll_event(task))
    }

    /// After [`Event::VariableStart`], writes the variable's next values to the start of `window`,
    /// and returns how many bytes that is.
    ///
    /// As with [`Read::read`], that may be fewer than fit. It is 0 only if the window is empty or
    /// the values have ended.
    ///
    /// # Errors
    /// Fails if the source fails or ends before the values do, or if they cannot be decoded.
    pub fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        poll_once(|task| self.inbox.poll_values(task, window))
    }

    /// Reads a little at a time until `look` finds something, for staging to see a chunk's header.
    #[doc(hidden)]
    pub fn peek<T>(
        &mut self,
        look: fn(&mut D, &mut Bytes) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        poll_once(|task| self.inbox.poll_peek(task, look))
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
        self.inbox.into_parts(|Blocking(source)| source)
    }
}
