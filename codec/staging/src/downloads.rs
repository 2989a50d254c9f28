//! Brings values to the host in order, with several slots in flight.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Poll;

use varwire_core::{Buffer, Result, Storage};

use crate::values::Repr;
use crate::{Device, Pinned, Slot, Staging, Values};

#[derive(Debug)]
pub(crate) struct Downloads<D: Device> {
    staging: Staging<D>,
    /// Not yet started. None is empty.
    waiting: VecDeque<Repr<D>>,
    started: VecDeque<Batch<D>>,
    arrived: VecDeque<Buffer>,
}

#[derive(Debug)]
enum Batch<D: Device> {
    Host(Buffer),
    /// Each range is all or part of one variable.
    Slot(Slot<D>, Vec<Range<usize>>),
}

impl<D: Device> Downloads<D> {
    pub(crate) fn new<'a>(
        staging: &Staging<D>,
        all: impl Iterator<Item = &'a Values<D>>,
    ) -> Result<Self> {
        let waiting = all
            .filter(|values| values.byte_len() > 0)
            .map(|values| staging.check(values.place()).map(|()| values.0.clone()));
        Ok(Self {
            staging: staging.clone(),
            waiting: waiting.collect::<Result<_>>()?,
            started: VecDeque::new(),
            arrived: VecDeque::new(),
        })
    }

    /// The next piece. Only running out of slots is an error that can be retried.
    pub(crate) fn next(&mut self, block: bool) -> Result<Poll<Option<Buffer>>> {
        loop {
            self.start_more(block && self.arrived.is_empty())?;
            if let Some(piece) = self.arrived.pop_front() {
                return Ok(Poll::Ready(Some(piece)));
            }
            if let Some(Batch::Slot(slot, _)) = self.started.front_mut()
                && !slot.pinned().is_idle(block)?
            {
                return Ok(Poll::Pending);
            }
            match self.started.pop_front() {
                Some(Batch::Host(buffer)) => self.arrived.push_back(buffer),
                Some(Batch::Slot(slot, ranges)) => {
                    let bytes = slot.into_bytes();
                    self.arrived.extend(
                        ranges
                            .into_iter()
                            .map(|range| Buffer::from(bytes.slice(range))),
                    );
                }
                None if self.waiting.is_empty() => return Ok(Poll::Ready(None)),
                None => return Ok(Poll::Pending),
            }
        }
    }

    /// Takes at most half of the pool, so that a transfer that is paused starves no other.
    fn start_more(&mut self, block: bool) -> Result<()> {
        while self.started.len() < self.staging.pool().slot_count().div_ceil(2) {
            let batch = match self.waiting.front() {
                None => break,
                Some(Repr::Host(buffer)) => {
                    let batch = Batch::Host(buffer.clone());
                    self.waiting.pop_front();
                    batch
                }
                Some(&Repr::Device(ordinal, _)) => match self.staging.pool().try_take()? {
                    Some(slot) => self.start(ordinal, slot)?,
                    None if block && self.started.is_empty() => {
                        self.start(ordinal, self.staging.pool().take(self.staging.timeout)?)?
                    }
                    None => break,
                },
            };
            self.started.push_back(batch);
        }
        Ok(())
    }

    /// Fills a slot with as much as comes next from one device.
    fn start(&mut self, ordinal: u32, mut slot: Slot<D>) -> Result<Batch<D>> {
        let (slot_len, mut parts, mut at) = (self.staging.pool().slot_len(), Vec::new(), 0);
        while at < slot_len
            && let Some(Repr::Device(next, span)) = self.waiting.front_mut()
            && *next == ordinal
        {
            let len = span.len.min((slot_len - at) as u64);
            parts.push((at, span.slice(0, len)));
            *span = span.slice(len, span.len - len);
            if span.len == 0 {
                self.waiting.pop_front();
            }
            at = (at + len as usize).next_multiple_of(64);
        }
        self.staging
            .device(ordinal)?
            .download(&parts, slot.pinned())?;
        Ok(Batch::Slot(
            slot,
            parts
                .iter()
                .map(|(at, span)| *at..at + span.len as usize)
                .collect(),
        ))
    }
}
