//! The part of a reader that does no I/O: where the next read goes, and what it yields.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use varwire_core::memory::check_headroom;
use varwire_core::{Collector, Decoder, Error, Event, Item, Message, Result};

use crate::budget::Claim;
use crate::turn::{CALL_LEN, Turn};
use crate::{Budget, Share, uninterrupted};

/// The size of one buffered read.
pub(crate) const BUFFER_LEN: usize = 128 << 10;

/// A fresh buffer is taken once less than this is left of the last.
const MIN_READ_LEN: usize = 16 << 10;

/// A read straight into a tensor is this long at most, so that a checksum finds it in the cache.
const MAX_DIRECT_LEN: usize = 512 << 10;

/// One read from the source. Whenever it is pending or fails, all progress is in the inbox.
pub(crate) trait Source {
    fn read(&mut self, task: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>>;
}

#[derive(Debug)]
pub(crate) struct Inbox<R, D> {
    pub(crate) source: R,
    pub(crate) collector: Collector<D>,
    /// Read but not yet decoded.
    input: Bytes,
    /// Initialised memory for the next reads.
    spare: BytesMut,
    turn: Turn,
    /// The memory of the current message, if that is read within a budget.
    claim: Option<Claim>,
}

impl<R: Source, D: Decoder> Inbox<R, D> {
    pub(crate) fn new(source: R, decoder: D, turn: Turn) -> Self {
        let collector = Collector::new(decoder);
        Self {
            source,
            collector,
            input: Bytes::new(),
            spare: BytesMut::new(),
            turn,
            claim: None,
        }
    }

    pub(crate) fn message(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        self.end_claim();
        self.next(task, Collector::next_message, Collector::finish)
    }

    pub(crate) fn message_within(
        &mut self,
        task: &mut Context<'_>,
        budget: &Budget,
    ) -> Poll<Result<Option<(Message, Share)>>> {
        if self.claim.is_none() {
            let throttle = self.collector.decoder_mut().throttle();
            throttle
                .ok_or_else(|| Error::unsupported("a budget for this format"))?
                .start_metering();
            self.claim = Some(Claim::new(budget));
        }
        let message = match ready!(self.next(task, Collector::next_message, Collector::finish)) {
            Ok(message) => message,
            Err(error) if error.is_recoverable() => {
                self.end_claim();
                return Poll::Ready(Err(error));
            }
            // What has arrived stays in the collector, and so stays claimed.
            Err(error) => return Poll::Ready(Err(error)),
        };
        Poll::Ready(Ok(message.zip(self.end_claim())))
    }

    pub(crate) fn claimed_len(&self) -> u64 {
        self.claim.as_ref().map_or(0, Claim::byte_len)
    }

    pub(crate) fn item(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Item>>> {
        self.end_claim();
        self.next(task, Collector::next_item, |all| {
            Ok(all.finish()?.map(|_| Item::MessageEnd))
        })
    }

    pub(crate) fn event(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Event>>> {
        self.end_claim();
        self.next(
            task,
            |all, input| all.decoder_mut().next_event(input),
            |all| all.decoder_mut().finish(),
        )
    }

    pub(crate) fn values(
        &mut self,
        task: &mut Context<'_>,
        window: &mut [u8],
    ) -> Poll<Result<usize>> {
        loop {
            if window.is_empty() || self.collector.decoder().missing_len() == 0 {
                return Poll::Ready(Ok(0));
            }
            ready!(self.turn.poll(task));
            let direct = self.input.is_empty() && self.wants_direct_read();
            let len = if direct {
                let decoder = self.collector.decoder_mut();
                let len = decoder
                    .raw_len()
                    .min(window.len().min(MAX_DIRECT_LEN) as u64)
                    as usize;
                let len = ready!(uninterrupted(|| self.source.read(task, &mut window[..len])))?;
                self.turn.spend(len as u64);
                decoder.accept_raw(&window[..len])?;
                len
            } else {
                self.decode(|all, input| all.decoder_mut().fill(input, window))?
            };
            if len > 0 {
                return Poll::Ready(Ok(len));
            }
            if direct || !ready!(self.refill(task))? {
                return Poll::Ready(self.collector.finish().map(|_| 0));
            }
        }
    }

    fn next<T>(
        &mut self,
        task: &mut Context<'_>,
        next: impl Fn(&mut Collector<D>, &mut Bytes) -> Result<Option<T>>,
        finish: impl Fn(&mut Collector<D>) -> Result<Option<T>>,
    ) -> Poll<Result<Option<T>>> {
        loop {
            ready!(self.turn.poll(task));
            if let Some(found) = self.decode(&next).transpose() {
                self.turn.spend(CALL_LEN);
                return Poll::Ready(found.map(Some));
            }
            // The decoder has stopped for the end of the turn, for memory, or for more input.
            if self.turn.left_len == 0 || ready!(self.grant_memory(task))? {
                continue;
            }
            if !ready!(self.refill(task))? {
                return Poll::Ready(finish(&mut self.collector));
            }
        }
    }

    /// Decodes some input, and counts what that decompresses against the turn.
    fn decode<T>(&mut self, work: impl FnOnce(&mut Collector<D>, &mut Bytes) -> T) -> T {
        if let Some(throttle) = self.collector.decoder_mut().throttle() {
            throttle.work_len = self.turn.left_len;
        }
        let outcome = work(&mut self.collector, &mut self.input);
        if let Some(throttle) = self.collector.decoder_mut().throttle() {
            self.turn.left_len = throttle.work_len;
        }
        outcome
    }

    /// Gets the memory that the decoder waits for, and returns whether it was waiting.
    fn grant_memory(&mut self, task: &Context<'_>) -> Poll<Result<bool>> {
        let throttle = self.collector.decoder_mut().throttle();
        let throttle = throttle.filter(|throttle| throttle.wants_memory());
        let Some((claim, throttle)) = self.claim.as_mut().zip(throttle) else {
            return Poll::Ready(Ok(false));
        };
        if let Err(error) =
            ready!(claim.poll_grow(task, throttle.needed_len(), throttle.is_final()))
        {
            return Poll::Ready(Err(self.collector.refuse(error)));
        }
        throttle.grant();
        Poll::Ready(Ok(true))
    }

    /// Stops reading within a budget, and returns the memory that the message had.
    fn end_claim(&mut self) -> Option<Share> {
        let claim = self.claim.take()?;
        self.collector.decoder_mut().throttle()?.stop_metering();
        Some(claim.into_share())
    }

    /// Whether so many raw values come next that they should bypass the buffer.
    fn wants_direct_read(&self) -> bool {
        self.collector.decoder().raw_len() >= MIN_READ_LEN as u64
    }

    /// Reads once, into the collector's window if that is large and into the buffer if not. Returns
    /// whether that gave any bytes. The input must be empty.
    fn refill(&mut self, task: &mut Context<'_>) -> Poll<Result<bool>> {
        debug_assert!(self.input.is_empty());
        if self.wants_direct_read() {
            let window = self.collector.window()?;
            if !window.is_empty() {
                let len = window.len().min(MAX_DIRECT_LEN);
                let len = ready!(uninterrupted(|| self.source.read(task, &mut window[..len])))?;
                self.turn.spend(len as u64);
                return Poll::Ready(self.collector.advance(len).map(|()| len > 0));
            }
        }
        if self.spare.len() < MIN_READ_LEN {
            // Letting go of the last slice allows the memory to be used again.
            self.input = Bytes::new();
            self.spare.clear();
            if !self.spare.try_reclaim(BUFFER_LEN) {
                check_headroom(BUFFER_LEN as u64)?;
            }
            self.spare.resize(BUFFER_LEN, 0);
        }
        let len = ready!(uninterrupted(|| self.source.read(task, &mut self.spare)))?;
        self.turn.spend(len as u64);
        self.input = self.spare.split_to(len).freeze();
        Poll::Ready(Ok(len > 0))
    }
}
