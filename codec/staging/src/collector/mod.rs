//! Decodes messages to a device.
//!
//! A decoder gives events: the start of a message, the start and end of each variable, and the end
//! of the message. Between a variable's start and end, the collector has the decoder write the
//! values into pinned slots, which are then uploaded. A variable is *ready* once its uploads have
//! finished and its checksum has held. The decoder tests that as it goes, unless a device with
//! kernels does so after the uploads. Such a device also takes chunks as they are stored.

mod incoming;
mod source;
mod steps;
mod wait;

use std::collections::{HashMap, VecDeque};
use std::io::Read;

use varwire_core::{Bytes, Decoder, Envelope, ErrorKind, Item, Message, Name, Result};
use varwire_frame::DeferredChecksum;
use varwire_io::Reader;

use crate::uploads::Uploads;
use crate::values::Repr;
use crate::{Device, Span, Staging, Values, Work};
use incoming::Incoming;
use source::Pushed;
pub(crate) use source::Source;
#[cfg(feature = "tokio")]
pub(crate) use source::peek_chunk;
pub(crate) use steps::Progress;
use wait::Wait;
pub(crate) use wait::Waited;

/// Gathers a decoder's events into variables on one device, as [`varwire_core::Collector`] does on
/// the host. Values are read straight into pinned slots.
///
/// A variable is yielded only when it is verified and its copies have finished. Once the collector
/// has failed or is dropped, it writes nothing more to the device. It holds no slot between two
/// calls with pushed input, but it does hold one while a reader blocks inside a message.
///
/// # Errors
/// The methods that decode fail if the input is invalid, if lent values have the wrong size, or if
/// the device is out of memory or fails. Every later call then fails too, with these exceptions:
///
/// - A call that ran out of slots, or whose reader timed out, has lost nothing and can be repeated.
/// - After an error that [is recoverable](varwire_core::Error::is_recoverable), the next message follows.
#[derive(Debug)]
pub struct Collector<D: Device> {
    uploads: Uploads<D>,
    /// Memory that the caller has lent, by the name of the variable that will overwrite it.
    lent: HashMap<Name, Span<D>>,
    /// The variable whose values are being decoded.
    incoming: Option<Incoming<D>>,
    /// The checksums that the device has yet to compute, of variables among `items`.
    unchecked: Vec<Unchecked<D>>,
    /// Items that have been decoded but not yielded.
    items: VecDeque<Item<Values<D>>>,
    /// How many of the first `items` have finished their uploads, and are verified.
    ready_count: usize,
    /// The message so far, when the caller asks for whole messages.
    message: Option<Message<Values<D>>>,
    has_failed: bool,
    work: Work,
}

/// A variable whose checksum the decoder has left to the device.
#[derive(Debug)]
struct Unchecked<D: Device> {
    name: Name,
    span: Span<D>,
    checksum: DeferredChecksum,
}

/// When the collector stops to wait for its uploads, so that it can yield items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// As soon as it has an item and no more input at hand.
    Prompt,
    /// Only at the end of a message, since the caller wants all of it anyway.
    AtMessageEnd,
}

impl<D: Device> Staging<D> {
    /// A collector for the device with this ordinal.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::UnknownDevice`] if this staging has no such device.
    pub fn collector(&self, ordinal: u32) -> Result<Collector<D>> {
        Ok(Collector {
            uploads: Uploads::with_kernels(self, self.device(ordinal)?),
            lent: HashMap::new(),
            incoming: None,
            items: VecDeque::new(),
            ready_count: 0,
            message: None,
            has_failed: false,
            unchecked: Vec::new(),
            work: Work::default(),
        })
    }
}

impl<D: Device> Collector<D> {
    /// Has the next variable of this name overwrite `values`, instead of going to new memory.
    ///
    /// The values must have the size of that variable. Nothing may be reading them, and after an
    /// error they hold unspecified bytes.
    ///
    /// # Errors
    /// Fails if `values` are not on the collector's device.
    pub fn lend(&mut self, name: impl Into<Name>, values: Values<D>) -> Result<()> {
        if let Repr::Device { ordinal, span } = values.0
            && ordinal == self.uploads.device.ordinal()
        {
            self.lent.insert(name.into(), span);
            return Ok(());
        }
        Err(ErrorKind::Misuse("lent values must be on the collector's device").into())
    }

    /// The next item, or `None` when all of `input` is consumed and more is needed.
    ///
    /// # Errors
    /// See [`Collector`](Self#errors).
    pub fn next_item(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
    ) -> Result<Option<Item<Values<D>>>> {
        self.collect_item(&mut Pushed { decoder, input }, Delivery::Prompt)
    }

    /// The next message, or `None` when all of `input` is consumed and more is needed.
    ///
    /// # Errors
    /// See [`Collector`](Self#errors).
    pub fn next_message(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
    ) -> Result<Option<Message<Values<D>>>> {
        self.collect_message(&mut Pushed { decoder, input })
    }

    /// Says that the input has ended, as [`varwire_core::Collector::finish`] does. In a format
    /// whose messages end only with the input, this returns the last message.
    ///
    /// # Errors
    /// Fails if the input ended inside a message. See also [`Collector`](Self#errors).
    pub fn finish(&mut self, decoder: &mut impl Decoder) -> Result<Option<Message<Values<D>>>> {
        let Some(message_end) = decoder.finish()? else {
            return Ok(None);
        };
        self.guarded(|collector| collector.handle_event(message_end, None))?;

        // A caller that took items one by one has had the start of the message already.
        if self.message.is_none() {
            self.message = Some(Envelope::default().into());
        }
        self.next_message(decoder, &mut Bytes::new())
    }

    /// The next item of a reader, or `None` at the end of its input. Large uncompressed values are
    /// read straight into pinned slots.
    ///
    /// # Errors
    /// Fails if the reader does. See also [`Collector`](Self#errors).
    pub fn read_item(
        &mut self,
        reader: &mut Reader<impl Read, impl Decoder>,
    ) -> Result<Option<Item<Values<D>>>> {
        self.collect_item(reader, Delivery::Prompt)
    }

    /// The next message of a reader, or `None` at the end of its input.
    ///
    /// # Errors
    /// Fails if the reader does. See also [`Collector`](Self#errors).
    pub fn read_message(
        &mut self,
        reader: &mut Reader<impl Read, impl Decoder>,
    ) -> Result<Option<Message<Values<D>>>> {
        self.collect_message(reader)
    }

    /// How the work on the variables so far has been shared between the device and the host.
    pub fn work(&self) -> Work {
        self.work
    }

    fn collect_message(&mut self, source: &mut impl Source) -> Result<Option<Message<Values<D>>>> {
        while let Some(item) = self.collect_item(source, Delivery::AtMessageEnd)? {
            if let Some(message) = self.add_to_message(item)? {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn collect_item(
        &mut self,
        source: &mut impl Source,
        delivery: Delivery,
    ) -> Result<Option<Item<Values<D>>>> {
        loop {
            match self.advance(source, delivery)? {
                Progress::Item(item) => return Ok(Some(item)),
                Progress::OutOfInput => return Ok(None),
                Progress::Blocked(wait) => self.wait_here(wait)?,
            }
        }
    }
}
