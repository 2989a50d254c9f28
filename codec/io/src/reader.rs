//! Decodes from a [`Read`].

use std::io::{self, Read};
use std::task::{Context, Poll};

use varwire_core::{Buffer, Decoder, Event, Item, Message, Result};

use crate::blocking::{block_on, now};
use crate::inbox::{Inbox, Source};
use crate::turn::Turn;
use crate::{Budget, Share};

/// Decodes messages from a [`Read`], which needs no buffering of its own. Large raw values are
/// read straight into their tensor.
///
/// Each method returns `None` when the source ends between messages, and an error when it ends
/// inside one. An I/O error loses nothing, so a call that timed out can be made again.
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

    /// The next whole message.
    pub fn read_message(&mut self) -> Result<Option<Message>> {
        now(|task| self.inbox.message(task))
    }

    /// The next whole message, with the share of `budget` that covers its memory. While the budget
    /// is short this waits, and reads nothing. Between messages, the reader keeps only its buffer of
    /// 128 KiB. After a timeout, go on with this method and the same budget.
    ///
    /// # Errors
    /// Also fails if the message needs more than [`Budget::max_share_len`], or if the format is
    /// neither the frame nor brpc.
    pub fn read_message_within(&mut self, budget: &Budget) -> Result<Option<(Message, Share)>> {
        block_on(|task| self.inbox.message_within(task, budget))
    }

    /// How much of a budget the unfinished message holds. Dropping the reader gives it back.
    pub fn claimed_len(&self) -> u64 {
        self.inbox.claimed_len()
    }

    /// The next message start, whole verified variable or message end.
    pub fn read_item(&mut self) -> Result<Option<Item>> {
        now(|task| self.inbox.item(task))
    }

    /// The next event. Reading by events takes little memory, whatever the size of a tensor.
    pub fn read_event(&mut self) -> Result<Option<Event>> {
        now(|task| self.inbox.event(task))
    }

    /// After [`Event::VariableStart`], writes the variable's next values to the start of `window`
    /// and returns how many bytes that is. As with [`Read::read`] that may be fewer than fit; it
    /// is 0 only if the window is empty or the values have ended.
    pub fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        now(|task| self.inbox.values(task, window))
    }

    /// After [`Event::VariableStart`], drops the rest of the variable's values unchecked.
    pub fn skip_values(&mut self) {
        self.inbox.collector.decoder_mut().skip_values();
    }

    /// Offers a buffer for later values: see [`Collector::recycle`](varwire_core::Collector::recycle).
    pub fn recycle(&mut self, buffer: Buffer) {
        self.inbox.collector.recycle(buffer);
    }

    /// The decoder. After a timeout, its `is_idle` tells a quiet peer from a stalled one.
    pub fn decoder(&self) -> &D {
        self.inbox.collector.decoder()
    }

    /// The source.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.inbox.source.0
    }
}

#[derive(Debug)]
struct Blocking<R>(R);

impl<R: Read> Source for Blocking<R> {
    fn read(&mut self, _: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.read(window))
    }
}
