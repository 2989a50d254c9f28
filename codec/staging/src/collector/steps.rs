//! The collector's state machine. It decodes until it would have to wait, and leaves the waiting to
//! its caller, which may block or be a task.

use varwire_core::{Description, Error, ErrorKind, Event, Item, Message, Name, Result, Variable};
use varwire_frame::{self as frame, DeferredChecksum};

use super::{Collector, Delivery, Incoming, Source, Unchecked, Wait, Waited};
use crate::device::POLL;
use crate::values::Repr;
use crate::{Device, Span, Values};

/// Why [`Collector::advance`] has stopped.
pub(crate) enum Progress<D: Device> {
    Item(Item<Values<D>>),
    OutOfInput,
    Blocked(Wait<D>),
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
            if let Some(wait) = self.guarded(|collector| collector.prepare_step(delivery))? {
                return Ok(Progress::Blocked(wait));
            }
            let has_progressed = self.guarded(|collector| collector.step(source))?;
            let may_have_more_at_hand = has_progressed && !S::CAN_BLOCK;

            if self.is_item_due(delivery) && !may_have_more_at_hand {
                return Ok(Progress::Blocked(self.guarded(Self::wait_for_uploads)?));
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

    /// Blocks until `wait` is over.
    pub(super) fn wait_here(&mut self, wait: Wait<D>) -> Result<()> {
        match wait {
            // This thread goes on at once, so it can keep the slot that it gets.
            Wait::Slot(_) => self.guarded(|collector| collector.uploads.take_slot().map(drop)),
            _ => self.resume(wait.run()),
        }
    }

    /// Takes in the outcome of the wait that [`advance`](Self::advance) has asked for.
    pub(crate) fn resume(&mut self, outcome: Result<Waited>) -> Result<()> {
        self.guarded(|collector| match outcome? {
            Waited::Retry => Ok(()),
            Waited::Uploaded(crcs) => collector.release_items(crcs),
        })
    }

    fn is_item_due(&self, delivery: Delivery) -> bool {
        match self.items.back() {
            Some(Item::MessageEnd) => true,
            Some(_) => delivery == Delivery::Prompt,
            None => false,
        }
    }

    /// Takes a slot if the next step needs one. Returns what that step would have to wait for.
    fn prepare_step(&mut self, delivery: Delivery) -> Result<Option<Wait<D>>> {
        if self.is_item_due(Delivery::AtMessageEnd) {
            return self.wait_for_uploads().map(Some);
        }
        let wait = match &self.incoming {
            Some(incoming) if !incoming.is_complete() => {
                if !incoming.span.is_ready(POLL)? {
                    Wait::Producer(incoming.span.clone())
                } else if !self.uploads.try_take_slot()? {
                    Wait::Slot(self.uploads.staging.clone())
                } else {
                    return Ok(None);
                }
            }
            _ => return Ok(None),
        };

        // Earlier items do not wait with this one, and neither does a slot.
        if self.is_item_due(delivery) {
            return self.wait_for_uploads().map(Some);
        }
        self.uploads.flush()?;
        Ok(Some(wait))
    }

    /// Takes some values or one event from `source`. Returns false if its input has run out.
    fn step(&mut self, source: &mut impl Source) -> Result<bool> {
        if let Some(incoming) = &mut self.incoming
            && !incoming.is_complete()
        {
            return incoming.step(source, &mut self.uploads);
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
                self.start_variable(name, description, decoder)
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

    fn start_variable(
        &mut self,
        name: Name,
        description: Description,
        decoder: Option<&mut frame::Decoder>,
    ) -> Result<()> {
        let span = self
            .memory_for(&name, description.byte_len())
            .map_err(|error| error.in_variable(&name))?;
        let incoming = self.incoming.insert(Incoming::new(name, description, span));
        if let Some(decoder) = decoder {
            incoming.relieve(decoder, &self.uploads.device);
        }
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
            None => self.work.left_to_host += incoming.span.len - incoming.chunked_len,
        }
        self.work.decompressed_on_device += incoming.chunked_len;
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
        span.check_len(len)?;
        Ok(span)
    }

    /// Starts the last copies of the items so far, and returns the wait for all of them.
    fn wait_for_uploads(&mut self) -> Result<Wait<D>> {
        self.uploads.flush()?;
        let spans = self
            .unchecked
            .iter()
            .map(|unchecked| unchecked.span.clone());
        Ok(Wait::Uploads {
            staging: self.uploads.staging.clone(),
            device: self.uploads.device.clone(),
            underway: self.uploads.underway.clone(),
            unchecked: spans.collect(),
        })
    }

    /// Lets the items be yielded, now that they are on the device, if their checksums hold.
    fn release_items(&mut self, crcs: Vec<u32>) -> Result<()> {
        assert_eq!(
            crcs.len(),
            self.unchecked.len(),
            "no variable goes unchecked"
        );
        // The uploads have finished, so this only looks at what the device has found in them.
        self.uploads.wait()?;
        for (unchecked, crc) in self.unchecked.drain(..).zip(crcs) {
            let outcome = unchecked.checksum.check(crc);
            outcome.map_err(|error| error.in_variable(&unchecked.name))?;
            self.work.checksummed_on_device += unchecked.span.len;
        }
        self.ready_count = self.items.len();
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
