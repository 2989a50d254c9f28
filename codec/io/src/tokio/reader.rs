//! Decodes from an [`AsyncRead`].

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Context;

use tokio::io::{AsyncRead, ReadBuf};
use varwire_core::{Buffer, Decoder, Event, Item, Message, Result};

use crate::inbox::{Inbox, Source};

/// [`Reader`](crate::Reader) for an [`AsyncRead`], with the same methods.
///
/// Each is cancel safe: dropping its future, as a timeout or `select!` does, loses no bytes.
#[derive(Debug)]
pub struct Reader<R, D> {
    source: R,
    inbox: Inbox<D>,
}

impl<R: AsyncRead + Unpin, D: Decoder> Reader<R, D> {
    /// Reads `source` in the format of `decoder`.
    pub fn new(source: R, decoder: D) -> Self {
        Self { source, inbox: Inbox::new(decoder) }
    }

    /// The next whole message.
    pub async fn read_message(&mut self) -> Result<Option<Message>> {
        poll_fn(|task| self.inbox.message(source(&mut self.source, task))).await
    }

    /// The next message start, whole verified variable or message end.
    pub async fn read_item(&mut self) -> Result<Option<Item>> {
        poll_fn(|task| self.inbox.item(source(&mut self.source, task))).await
    }

    /// The next event. Reading by events takes little memory, whatever the size of a tensor.
    pub async fn read_event(&mut self) -> Result<Option<Event>> {
        poll_fn(|task| self.inbox.event(source(&mut self.source, task))).await
    }

    /// The next values into `window`: see [`Reader::read_values`](crate::Reader::read_values).
    pub async fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        poll_fn(|task| self.inbox.values(source(&mut self.source, task), window)).await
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

fn source(source: &mut (impl AsyncRead + Unpin), task: &mut Context<'_>) -> impl Source {
    |window: &mut [u8]| {
        let mut window = ReadBuf::new(window);
        Pin::new(&mut *source).poll_read(task, &mut window).map_ok(|()| window.filled().len())
    }
}
