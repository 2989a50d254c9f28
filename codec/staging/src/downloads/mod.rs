//! Brings values to the host in order, as a series of pieces. Several slots are in flight at once,
//! so the device fills the next ones while the caller works on the current one.

mod batch;

use std::collections::VecDeque;
use std::task::Poll;

use varwire_core::{Buffer, Result, Storage};

use crate::device::POLL;
use crate::treatment::Treatment;
use crate::values::Repr;
use crate::workbench::{MAX_PIECE_COUNT, Made, PIECE_ALIGNMENT, Task};
use crate::{Device, Slot, Span, Staging, Values};
use batch::Batch;

/// Values on their way to the host. They pass through the three queues in turn.
#[derive(Debug)]
pub(crate) struct Downloads<D: Device> {
    staging: Staging<D>,
    /// Values whose copy has not started. None of them is empty.
    waiting: VecDeque<Waiting<D>>,
    /// Copies that have started, oldest first.
    started: VecDeque<Batch<D>>,
    /// Pieces that are on the host, and that the caller has not taken yet.
    arrived: VecDeque<Piece>,
}

#[derive(Debug)]
struct Waiting<D: Device> {
    values: Repr<D>,
    treatment: Treatment,
    /// How many bytes at their start have been taken into batches.
    taken_len: u64,
}

/// All or part of one variable, on the host.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) bytes: Buffer,
    pub(crate) made: Made,
}

impl<D: Device> Downloads<D> {
    /// Downloads whose pieces are the values as they are. Otherwise as [`treated`](Self::treated).
    pub(crate) fn new<'a>(
        staging: &Staging<D>,
        sources: impl Iterator<Item = &'a Values<D>>,
    ) -> Result<Self> {
        Self::treated(staging, sources.map(|values| (values, Treatment::COPY)))
    }

    /// Copies nothing yet. Fails if any values are on a device that `staging` does not have.
    pub(crate) fn treated<'a>(
        staging: &Staging<D>,
        sources: impl Iterator<Item = (&'a Values<D>, Treatment)>,
    ) -> Result<Self> {
        let mut waiting = VecDeque::new();
        for (values, treatment) in sources {
            if values.byte_len() > 0 {
                staging.check_place(values.place())?;
                waiting.push_back(Waiting {
                    values: values.0.clone(),
                    treatment,
                    taken_len: 0,
                });
            }
        }
        Ok(Self {
            staging: staging.clone(),
            waiting,
            started: VecDeque::new(),
            arrived: VecDeque::new(),
        })
    }

    /// The next piece, or `None` after the last.
    ///
    /// Unless `block` is true, the result is pending where this would wait for the work that writes
    /// the values, for a slot or for a copy. Running out of slots is the only error after which it
    /// can be called again.
    pub(crate) fn next_piece(&mut self, block: bool) -> Result<Poll<Option<Piece>>> {
        loop {
            self.start_more(block && self.arrived.is_empty())?;
            for batch in &mut self.started {
                batch.go_on()?;
            }
            if let Some(piece) = self.arrived.pop_front() {
                return Ok(Poll::Ready(Some(piece)));
            }

            if let Some(batch) = self.started.front_mut()
                && !batch.has_arrived(block)?
            {
                return Ok(Poll::Pending);
            }
            match self.started.pop_front() {
                Some(batch) => batch.unpack(&mut self.arrived),
                None if self.waiting.is_empty() => return Ok(Poll::Ready(None)),
                None => return Ok(Poll::Pending),
            }
        }
    }

    /// Starts as many batches as there are ready values and free slots for.
    fn start_more(&mut self, block: bool) -> Result<()> {
        // A transfer takes at most half of the pool, so that one that is paused starves no other.
        let max_batch_count = self.staging.pool().slot_count().div_ceil(2);
        while self.started.len() < max_batch_count
            && let Some(next) = self.waiting.front()
        {
            let batch = match &next.values {
                Repr::Host(buffer) => {
                    let batch = Batch::Host(buffer.clone());
                    self.waiting.pop_front();
                    batch
                }
                &Repr::Device { ordinal, ref span } => {
                    // Waiting is idle time only if nothing else is on its way.
                    let may_wait = block && self.started.is_empty();
                    if !span.is_ready(may_wait)? {
                        break;
                    }
                    let Some(slot) = self.take_slot(may_wait)? else {
                        break;
                    };
                    let pieces = self.take_pieces(ordinal)?;
                    Batch::start(&self.staging, ordinal, pieces, slot)?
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

    /// Takes the next waiting values, for as long as they fit in one slot, are ready and are on the
    /// device `ordinal`.
    fn take_pieces(&mut self, ordinal: u32) -> Result<Vec<(Span<D>, Task)>> {
        let mut room_len = self.staging.pool().slot_len() as u64;
        let mut pieces = Vec::new();
        while room_len > 0
            && pieces.len() < MAX_PIECE_COUNT
            && let Some(next) = self.waiting.front_mut()
            && let Repr::Device {
                ordinal: holder,
                span,
            } = &next.values
            && *holder == ordinal
            && span.is_ready(POLL)?
        {
            let offset = next.taken_len;
            let Some(len) = next
                .treatment
                .piece_len(offset, span.len - offset, room_len)
            else {
                break;
            };
            pieces.push((span.slice(offset, len), next.treatment.task));
            room_len = room_len.saturating_sub(len.next_multiple_of(PIECE_ALIGNMENT as u64));

            // What does not fit stays at the front of the queue, for the next slot.
            next.taken_len += len;
            if next.taken_len == span.len {
                self.waiting.pop_front();
            }
        }
        debug_assert!(!pieces.is_empty(), "the first values are on this device");
        Ok(pieces)
    }
}
