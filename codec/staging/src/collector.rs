//! Decodes to a device.

use std::collections::{HashMap, VecDeque};
use std::io::Read;

use varwire_core::{
    Bytes, Decoder, Description, Error, ErrorKind, Event, Item, Message, Name, Result, Variable,
};
use varwire_io::Reader;

use crate::uploads::Uploads;
use crate::values::Repr;
use crate::{Device, Span, Staging, Values};

/// Gathers a decoder's events into variables on one device, as [`varwire_core::Collector`] does on
/// the host. Values are checked or decompressed straight into pinned slots.
///
/// A variable is yielded only when it is verified and its copies have finished. A call that ran out
/// of slots, or whose reader timed out, can be made again. Once it has failed or is dropped, it
/// writes nothing more. It holds no slot between pushes, but one while a reader blocks inside a message.
#[derive(Debug)]
pub struct Collector<D: Device> {
    uploads: Uploads<D>,
    lent: HashMap<Name, Span<D>>,
    current: Option<Partial<D>>,
    /// Verified. The first `ready_count` are on the device.
    items: VecDeque<Item<Values<D>>>,
    ready_count: usize,
    message: Option<Message<Values<D>>>,
    has_failed: bool,
}

#[derive(Debug)]
struct Partial<D: Device> {
    name: Name,
    description: Description,
    span: Span<D>,
    filled_len: u64,
}

/// Events and values: from pushed input, or from a reader.
trait Source {
    /// Whether to wait for more variables that can share a slot, before yielding those that are there.
    const IS_AT_HAND: bool;

    fn event(&mut self) -> Result<Option<Event>>;
    /// Returns 0 when it needs more input.
    fn values(&mut self, window: &mut [u8]) -> Result<usize>;
}

impl<T: Decoder> Source for (&mut T, &mut Bytes) {
    const IS_AT_HAND: bool = true;

    fn event(&mut self) -> Result<Option<Event>> {
        self.0.next_event(self.1)
    }

    fn values(&mut self, window: &mut [u8]) -> Result<usize> {
        self.0.fill(self.1, window)
    }
}

impl<R: Read, T: Decoder> Source for Reader<R, T> {
    const IS_AT_HAND: bool = false;

    fn event(&mut self) -> Result<Option<Event>> {
        self.read_event()
    }

    fn values(&mut self, window: &mut [u8]) -> Result<usize> {
        self.read_values(window)
    }
}

impl<D: Device> Staging<D> {
    /// A collector for the device with this ordinal.
    pub fn collector(&self, ordinal: u32) -> Result<Collector<D>> {
        let (uploads, lent, items) = (
            Uploads::new(self, self.device(ordinal)?),
            HashMap::new(),
            VecDeque::new(),
        );
        Ok(Collector {
            uploads,
            lent,
            current: None,
            items,
            ready_count: 0,
            message: None,
            has_failed: false,
        })
    }
}

impl<D: Device> Collector<D> {
    /// Has the next variable of this name overwrite `values`, which must be on this device and of its
    /// size, in place of new memory. Nothing may be reading them, and after an error they hold
    /// unspecified bytes.
    pub fn lend(&mut self, name: impl Into<Name>, values: Values<D>) -> Result<()> {
        match values.0 {
            Repr::Device(ordinal, span) if ordinal == self.uploads.device.ordinal() => {
                _ = self.lent.insert(name.into(), span)
            }
            _ => {
                return Err(
                    ErrorKind::Misuse("lent values must be on the collector's device").into(),
                );
            }
        }
        Ok(())
    }

    /// The next item, or `None` when all of `input` is consumed and more is needed.
    pub fn next_item(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
    ) -> Result<Option<Item<Values<D>>>> {
        self.item(&mut (decoder, input), true)
    }

    /// The next message, or `None` when all of `input` is consumed and more is needed.
    pub fn next_message(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
    ) -> Result<Option<Message<Values<D>>>> {
        self.message(&mut (decoder, input))
    }

    /// Says that the input has ended: see [`varwire_core::Collector::finish`].
    pub fn finish(&mut self, decoder: &mut impl Decoder) -> Result<Option<Message<Values<D>>>> {
        let Some(end) = decoder.finish()? else {
            return Ok(None);
        };
        self.guard(|this| this.take(end))?;
        self.message
            .get_or_insert_with(|| varwire_core::Envelope::default().into());
        self.message(&mut (decoder, &mut Bytes::new()))
    }

    /// The next item of a reader, which reads large raw values straight into pinned slots.
    pub fn read_item(
        &mut self,
        reader: &mut Reader<impl Read, impl Decoder>,
    ) -> Result<Option<Item<Values<D>>>> {
        self.item(reader, true)
    }

    /// The next message of a reader.
    pub fn read_message(
        &mut self,
        reader: &mut Reader<impl Read, impl Decoder>,
    ) -> Result<Option<Message<Values<D>>>> {
        self.message(reader)
    }

    fn message(&mut self, source: &mut impl Source) -> Result<Option<Message<Values<D>>>> {
        while let Some(item) = self.item(source, false)? {
            match (item, &mut self.message) {
                (Item::MessageStart(envelope), message) => *message = Some(envelope.into()),
                (Item::Variable(name, variable), Some(message)) => message.push(name, variable)?,
                (_, message) => return message.take().map(Some).ok_or_else(out_of_step),
            }
        }
        Ok(None)
    }

    /// Unless `is_urgent`, items are held back until their message ends.
    fn item<S: Source>(
        &mut self,
        source: &mut S,
        is_urgent: bool,
    ) -> Result<Option<Item<Values<D>>>> {
        while self.ready_count == 0 {
            let progressed = self.guard(|this| this.step(source))?;
            if is_urgent && !self.items.is_empty() && !(progressed && S::IS_AT_HAND) {
                self.guard(Self::settle)?;
            } else if !progressed {
                // A peer that pauses must not hold a slot.
                return self.guard(|this| this.uploads.flush().map(|_| None));
            }
        }
        self.ready_count -= 1;
        Ok(self.items.pop_front())
    }

    /// Returns whether there was anything to take.
    fn step(&mut self, source: &mut impl Source) -> Result<bool> {
        match &mut self.current {
            Some(Partial {
                span, filled_len, ..
            }) if *filled_len < span.len => {
                let len = source.values(self.uploads.window(span.len - *filled_len)?)?;
                self.uploads.advance(len, span, *filled_len)?;
                *filled_len += len as u64;
                Ok(len > 0)
            }
            _ => source
                .event()?
                .map_or(Ok(false), |event| self.take(event).map(|()| true)),
        }
    }

    fn take(&mut self, event: Event) -> Result<()> {
        match (event, self.current.take()) {
            (Event::MessageStart(envelope), None) => {
                self.items.push_back(Item::MessageStart(envelope))
            }
            (Event::VariableStart(name, description), None) => {
                let span = self
                    .memory(&name, description.byte_len())
                    .map_err(|error| error.in_variable(&name))?;
                self.current = Some(Partial {
                    name,
                    description,
                    span,
                    filled_len: 0,
                });
            }
            (
                Event::VariableEnd,
                Some(Partial {
                    name,
                    description,
                    span,
                    ..
                }),
            ) => {
                let values = Values(Repr::Device(self.uploads.device.ordinal(), span));
                self.items
                    .push_back(Item::Variable(name, Variable::new(description, values)?));
            }
            (Event::MessageEnd, None) => {
                self.items.push_back(Item::MessageEnd);
                self.settle()?;
            }
            _ => return Err(out_of_step()),
        }
        Ok(())
    }

    fn memory(&mut self, name: &str, expected: u64) -> Result<Span<D>> {
        match self.lent.remove(name) {
            Some(span) if span.len == expected => Ok(span),
            Some(span) => Err(ErrorKind::LengthMismatch {
                expected,
                found: span.len,
            }
            .into()),
            None => self
                .uploads
                .staging
                .allocate(&self.uploads.device, expected),
        }
    }

    /// Waits until everything verified is on the device.
    fn settle(&mut self) -> Result<()> {
        self.uploads.flush()?;
        self.uploads.wait()?;
        self.ready_count = self.items.len();
        Ok(())
    }

    /// Drops what has not been yielded of a message that the decoder passes over.
    fn forget_message(&mut self) {
        self.uploads.abandon();
        self.current = None;
        self.items.clear();
        self.message = None;
    }

    /// After an error that may have lost values, gives the slot back and fails for good.
    fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.has_failed {
            return Err(Error::already_failed());
        }
        work(self).inspect_err(|error| {
            if error.is_recoverable() {
                self.forget_message();
            } else if !matches!(
                error.kind(),
                ErrorKind::Io(_) | ErrorKind::PoolExhausted { .. }
            ) {
                self.has_failed = true;
                self.uploads.abandon();
            }
        })
    }
}

impl<D: Device> Drop for Collector<D> {
    fn drop(&mut self) {
        self.uploads.abandon();
    }
}

fn out_of_step() -> Error {
    ErrorKind::Misuse("the collector was not given every event of its message").into()
}
