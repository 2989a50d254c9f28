//! Gathers a decoder's events into whole variables and messages.

mod filling;
mod incoming;
mod spares;

use bytes::Bytes;

use self::filling::Filling;
use self::incoming::{Incoming, beyond_window, out_of_step};
use self::spares::Spares;
use crate::event::until_error;
use crate::memory::{try_reserve, try_with_capacity};
use crate::{Buffer, Decoder, Envelope, Error, ErrorKind, Event, Message, Name, Result, Variable};

/// What a [`Collector`] yields when asked for variables as they arrive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Item<S = Buffer> {
    /// A message begins.
    MessageStart(Envelope),
    /// A whole, verified variable.
    Variable(Name, Variable<S>),
    /// The message is complete.
    MessageEnd,
}

/// Wraps a [`Decoder`] to yield whole verified variables, or whole messages.
///
/// Raw values that lie in one piece of input become a slice of it. Others are written once, into a
/// buffer of their own. Within one message, ask for items or for the message, not both.
#[derive(Debug)]
pub struct Collector<D> {
    decoder: D,
    /// The envelope and the complete variables of the current message, until they are yielded.
    envelope: Option<Envelope>,
    variables: Vec<(Name, Variable)>,
    incoming: Option<Incoming>,
    spares: Spares,
    /// The current message, if it goes to lent memory.
    filling: Option<Box<Filling>>,
}

/// How far the collector has come. It is an [`Item`] whose contents stay in the collector, since
/// moving them takes time.
enum Step {
    NeedsInput,
    MessageStart,
    Variable,
    MessageEnd,
}

impl<D: Decoder> Collector<D> {
    /// Collects from `decoder`, which must not be inside a variable.
    #[inline]
    pub fn new(decoder: D) -> Self {
        Self {
            decoder,
            envelope: None,
            variables: Vec::new(),
            incoming: None,
            spares: Spares::default(),
            filling: None,
        }
    }

    /// The next item, or `None` when all of `input` is consumed and more is needed.
    ///
    /// # Errors
    /// Fails if the decoder does, or if memory runs out.
    pub fn next_item(&mut self, input: &mut Bytes) -> Result<Option<Item>> {
        let step = self.step(input).map_err(|error| self.forget(error))?;
        Ok(match step {
            Step::NeedsInput => None,
            Step::MessageStart => self.envelope.take().map(Item::MessageStart),
            Step::Variable => {
                let newest = self.variables.pop();
                newest.map(|(name, variable)| Item::Variable(name, variable))
            }
            Step::MessageEnd => Some(Item::MessageEnd),
        })
    }

    /// The next message, or `None` when all of `input` is consumed and more is needed.
    ///
    /// # Errors
    /// As [`next_item`](Self::next_item).
    #[inline]
    pub fn next_message(&mut self, input: &mut Bytes) -> Result<Option<Message>> {
        if let Some(message) = self.decoder.take_message(input)? {
            return Ok(Some(message));
        }
        let is_complete = self
            .collect_message(input)
            .map_err(|error| self.forget(error))?;
        if !is_complete {
            return Ok(None);
        }
        Ok(Some(self.take_message()))
    }

    /// Yields items until `input` runs dry. Nothing follows an error.
    pub fn items(&mut self, input: &mut Bytes) -> impl Iterator<Item = Result<Item>> {
        until_error(move || self.next_item(input))
    }

    /// Yields messages until `input` runs dry. Nothing follows an error.
    pub fn messages(&mut self, input: &mut Bytes) -> impl Iterator<Item = Result<Message>> {
        until_error(move || self.next_message(input))
    }

    /// Says that the input has ended.
    ///
    /// In a format whose message ends only where the input does, it returns that message, less
    /// whatever was already yielded as items.
    ///
    /// # Errors
    /// Fails if the input ends inside a message.
    pub fn finish(&mut self) -> Result<Option<Message>> {
        match self.decoder.finish()? {
            Some(_message_end) => Ok(Some(self.take_message())),
            None => Ok(None),
        }
    }

    /// Offers a buffer for later values. Filling used memory is several times faster than filling
    /// fresh pages. A slice of some input is simply dropped.
    ///
    /// The latest buffer is always kept. Older ones are freed once they add up to more than 64 MiB
    /// and more than the largest message so far.
    pub fn recycle(&mut self, buffer: Buffer) {
        if buffer.is_owned() {
            self.spares.keep(buffer);
        }
    }

    /// The memory where the next input bytes belong, if they are raw values. Read into its start,
    /// then call [`advance`](Self::advance). All earlier input must have been consumed.
    ///
    /// # Errors
    /// Fails if there is no memory for the variable.
    pub fn window(&mut self) -> Result<&mut [u8]> {
        let raw_len = self.decoder.raw_len();
        if raw_len == 0 {
            return Ok(&mut []);
        }
        if let Some(incoming) = &mut self.incoming
            && let Err(error) = incoming.allocate(&mut self.decoder, &mut self.spares)
        {
            return Err(self.forget(error));
        }
        let Some(incoming) = &mut self.incoming else {
            return Ok(&mut []);
        };
        let window = incoming.window()?;
        let len = raw_len.min(window.len() as u64);
        Ok(&mut window[..len as usize])
    }

    /// Says that `len` bytes of input were read into the [`window`](Self::window).
    ///
    /// # Errors
    /// Fails if the window is shorter than that.
    pub fn advance(&mut self, len: usize) -> Result<()> {
        match &mut self.incoming {
            Some(incoming) => incoming.advance(&mut self.decoder, len),
            None => Err(beyond_window()),
        }
    }

    /// The decoder.
    pub fn decoder(&self) -> &D {
        &self.decoder
    }

    /// The decoder, for taking some variables as events. Do so only between items.
    pub fn decoder_mut(&mut self) -> &mut D {
        &mut self.decoder
    }

    /// As [`Decoder::refuse`].
    #[doc(hidden)]
    pub fn refuse(&mut self, error: Error) -> Error {
        let error = self.decoder.refuse(error);
        self.forget(error)
    }

    /// Frees what has arrived of the current message, if the decoder passes over it after `error`.
    #[cold]
    fn forget(&mut self, error: Error) -> Error {
        if error.is_recoverable() {
            self.envelope = None;
            self.variables = Vec::new();
            self.incoming = None;
            self.filling = None;
        }
        error
    }

    /// The next message, which must end within `input`.
    #[inline(always)]
    pub(crate) fn whole_message(&mut self, input: &mut Bytes) -> Result<Message> {
        let is_complete = self.collect_message(input)?;
        // `finish` fails inside a message, or ends it. It gives `None` if no message has begun.
        if !is_complete && self.decoder.finish()?.is_none() {
            let error = Error::from(ErrorKind::Truncated { missing: 1 });
            return Err(error.at(self.decoder.position()));
        }
        Ok(self.take_message())
    }

    /// Takes what `input` has of the current message, and returns whether that is now complete.
    #[inline(always)]
    fn collect_message(&mut self, input: &mut Bytes) -> Result<bool> {
        loop {
            match self.step(input)? {
                Step::NeedsInput => return Ok(false),
                Step::MessageStart => self.reserve_variables()?,
                Step::Variable => {}
                // The envelope has been yielded as an item.
                Step::MessageEnd if self.envelope.is_none() => return Err(out_of_step()),
                Step::MessageEnd => return Ok(true),
            }
            self.decoder.take_whole(input, &mut self.variables);
        }
    }

    #[inline(always)]
    fn reserve_variables(&mut self) -> Result<()> {
        let count = self.decoder.upcoming().unwrap_or_default().len();
        self.variables = try_with_capacity(count).map_err(|error| self.decoder.refuse(error))?;
        Ok(())
    }

    /// Takes events until an item is complete.
    #[inline(always)]
    fn step(&mut self, input: &mut Bytes) -> Result<Step> {
        loop {
            if let Some(incoming) = &mut self.incoming {
                incoming.take_values(&mut self.decoder, input, &mut self.spares)?;
                if !incoming.is_full() {
                    return Ok(Step::NeedsInput);
                }
            }
            match self.decoder.next_event(input)? {
                None => return Ok(Step::NeedsInput),
                Some(Event::MessageStart(envelope)) => {
                    self.envelope = Some(envelope);
                    self.spares.start_message();
                    return Ok(Step::MessageStart);
                }
                Some(Event::VariableStart(name, description)) => {
                    self.incoming = Some(Incoming::new(name, description));
                }
                // The values have been taken above, unless the caller took the `VariableStart`.
                Some(Event::Data(_)) => return Err(out_of_step()),
                Some(Event::VariableEnd) => {
                    let incoming = self.incoming.take().ok_or_else(out_of_step)?;
                    try_reserve(&mut self.variables, 1)?;
                    self.variables.push(incoming.finish()?);
                    return Ok(Step::Variable);
                }
                Some(Event::MessageEnd) => return Ok(Step::MessageEnd),
            }
        }
    }

    #[inline(always)]
    fn take_message(&mut self) -> Message {
        let envelope = self.envelope.take().unwrap_or_default();
        Message::from_distinct(envelope, std::mem::take(&mut self.variables))
    }
}
