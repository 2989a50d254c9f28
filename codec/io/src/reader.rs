//! Decodes from a [`Read`].

use std::io::{self, Read};

use bytes::Bytes;
use varwire_core::{Buffer, Collector, Decoder, Event, Item, Message, Result};

use crate::inbox::{Inbox, MAX_DIRECT_LEN};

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
        self.read_with(Collector::next_message, Collector::finish)
    }

    /// The next message start, whole verified variable or message end.
    pub fn read_item(&mut self) -> Result<Option<Item>> {
        self.read_with(Collector::next_item, |all| Ok(all.finish()?.map(|_| Item::MessageEnd)))
    }

    /// The next event. Reading by events takes little memory, whatever the size of a tensor.
    pub fn read_event(&mut self) -> Result<Option<Event>> {
        let next = |all: &mut Collector<D>, input: &mut Bytes| all.decoder_mut().next_event(input);
        self.read_with(next, |all| all.decoder_mut().finish())
    }

    /// After [`Event::VariableStart`], writes the variable's next values to the start of `window`
    /// and returns how many bytes that is. As with [`Read::read`] that may be fewer than fit; it
    /// is 0 only if the window is empty or the values have ended.
    pub fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        loop {
            let direct = self.inbox.input.is_empty() && self.inbox.wants_direct_read();
            let decoder = self.inbox.collector.decoder_mut();
            if window.is_empty() || decoder.missing_len() == 0 {
                return Ok(0);
            }
            let len = if direct {
                let len = decoder.raw_len().min(window.len().min(MAX_DIRECT_LEN) as u64) as usize;
                let len = read(&mut self.source, &mut window[..len])?;
                decoder.accept_raw(&window[..len])?;
                len
            } else {
                decoder.fill(&mut self.inbox.input, window)?
            };
            if len > 0 {
                return Ok(len);
            }
            if direct || !self.refill()? {
                return self.inbox.collector.finish().map(|_| 0);
            }
        }
    }

    /// After [`Event::VariableStart`], drops the rest of the variable's values unchecked.
    pub fn skip_values(&mut self) {
        self.inbox.collector.decoder_mut().skip_values();
    }

    /// Offers a buffer for later values: see [`Collector::recycle`].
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

    fn read_with<T>(
        &mut self,
        next: impl Fn(&mut Collector<D>, &mut Bytes) -> Result<Option<T>>,
        finish: impl Fn(&mut Collector<D>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            if let Some(found) = next(&mut self.inbox.collector, &mut self.inbox.input)? {
                return Ok(Some(found));
            }
            if !self.refill()? {
                return finish(&mut self.inbox.collector);
            }
        }
    }

    fn refill(&mut self) -> Result<bool> {
        self.inbox.refill(|window| read(&mut self.source, window))
    }
}

fn read(source: &mut impl Read, window: &mut [u8]) -> Result<usize> {
    loop {
        match source.read(window) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return Ok(result?),
        }
    }
}
