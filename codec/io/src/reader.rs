//! Decodes from a [`Read`].

use std::io::Read;
use std::task::Poll;

use varwire_core::{Buffer, Decoder, Event, Item, Message, Result};

use crate::inbox::{Inbox, Source};
use crate::now;

/// Decodes messages from a [`Read`], which needs no buffering of its own. Large raw values are
/// read straight into their tensor.
///
/// Each method returns `None` when the source ends between messages, and an error when it ends
/// inside one. An I/O error loses nothing, so a call that timed out can be made again.
#[derive(Debug)]
pub struct Reader<R, D> {
    source: R,
    inbox: Inbox<D>,
}

impl<R: Read, D: Decoder> Reader<R, D> {
    /// Reads `source` in the format of `decoder`.
    pub fn new(source: R, decoder: D) -> Self {
        Self { source, inbox: Inbox::new(decoder) }
    }

    /// The next whole message.
    pub fn read_message(&mut self) -> Result<Option<Message>> {
        now(self.inbox.message(source(&mut self.source)))
    }

    /// The next message start, whole verified variable or message end.
    pub fn read_item(&mut self) -> Result<Option<Item>> {
        now(self.inbox.item(source(&mut self.source)))
    }

    /// The next event. Reading by events takes little memory, whatever the size of a tensor.
    pub fn read_event(&mut self) -> Result<Option<Event>> {
        now(self.inbox.event(source(&mut self.source)))
    }

    /// After [`Event::VariableStart`], writes the variable's next values to the start of `window`
    /// and returns how many bytes that is. As with [`Read::read`] that may be fewer than fit; it
    /// is 0 only if the window is empty or the values have ended.
    pub fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        now(self.inbox.values(source(&mut self.source), window))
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
        &mut self.source
    }
}

fn source(source: &mut impl Read) -> impl Source {
    |window: &mut [u8]| Poll::Ready(source.read(window))
}
