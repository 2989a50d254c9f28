//! Decodes messages to a device, for a task.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::AsyncRead;
use tokio::task::{JoinHandle, spawn_blocking};
use varwire_core::{Decoder, Event, Item, Message, Name, Result};
use varwire_frame::handover::Claim;
use varwire_io::tokio::Reader;

use super::offload::not_run;
use crate::collector::{Delivery, Progress, Source, Waited, peek_chunk};
use crate::{Device, Values, Work};

/// The blocking [`Collector`](crate::Collector), for a task and a tokio [`Reader`]. It is made by
/// [`Staging::collector`](super::Staging::collector).
///
/// Every method is cancel safe: dropping its future, as a timeout does, loses nothing. The
/// collector holds no slot while it waits for its peer, so slow peers starve no other.
///
/// When it fails or is dropped inside a message, it does block until the copies that it has started
/// are over. Those are at most the pool's size.
#[derive(Debug)]
pub struct Collector<D: Device> {
    inner: crate::Collector<D>,
    /// The wait that is under way on another thread, if any.
    wait: Option<JoinHandle<Result<Waited>>>,
}

impl<D: Device> Collector<D> {
    pub(super) fn new(inner: crate::Collector<D>) -> Self {
        Self { inner, wait: None }
    }

    /// Has the next variable of this name overwrite `values`, as the
    /// [blocking collector](crate::Collector::lend) does.
    ///
    /// # Errors
    /// Fails if `values` are not on the collector's device.
    pub fn lend(&mut self, name: impl Into<Name>, values: Values<D>) -> Result<()> {
        self.inner.lend(name, values)
    }

    /// The next item of a reader, or `None` at the end of its input.
    ///
    /// # Errors
    /// Fails as the [blocking call](crate::Collector::read_item) does.
    pub async fn read_item(
        &mut self,
        reader: &mut Reader<impl AsyncRead + Unpin, impl Decoder>,
    ) -> Result<Option<Item<Values<D>>>> {
        poll_fn(|task| self.poll_item(task, reader, Delivery::Prompt)).await
    }

    /// The next message of a reader, or `None` at the end of its input.
    ///
    /// # Errors
    /// Fails as the [blocking call](crate::Collector::read_message) does.
    pub async fn read_message(
        &mut self,
        reader: &mut Reader<impl AsyncRead + Unpin, impl Decoder>,
    ) -> Result<Option<Message<Values<D>>>> {
        loop {
            let next = poll_fn(|task| self.poll_item(task, reader, Delivery::AtMessageEnd));
            let Some(item) = next.await? else {
                return Ok(None);
            };
            if let Some(message) = self.inner.add_to_message(item)? {
                return Ok(Some(message));
            }
        }
    }

    /// How the work on the variables so far has been shared between the device and the host.
    pub fn work(&self) -> Work {
        self.inner.work()
    }

    fn poll_item(
        &mut self,
        task: &mut Context<'_>,
        reader: &mut Reader<impl AsyncRead + Unpin, impl Decoder>,
        delivery: Delivery,
    ) -> Poll<Result<Option<Item<Values<D>>>>> {
        loop {
            ready!(self.poll_wait(task))?;
            let mut source = Polled {
                reader,
                task,
                is_pending: false,
            };
            match self.inner.advance(&mut source, delivery)? {
                Progress::Item(item) => return Poll::Ready(Ok(Some(item))),
                Progress::OutOfInput if source.is_pending => return Poll::Pending,
                Progress::OutOfInput => return Poll::Ready(Ok(None)),
                Progress::Blocked(wait) => self.wait = Some(spawn_blocking(move || wait.run())),
            }
        }
    }

    /// Sees out the wait that is under way, if there is one.
    fn poll_wait(&mut self, task: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(wait) = &mut self.wait else {
            return Poll::Ready(Ok(()));
        };
        let joined = ready!(Pin::new(wait).poll(task));
        self.wait = None;
        Poll::Ready(self.inner.resume(joined.map_err(not_run)?))
    }
}

/// What a reader has at hand during one poll of a task.
struct Polled<'a, 'task, R, T> {
    reader: &'a mut Reader<R, T>,
    task: &'a mut Context<'task>,
    /// Whether the input has only run out for now. The task is then woken when there is more.
    is_pending: bool,
}

// The reader's futures are cancel safe, so each can be polled once and dropped.
impl<R: AsyncRead + Unpin, T: Decoder> Source for Polled<'_, '_, R, T> {
    const CAN_BLOCK: bool = false;

    fn next_event(&mut self) -> Result<Option<Event>> {
        let Poll::Ready(event) = pin!(self.reader.read_event()).poll(self.task) else {
            self.is_pending = true;
            return Ok(None);
        };
        event
    }

    fn fill(&mut self, window: &mut [u8]) -> Result<usize> {
        let Poll::Ready(len) = pin!(self.reader.read_values(window)).poll(self.task) else {
            self.is_pending = true;
            return Ok(0);
        };
        len
    }

    fn peek_chunk(&mut self) -> Result<Option<Claim>> {
        let Poll::Ready(claim) = pin!(self.reader.peek(peek_chunk)).poll(self.task) else {
            self.is_pending = true;
            return Ok(None);
        };
        claim
    }

    fn decoder(&mut self) -> &mut dyn Decoder {
        self.reader.decoder_mut()
    }
}
