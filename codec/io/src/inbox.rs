//! The part of a reader that does no I/O: where the next read goes, and what it yields.

use std::io;
use std::task::{Poll, ready};

use bytes::{Bytes, BytesMut};
use varwire_core::{Collector, Decoder, Event, Item, Message, Result};

use crate::uninterrupted;

/// The size of one buffered read.
pub(crate) const BUFFER_LEN: usize = 128 << 10;

/// A fresh buffer is taken once less than this is left of the last.
const MIN_READ_LEN: usize = 16 << 10;

/// A read straight into a tensor is this long at most, so that a checksum finds it in the cache.
const MAX_DIRECT_LEN: usize = 512 << 10;

/// One read from the source. Whenever it is pending or fails, all progress is in the inbox.
pub(crate) trait Source: FnMut(&mut [u8]) -> Poll<io::Result<usize>> {}

impl<F: FnMut(&mut [u8]) -> Poll<io::Result<usize>>> Source for F {}

#[derive(Debug)]
pub(crate) struct Inbox<D> {
    pub(crate) collector: Collector<D>,
    /// Read but not yet decoded.
    input: Bytes,
    /// Initialised memory for the next reads.
    spare: BytesMut,
}

impl<D: Decoder> Inbox<D> {
    pub(crate) fn new(decoder: D) -> Self {
        Self { collector: Collector::new(decoder), input: Bytes::new(), spare: BytesMut::new() }
    }

    pub(crate) fn message(&mut self, source: impl Source) -> Poll<Result<Option<Message>>> {
        self.next(source, Collector::next_message, Collector::finish)
    }

    pub(crate) fn item(&mut self, source: impl Source) -> Poll<Result<Option<Item>>> {
        self.next(source, Collector::next_item, |all| Ok(all.finish()?.map(|_| Item::MessageEnd)))
    }

    pub(crate) fn event(&mut self, source: impl Source) -> Poll<Result<Option<Event>>> {
        self.next(
            source,
            |all, input| all.decoder_mut().next_event(input),
            |all| all.decoder_mut().finish(),
        )
    }

    pub(crate) fn values(
        &mut self,
        mut source: impl Source,
        window: &mut [u8],
    ) -> Poll<Result<usize>> {
        loop {
            let direct = self.input.is_empty() && self.wants_direct_read();
            let decoder = self.collector.decoder_mut();
            if window.is_empty() || decoder.missing_len() == 0 {
                return Poll::Ready(Ok(0));
            }
            let len = if direct {
                let len = decoder.raw_len().min(window.len().min(MAX_DIRECT_LEN) as u64) as usize;
                let len = ready!(uninterrupted(|| source(&mut window[..len])))?;
                decoder.accept_raw(&window[..len])?;
                len
            } else {
                decoder.fill(&mut self.input, window)?
            };
            if len > 0 {
                return Poll::Ready(Ok(len));
            }
            if direct || !ready!(self.refill(&mut source))? {
                return Poll::Ready(self.collector.finish().map(|_| 0));
            }
        }
    }

    fn next<T>(
        &mut self,
        mut source: impl Source,
        next: impl Fn(&mut Collector<D>, &mut Bytes) -> Result<Option<T>>,
        finish: impl Fn(&mut Collector<D>) -> Result<Option<T>>,
    ) -> Poll<Result<Option<T>>> {
        loop {
            if let Some(found) = next(&mut self.collector, &mut self.input)? {
                return Poll::Ready(Ok(Some(found)));
            }
            if !ready!(self.refill(&mut source))? {
                return Poll::Ready(finish(&mut self.collector));
            }
        }
    }

    /// Whether so many raw values come next that they should bypass the buffer.
    fn wants_direct_read(&self) -> bool {
        self.collector.decoder().raw_len() >= MIN_READ_LEN as u64
    }

    /// Reads once, into the collector's window if that is large and into the buffer if not. Returns
    /// whether that gave any bytes. The input must be empty.
    fn refill(&mut self, source: &mut impl Source) -> Poll<Result<bool>> {
        if self.wants_direct_read() {
            let window = self.collector.window()?;
            if !window.is_empty() {
                let len = window.len().min(MAX_DIRECT_LEN);
                let len = ready!(uninterrupted(|| source(&mut window[..len])))?;
                return Poll::Ready(self.collector.advance(len).map(|()| len > 0));
            }
        }
        if self.spare.len() < MIN_READ_LEN {
            // Letting go of the last slice allows the memory to be used again.
            self.input = Bytes::new();
            self.spare.clear();
            self.spare.resize(BUFFER_LEN, 0);
        }
        let len = ready!(uninterrupted(|| source(&mut self.spare)))?;
        self.input = self.spare.split_to(len).freeze();
        Poll::Ready(Ok(len > 0))
    }
}
