//! Decodes from an [`AsyncRead`].

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};
use varwire_core::{Buffer, Decoder, Event, Item, Message, Result};

use crate::inbox::{Inbox, Source};
use crate::turn::Turn;
use crate::{Budget, Share};

/// [`Reader`](crate::Reader) for an [`AsyncRead`], with the same methods.
///
/// Each is cancel safe: dropping its future, as a timeout or `select!` does, loses no bytes.
///
/// It lets other tasks run after every 2 MiB that it has read or decompressed.
#[derive(Debug)]
pub struct Reader<R, D> {
    inbox: Inbox<Polled<R>, D>,
}

impl<R: AsyncRead + Unpin, D: Decoder> Reader<R, D> {
    /// Reads `source` in the format of `decoder`.
    pub fn new(source: R, decoder: D) -> Self {
        Self {
            inbox: Inbox::new(Polled(source), decoder, Turn::BOUNDED),
        }
    }

    /// The next whole message.
    pub async fn read_message(&mut self) -> Result<Option<Message>> {
        poll_fn(|task| self.inbox.message(task)).await
    }

    /// The next whole message, with the share of `budget` that covers its memory: see
    /// [`Reader::read_message_within`](crate::Reader::read_message_within). A future that is dropped
    /// keeps its place in the budget's queue, so call again soon or drop the reader.
    pub async fn read_message_within(
        &mut self,
        budget: &Budget,
    ) -> Result<Option<(Message, Share)>> {
        poll_fn(|task| self.inbox.message_within(task, budget)).await
    }

    /// How much of a budget the unfinished message holds. Dropping the reader gives it back.
    pub fn claimed_len(&self) -> u64 {
        self.inbox.claimed_len()
    }

    /// The next message start, whole verified variable or message end.
    pub async fn read_item(&mut self) -> Result<Option<Item>> {
        poll_fn(|task| self.inbox.item(task)).await
    }

    /// The next event. Reading by events takes little memory, whatever the size of a tensor.
    pub async fn read_event(&mut self) -> Result<Option<Event>> {
        poll_fn(|task| self.inbox.event(task)).await
    }

    /// The next values into `window`: see [`Reader::read_values`](crate::Reader::read_values).
    pub async fn read_values(&mut self, window: &mut [u8]) -> Result<usize> {
        poll_fn(|task| self.inbox.values(task, window)).await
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
struct Polled<R>(R);

impl<R: AsyncRead + Unpin> Source for Polled<R> {
    fn read(&mut self, task: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut window = ReadBuf::new(window);
        Pin::new(&mut self.0)
            .poll_read(task, &mut window)
            .map_ok(|()| window.filled().len())
    }
}
