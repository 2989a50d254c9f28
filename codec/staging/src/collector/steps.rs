//! The collector's state machine. It decodes until it would have to wait, and leaves the waiting to
//! its caller, which may block or be a task.

use varwire_core::{Description, Error, ErrorKind, Event, Item, Message, Name, Result, Variable};
use varwire_frame::{self as frame, DeferredChecksum};

use super::{Collector, Delivery, Incoming, Source, Unchecked};
use crate::device::{BLOCK, POLL};
use crate::values::Repr;
use crate::{Device, Span, Values};

/// The host checksums fewer bytes than this in the time that it takes to start a kernel.
const MIN_DEFERRED_LEN: u64 = 64 << 10;

/// Why [`Collector::advance`] has stopped.
pub(crate) enum Progress<D: Device> {
    Item(Item<Values<D>>),
    OutOfInput,
    Blocked(Obstacle),
}

/// What a collector has to wait for.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle {
    /// The work that is still writing lent memory.
    Producer,
    /// A free slot.
    Slot,
    /// The copies of the items that it has decoded, and any checks on the device.
    Uploads,
}

impl<D: Device> Collector<D> {
    /// Returns the message once `item` completes it.
    pub(crate) fn add_to_message(
        &mut self,
        item: Item<Values<D>>,
    ) -> Result<Option<Message<Values<D>>>> {
        match item {
            Item::MessageStart(envelope) => self.message = Some(envelope.into()),
            Item::Variable(name, variable) => {
                let message = self.message.as_mut().ok_or_else(missed_an_event)?;
                message.push(name, variable)?;
            }
            // The only other item that is ever queued is the end of the message.
            _ => return Ok(Some(self.message.take().ok_or_else(missed_an_event)?)),
        }
        Ok(None)
    }

    /// Decodes as far as it can without waiting for the pool or the device.
    pub(crate) fn advance<S: Source>(
        &mut self,
        source: &mut S,
        delivery: Delivery,
    ) -> Result<Progress<D>> {
        while self.ready_count == 0 {
            if let Some(obstacle) = self.guarded(Self::prepare_step)? {
                return Ok(Progress::Blocked(obstacle));
            }
            let has_progressed = self.guarded(|collector| collector.step(source))?;
            let may_have_more_at_hand = has_progressed && !S::CAN_BLOCK;
            let is_item_due = delivery == Delivery::Prompt && !self.items.is_empty();

            if is_item_due && !may_have_more_at_hand {
                return Ok(Progress::Blocked(Obstacle::Uploads));
            }
            if !has_progressed {
                // Give the slot back, so that a peer that pauses does not hold one.
                self.guarded(|collector| collector.uploads.flush())?;
                return Ok(Progress::OutOfInput);
            }
        }
        self.ready_count -= 1;
        let item = self.items.pop_front().ok_or_else(missed_an_event)?;
        Ok(Progress::Item(item))
    }

    /// Blocks until `obstacle` is out of the way.
    pub(crate) fn wait_for(&mut self, obstacle: Obstacle) -> Result<()> {
        self.guarded(|collector| match obstacle {
            Obstacle::Producer => collector.wait_for_producer(),
            Obstacle::Slot => collector.uploads.take_slot().map(drop),
            Obstacle::Uploads => collector.wait_for_uploads(),
        })
    }

    /// Takes a slot if the next step needs one. Returns what that step would have to wait for.
    fn prepare_step(&mut self) -> Result<Option<Obstacle>> {
        if matches!(self.items.back(), Some(Item::MessageEnd)) {
            return Ok(Some(Obstacle::Uploads));
        }
        if let Some(incoming) = &self.incoming
            && incoming.filled_len < incoming.span.len
        {
            if !incoming.span.is_ready(POLL)? {
                return Ok(Some(Obstacle::Producer));
            }
            if !self.uploads.try_take_slot()? {
                return Ok(Some(Obstacle::Slot));
            }
        }
        Ok(None)
    }

    /// Takes some values or one event from `source`. Returns false if its input has run out.
    fn step(&mut self, source: &mut impl Source) -> Result<bool> {
        if let Some(incoming) = &mut self.incoming
            && incoming.filled_len < incoming.span.len
        {
            let offset = incoming.filled_len;
            let window = self.uploads.window(incoming.span.len - offset)?;
            let len = source.fill(window)?;
            self.uploads.advance(len, &incoming.span, offset)?;
            incoming.filled_len += len as u64;
            return Ok(len > 0);
        }

        let Some(event) = source.next_event()? else {
            return Ok(false);
        };
        self.handle_event(event, source.frame_decoder())?;
        Ok(true)
    }

    pub(super) fn handle_event(
        &mut self,
        event: Event,
        decoder: Option<&mut frame::Decoder>,
    ) -> Result<()> {
        match (event, self.incoming.take()) {
            (Event::MessageStart(envelope), None) => {
                self.items.push_back(Item::MessageStart(envelope));
                Ok(())
            }
            (Event::VariableStart(name, description), None) => {
                if let Some(decoder) = decoder
                    && description.byte_len() >= MIN_DEFERRED_LEN
                    && self.uploads.device.has_kernels()
                {
                    decoder.defer_checksum();
                }
                self.start_variable(name, description)
            }
            (Event::VariableEnd, Some(incoming)) => {
                let checksum = decoder.and_then(|decoder| decoder.deferred_checksum());
                self.end_variable(incoming, checksum)
            }
            (Event::MessageEnd, None) => {
                self.items.push_back(Item::MessageEnd);
                Ok(())
            }
            _ => Err(missed_an_event()),
        }
    }

    fn start_variable(&mut self, name: Name, description: Description) -> Result<()> {
        let span = self
            .memory_for(&name, description.byte_len())
            .map_err(|error| error.in_variable(&name))?;
        self.incoming = Some(Incoming {
            name,
            description,
            span,
            filled_len: 0,
        });
        Ok(())
    }

    fn end_variable(
        &mut self,
        incoming: Incoming<D>,
        checksum: Option<DeferredChecksum>,
    ) -> Result<()> {
        match checksum {
            Some(checksum) => self.unchecked.push(Unchecked {
                name: incoming.name.clone(),
                span: incoming.span.clone(),
                checksum,
            }),
            None => self.work.left_to_host += incoming.span.len,
        }
        let values = Values(Repr::Device {
            ordinal: self.uploads.device.ordinal(),
            span: incoming.span,
        });
        let variable = Variable::new(incoming.description, values)?;
        self.items
            .push_back(Item::Variable(incoming.name, variable));
        Ok(())
    }

    /// The memory that was lent for the variable `name`, or else `len` new bytes.
    fn memory_for(&mut self, name: &str, len: u64) -> Result<Span<D>> {
        let Some(span) = self.lent.remove(name) else {
            return self.uploads.staging.allocate(&self.uploads.device, len);
        };
        if span.len != len {
            let mismatch = ErrorKind::LengthMismatch {
                expected: len,
                found: span.len,
            };
            return Err(mismatch.into());
        }
        Ok(span)
    }

    /// Gives the slot back, and waits for the work that last wrote the incoming variable's memory.
    fn wait_for_producer(&mut self) -> Result<()> {
        self.uploads.flush()?;
        if let Some(incoming) = &self.incoming {
            incoming.span.is_ready(BLOCK)?;
        }
        Ok(())
    }

    /// Waits until every item is on the device and verified, and so can be yielded.
    fn wait_for_uploads(&mut self) -> Result<()> {
        self.uploads.flush()?;
        self.uploads.wait()?;
        if !self.unchecked.is_empty() {
            self.check_on_device()?;
        }
        self.ready_count = self.items.len();
        Ok(())
    }

    /// A device reads its own memory many times faster than the bus fills it, so this takes too
    /// little time to be worth overlapping with the uploads.
    fn check_on_device(&mut self) -> Result<()> {
        // Whoever has a workbench holds a slot, which bounds the number of workbenches.
        let staging = &self.uploads.staging;
        let slot = staging.wait_for_slot()?;
        let mut lease = staging
            .workbenches
            .lease(&self.uploads.device, staging.pool().slot_len())?;
        let spans: Vec<_> = self
            .unchecked
            .iter()
            .map(|unchecked| unchecked.span.clone())
            .collect();
        let crcs = lease.workbench().checksums(&spans)?;
        drop(lease);
        drop(slot);

        for (
            Unchecked {
                name,
                span,
                checksum,
            },
            crc,
        ) in self.unchecked.drain(..).zip(crcs)
        {
            checksum
                .check(crc)
                .map_err(|error| error.in_variable(&name))?;
            self.work.checksummed_on_device += span.len;
        }
        Ok(())
    }

    /// Runs `work` unless the collector has failed, and cleans up after an error in it.
    pub(super) fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.has_failed {
            return Err(Error::already_failed());
        }
        let result = work(self);
        if let Err(error) = &result {
            self.clean_up_after(error);
        }
        result
    }

    fn clean_up_after(&mut self, error: &Error) {
        let has_lost_nothing = matches!(
            error.kind(),
            ErrorKind::Io(_) | ErrorKind::PoolExhausted { .. }
        );
        if error.is_recoverable() {
            // The decoder passes over the rest of this message, so drop what there is of it.
            self.uploads.abandon();
            self.incoming = None;
            self.items.clear();
            self.unchecked.clear();
            self.message = None;
        } else if !has_lost_nothing {
            self.has_failed = true;
            self.uploads.abandon();
        }
    }
}

impl<D: Device> Drop for Collector<D> {
    fn drop(&mut self) {
        self.uploads.abandon();
    }
}

fn missed_an_event() -> Error {
    ErrorKind::Misuse("the collector was not given every event of its message").into()
}
