//! Brings values to the host in order, as a series of pieces. Several slots are in flight at once,
//! so the device fills the next ones while the caller works on the current one.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Poll;

use varwire_core::{Buffer, Result, Storage};

use crate::device::POLL;
use crate::values::Repr;
use crate::{Device, Pinned, Slot, Staging, Values};

/// Variables that share a slot each start on a cache line of their own.
const PIECE_ALIGNMENT: usize = 64;

/// Values on their way to the host. They pass through the three queues in turn.
#[derive(Debug)]
pub(crate) struct Downloads<D: Device> {
    staging: Staging<D>,
    /// Values whose copy has not started. None of them is empty.
    waiting: VecDeque<Repr<D>>,
    /// Copies that have started, oldest first.
    started: VecDeque<Batch<D>>,
    /// Pieces that are on the host, and that the caller has not taken yet.
    arrived: VecDeque<Buffer>,
}

/// Pieces that arrive together.
#[derive(Debug)]
enum Batch<D: Device> {
    /// Values that were on the host already, and only wait for their turn.
    Host(Buffer),
    /// A slot that a device is filling. Each piece is all or part of one variable.
    Slot {
        slot: Slot<D>,
        pieces: Vec<Range<usize>>,
    },
}

impl<D: Device> Downloads<D> {
    /// Copies nothing yet. Fails if any values are on a device that `staging` does not have.
    pub(crate) fn new<'a>(
        staging: &Staging<D>,
        sources: impl Iterator<Item = &'a Values<D>>,
    ) -> Result<Self> {
        let mut waiting = VecDeque::new();
        for values in sources {
            if values.byte_len() > 0 {
                staging.check_place(values.place())?;
                waiting.push_back(values.0.clone());
            }
        }
        Ok(Self {
            staging: staging.clone(),
            waiting,
            started: VecDeque::new(),
            arrived: VecDeque::new(),
        })
    }

    /// The next piece, or `None` after the last. No piece holds bytes of two variables.
    ///
    /// Unless `block` is true, the result is pending where this would wait for the work that writes
    /// the values, for a slot or for a copy.
    /// Running out of slots is the only error after which it can be called again.
    pub(crate) fn next_piece(&mut self, block: bool) -> Result<Poll<Option<Buffer>>> {
        loop {
            self.start_more(block && self.arrived.is_empty())?;
            if let Some(piece) = self.arrived.pop_front() {
                return Ok(Poll::Ready(Some(piece)));
            }

            if let Some(Batch::Slot { slot, .. }) = self.started.front_mut()
                && !slot.pinned().is_idle(block)?
            {
                return Ok(Poll::Pending);
            }
            match self.started.pop_front() {
                Some(batch) => self.unpack(batch),
                None if self.waiting.is_empty() => return Ok(Poll::Ready(None)),
                None => return Ok(Poll::Pending),
            }
        }
    }

    /// Moves the pieces of a finished batch to `arrived`. They share its slot, without a copy.
    fn unpack(&mut self, batch: Batch<D>) {
        match batch {
            Batch::Host(buffer) => self.arrived.push_back(buffer),
            Batch::Slot { slot, pieces } => {
                let bytes = slot.into_bytes();
                for range in pieces {
                    self.arrived.push_back(Buffer::from(bytes.slice(range)));
                }
            }
        }
    }

    /// Starts as many batches as there are ready values and free slots for.
    fn start_more(&mut self, block: bool) -> Result<()> {
        // A transfer takes at most half of the pool, so that one that is paused starves no other.
        let max_batch_count = self.staging.pool().slot_count().div_ceil(2);
        while self.started.len() < max_batch_count {
            let batch = match self.waiting.front() {
                None => break,
                Some(Repr::Host(buffer)) => {
                    let batch = Batch::Host(buffer.clone());
                    self.waiting.pop_front();
                    batch
                }
                Some(Repr::Device { ordinal, span }) => {
                    // Waiting is idle time only if nothing else is on its way.
                    let may_wait = block && self.started.is_empty();
                    if !span.is_ready(may_wait)? {
                        break;
                    }
                    let Some(slot) = self.take_slot(may_wait)? else {
                        break;
                    };
                    self.start_batch(*ordinal, slot)?
                }
            };
            self.started.push_back(batch);
        }
        Ok(())
    }

    /// A free slot. This waits for one only if `block` is true.
    fn take_slot(&self, block: bool) -> Result<Option<Slot<D>>> {
        let slot = self.staging.pool().try_take()?;
        if slot.is_none() && block {
            return Ok(Some(self.staging.wait_for_slot()?));
        }
        Ok(slot)
    }

    /// Starts to fill `slot` with the next waiting values, for as long as they fit, are ready and
    /// are on the device `ordinal`.
    fn start_batch(&mut self, ordinal: u32, mut slot: Slot<D>) -> Result<Batch<D>> {
        let slot_len = self.staging.pool().slot_len();
        let mut copies = Vec::new();
        let mut pieces = Vec::new();
        let mut offset = 0;
        while offset < slot_len
            && let Some(Repr::Device {
                ordinal: holder,
                span,
            }) = self.waiting.front_mut()
            && *holder == ordinal
            && span.is_ready(POLL)?
        {
            let len = span.len.min((slot_len - offset) as u64);
            let end = offset + len as usize;
            copies.push((offset, span.slice(0, len)));
            pieces.push(offset..end);

            // What does not fit stays at the front of the queue, for the next slot.
            *span = span.slice(len, span.len - len);
            if span.len == 0 {
                self.waiting.pop_front();
            }
            offset = end.next_multiple_of(PIECE_ALIGNMENT);
        }
        debug_assert!(!copies.is_empty(), "the first values are on this device");

        let device = self.staging.device(ordinal)?;
        device.download(&copies, slot.pinned())?;
        Ok(Batch::Slot { slot, pieces })
    }
}
