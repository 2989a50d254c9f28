//! The logic of a reader, blocking or not: where each read goes, and what is decoded from it.
//!
//! Bytes take one of two paths. Most reads go into the inbox's own buffer, and are decoded from
//! there. But when the decoder expects a long stretch of *raw* values, which are the same bytes on
//! the wire as in memory, a *direct* read puts them straight into their tensor and saves a copy.
//!
//! All progress is stored in the inbox and none in local variables. So a call that is pending, times
//! out or is dropped can be made again, and loses no bytes.

use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use varwire_core::memory::check_headroom;
use varwire_core::{
    Collector, Decoder, Envelope, Error, Event, Item, Lent, Message, Result, Scope,
};

use crate::budget::{Budget, Claim, Growth, Share};
use crate::link::{Link, Source};
use crate::parts::ReaderParts;
use crate::turn::{CALL_LEN, Turn};

/// The size of the read buffer.
pub(crate) const BUFFER_LEN: usize = 128 << 10;

/// A shorter read is not worth its system call. The buffer is renewed when less than this is left
/// of it, and fewer raw values than this are not read directly.
pub(crate) const MIN_READ_LEN: usize = 16 << 10;

/// The longest direct read. It is short enough that the checksum finds the bytes in the cache.
const MAX_DIRECT_LEN: usize = 512 << 10;

/// The longest read of a peek.
const PEEK_LEN: usize = 64;

/// The state of a reader.
#[derive(Debug)]
pub(crate) struct Inbox<R, D> {
    pub(crate) link: Link<R>,
    pub(crate) collector: Collector<D>,
    /// The part of the read buffer that has been read but not yet decoded.
    input: Bytes,
    /// The part of the read buffer that the next read goes into. It is already initialised.
    spare: BytesMut,
    /// The longest read into that buffer.
    max_read_len: usize,
    /// The memory of the current message, if that is being read within a budget.
    claim: Option<Claim>,
}

impl<R: Source, D: Decoder> Inbox<R, D> {
    pub(crate) fn new(source: R, decoder: D, turn: Turn) -> Self {
        Self {
            link: Link::new(source, turn),
            collector: Collector::new(decoder),
            input: Bytes::new(),
            spare: BytesMut::new(),
            max_read_len: BUFFER_LEN,
            claim: None,
        }
    }

    pub(crate) fn poll_message(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Message>>> {
        self.end_claim();
        self.poll_next(task, Collector::next_message, Collector::finish)
    }

    pub(crate) fn poll_message_within(
        &mut self,
        task: &mut Context<'_>,
        budget: &Budget,
    ) -> Poll<Result<Option<(Message, Share)>>> {
        if self.claim.is_none() {
            self.start_claim(budget)?;
        }
        match ready!(self.poll_next(task, Collector::next_message, Collector::finish)) {
            Ok(message) => {
                let share = self.end_claim();
                Poll::Ready(Ok(message.zip(share)))
            }
            Err(error) => {
                // A recoverable error has freed what had arrived of the message. After any other
                // error that stays in the collector, so its memory stays claimed.
                if error.is_recoverable() {
                    self.end_claim();
                }
                Poll::Ready(Err(error))
            }
        }
    }

    pub(crate) fn poll_item(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Item>>> {
        self.end_claim();
        self.poll_next(task, Collector::next_item, |collector| {
            // In some formats it is the end of the input that ends the last message.
            let last_message = collector.finish()?;
            Ok(last_message.map(|_| Item::MessageEnd))
        })
    }

    pub(crate) fn poll_event(&mut self, task: &mut Context<'_>) -> Poll<Result<Option<Event>>> {
        self.end_claim();
        self.poll_next(
            task,
            |collector, input| collector.decoder_mut().next_event(input),
            |collector| collector.decoder_mut().finish(),
        )
    }

    pub(crate) fn poll_into(
        &mut self,
        task: &mut Context<'_>,
        targets: &mut Scope<Lent<'_>>,
    ) -> Poll<Result<Option<Envelope>>> {
        self.end_claim();
        loop {
            ready!(self.link.turn.yield_if_over(task));
            let envelope = self.decode(|collector, input| collector.next_into(input, targets))?;
            if envelope.is_some() {
                self.link.turn.spend(CALL_LEN);
                return Poll::Ready(Ok(envelope));
            }
            if self.link.turn.is_over() {
                continue;
            }

            let window = self.collector.lent_window(targets)?;
            let read_len = if self.wants_direct_read() && !window.is_empty() {
                let len = ready!(self.read_raw_values(task, window))?;
                self.collector.advance_lent(len);
                len
            } else {
                ready!(self.read_more(task))?
            };
            if read_len == 0 {
                let last_message = self.collector.finish()?;
                return Poll::Ready(Ok(last_message.map(|message| message.into_parts().0)));
            }
        }
    }

    /// Reads until `look` finds something. It reads little at a time, so that what follows can
    /// still be read directly.
    pub(crate) fn poll_peek<T>(
        &mut self,
        task: &mut Context<'_>,
        look: fn(&mut D, &mut Bytes) -> Result<Option<T>>,
    ) -> Poll<Result<Option<T>>> {
        self.max_read_len = PEEK_LEN;
        let outcome = self.poll_next(
            task,
            |collector, input| look(collector.decoder_mut(), input),
            |collector| collector.decoder_mut().finish().map(|_| None),
        );
        self.max_read_len = BUFFER_LEN;
        outcome
    }

    /// Writes the current variable's next values to the start of `window`, and returns how many
    /// bytes that is.
    pub(crate) fn poll_values(
        &mut self,
        task: &mut Context<'_>,
        window: &mut [u8],
    ) -> Poll<Result<usize>> {
        loop {
            if window.is_empty() || self.collector.decoder().missing_len() == 0 {
                return Poll::Ready(Ok(0));
            }
            ready!(self.link.turn.yield_if_over(task));

            let is_direct = self.input.is_empty() && self.wants_direct_read();
            let len = if is_direct {
                ready!(self.read_raw_values(task, window))?
            } else {
                self.decode(|collector, input| collector.decoder_mut().fill(input, window))?
            };
            if len > 0 {
                return Poll::Ready(Ok(len));
            }

            // A direct read that gives nothing has met the end of the source.
            if is_direct || ready!(self.read_more(task))? == 0 {
                // This fails, since values are still missing.
                self.collector.finish()?;
                return Poll::Ready(Ok(0));
            }
        }
    }

    /// How much of a budget the unfinished message holds.
    pub(crate) fn claimed_len(&self) -> u64 {
        self.claim.as_ref().map_or(0, Claim::byte_len)
    }

    /// Takes the inbox apart. `unwrap_source` removes the adapter from around the user's source.
    pub(crate) fn into_parts<S>(mut self, unwrap_source: fn(R) -> S) -> ReaderParts<S, D> {
        // Nobody will grant the decoder memory or start its next turn, so it must not wait for
        // either.
        self.end_claim();
        if let Some(throttle) = self.collector.decoder_mut().throttle() {
            throttle.work_len = u64::MAX;
        }
        ReaderParts {
            source: unwrap_source(self.link.io),
            read_ahead: self.input,
            collector: self.collector,
        }
    }

    /// Reads until `decode_next` gives a message, an item or an event. If the source ends first,
    /// `finish` decides what that means.
    fn poll_next<T>(
        &mut self,
        task: &mut Context<'_>,
        decode_next: impl Fn(&mut Collector<D>, &mut Bytes) -> Result<Option<T>>,
        finish: impl Fn(&mut Collector<D>) -> Result<Option<T>>,
    ) -> Poll<Result<Option<T>>> {
        loop {
            ready!(self.link.turn.yield_if_over(task));
            match self.decode(&decode_next) {
                Ok(None) => {}
                outcome => {
                    self.link.turn.spend(CALL_LEN);
                    return Poll::Ready(outcome);
                }
            }

            // The decoder has stopped at the end of the turn, or for memory, or for more input.
            if self.link.turn.is_over() {
                continue;
            }
            let was_waiting_for_memory = ready!(self.grant_memory(task))?;
            if was_waiting_for_memory {
                continue;
            }
            if ready!(self.read_more(task))? == 0 {
                return Poll::Ready(finish(&mut self.collector));
            }
        }
    }

    /// Runs `work` on the buffered input. A few bytes can decompress to gigabytes, so the decoder's
    /// throttle, which can pause it, is told how much is left of the turn.
    fn decode<T>(&mut self, work: impl FnOnce(&mut Collector<D>, &mut Bytes) -> T) -> T {
        if let Some(throttle) = self.collector.decoder_mut().throttle() {
            throttle.work_len = self.link.turn.left_len;
        }
        let outcome = work(&mut self.collector, &mut self.input);
        if let Some(throttle) = self.collector.decoder_mut().throttle() {
            self.link.turn.left_len = throttle.work_len;
        }
        outcome
    }

    /// Makes the decoder pause whenever the next message needs memory, until `budget` grants it.
    fn start_claim(&mut self, budget: &Budget) -> Result<()> {
        let Some(throttle) = self.collector.decoder_mut().throttle() else {
            return Err(Error::unsupported("a budget for this format"));
        };
        throttle.start_metering();
        self.claim = Some(Claim::new(budget));
        Ok(())
    }

    /// Gets the memory that the decoder is waiting for, and returns whether it was waiting.
    fn grant_memory(&mut self, task: &Context<'_>) -> Poll<Result<bool>> {
        let Some(claim) = &mut self.claim else {
            return Poll::Ready(Ok(false));
        };
        let throttle = match self.collector.decoder_mut().throttle() {
            Some(throttle) if throttle.wants_memory() => throttle,
            _ => return Poll::Ready(Ok(false)),
        };

        let growth = if throttle.is_final() {
            Growth::Final
        } else {
            Growth::MoreToCome
        };
        if let Err(error) = ready!(claim.poll_grow(task, throttle.needed_len(), growth)) {
            return Poll::Ready(Err(self.collector.refuse(error)));
        }
        throttle.grant();
        Poll::Ready(Ok(true))
    }

    /// Stops reading within a budget, if it was, and returns the memory that the message had.
    fn end_claim(&mut self) -> Option<Share> {
        let claim = self.claim.take()?;
        self.collector.decoder_mut().throttle()?.stop_metering();
        Some(claim.into_share())
    }

    /// Whether so many raw values come next that they should bypass the buffer.
    fn wants_direct_read(&self) -> bool {
        self.collector.decoder().raw_len() >= MIN_READ_LEN as u64
    }

    /// Reads once, directly into a tensor or else into the buffer. Returns how many bytes that
    /// gave, which is 0 only at the end of the source.
    fn read_more(&mut self, task: &mut Context<'_>) -> Poll<Result<usize>> {
        debug_assert!(self.input.is_empty(), "the earlier input comes first");
        if self.wants_direct_read() {
            // The window is empty if the caller reads by events, since there is no tensor then.
            let window = self.collector.window()?;
            if !window.is_empty() {
                let max_len = window.len().min(MAX_DIRECT_LEN);
                let len = ready!(self.link.read(task, &mut window[..max_len]))?;
                self.collector.advance(len)?;
                return Poll::Ready(Ok(len));
            }
        }

        if self.spare.len() < MIN_READ_LEN {
            self.renew_buffer()?;
        }
        let max_len = self.spare.len().min(self.max_read_len);
        let len = ready!(self.link.read(task, &mut self.spare[..max_len]))?;
        self.input = self.spare.split_to(len).freeze();
        Poll::Ready(Ok(len))
    }

    /// Reads once, directly into memory of the caller's, and shows the decoder what arrived.
    fn read_raw_values(
        &mut self,
        task: &mut Context<'_>,
        window: &mut [u8],
    ) -> Poll<Result<usize>> {
        let decoder = self.collector.decoder_mut();
        let room_len = window.len().min(MAX_DIRECT_LEN);
        let max_len = decoder.raw_len().min(room_len as u64) as usize;
        let len = ready!(self.link.read(task, &mut window[..max_len]))?;
        decoder.accept_raw(&window[..len])?;
        Poll::Ready(Ok(len))
    }

    /// Makes a whole buffer spare. The old memory is used again, unless a decoded tensor is still a
    /// slice of it.
    fn renew_buffer(&mut self) -> Result<()> {
        // The input is empty, but even an empty slice can keep the memory from being reclaimed.
        self.input = Bytes::new();
        self.spare.clear();
        if !self.spare.try_reclaim(BUFFER_LEN) {
            check_headroom(BUFFER_LEN as u64)?;
        }
        self.spare.resize(BUFFER_LEN, 0);
        Ok(())
    }
}
