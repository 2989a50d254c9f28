//! Gathers a decoder's events into whole variables and messages.

use bytes::Bytes;

use crate::decoder::until_error;
use crate::memory::{try_reserve, try_with_capacity};
use crate::spares::Spares;
use crate::{
    Buffer, Decoder, Description, Envelope, Error, ErrorKind, Event, Message, Name, Result,
    Variable,
};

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
    envelope: Option<Envelope>,
    variables: Vec<(Name, Variable)>,
    current: Option<Partial>,
    spares: Spares,
}

/// An [`Item`] whose contents stay in the collector, since moving them takes time.
enum Step {
    Dry,
    Started,
    Variable,
    Ended,
}

#[derive(Debug)]
struct Partial {
    name: Name,
    description: Description,
    values: Option<Buffer>,
    filled_len: u64,
}

impl<D: Decoder> Collector<D> {
    /// Collects from `decoder`, which must not be inside a variable.
    #[inline]
    pub fn new(decoder: D) -> Self {
        Self {
            decoder,
            envelope: None,
            variables: Vec::new(),
            current: None,
            spares: Spares::default(),
        }
    }

    /// The next item, or `None` when all of `input` is consumed and more is needed.
    pub fn next_item(&mut self, input: &mut Bytes) -> Result<Option<Item>> {
        Ok(
            match self.step(input).map_err(|error| self.forget(error))? {
                Step::Dry => None,
                Step::Started => self.envelope.take().map(Item::MessageStart),
                Step::Variable => self
                    .variables
                    .pop()
                    .map(|(name, found)| Item::Variable(name, found)),
                Step::Ended => Some(Item::MessageEnd),
            },
        )
    }

    /// The next message, or `None` when all of `input` is consumed and more is needed.
    #[inline]
    pub fn next_message(&mut self, input: &mut Bytes) -> Result<Option<Message>> {
        if let Some(message) = self.decoder.take_message(input)? {
            return Ok(Some(message));
        }
        let is_complete = self
            .collect_message(input)
            .map_err(|error| self.forget(error))?;
        Ok(is_complete.then(|| self.take_message()))
    }

    /// Yields items until `input` runs dry. Nothing follows an error.
    pub fn items(&mut self, input: &mut Bytes) -> impl Iterator<Item = Result<Item>> {
        until_error(move || self.next_item(input))
    }

    /// Yields messages until `input` runs dry. Nothing follows an error.
    pub fn messages(&mut self, input: &mut Bytes) -> impl Iterator<Item = Result<Message>> {
        until_error(move || self.next_message(input))
    }

    /// Says that the input has ended, and fails if that is inside a message.
    ///
    /// In a format whose message ends only where the input does, it returns that message, less
    /// whatever was already yielded as items.
    pub fn finish(&mut self) -> Result<Option<Message>> {
        Ok(self.decoder.finish()?.map(|_| self.take_message()))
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
    pub fn window(&mut self) -> Result<&mut [u8]> {
        let raw_len = self.decoder.raw_len();
        let Some(current) = self.current.as_mut().filter(|_| raw_len > 0) else {
            return Ok(&mut []);
        };
        if let Err(error) = current.allocate(&mut self.decoder, &mut self.spares) {
            return Err(self.forget(error));
        }
        let window = self
            .current
            .as_mut()
            .map_or(Ok(&mut [][..]), Partial::window)?;
        let len = raw_len.min(window.len() as u64);
        Ok(&mut window[..len as usize])
    }

    /// Says that `len` bytes of input were read into the [`window`](Self::window).
    pub fn advance(&mut self, len: usize) -> Result<()> {
        let beyond = || ErrorKind::Misuse("advanced beyond the window");
        let current = self.current.as_mut().ok_or_else(beyond)?;
        self.decoder
            .accept_raw(current.window()?.get(..len).ok_or_else(beyond)?)?;
        current.filled_len += len as u64;
        Ok(())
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
            self.current = None;
        }
        error
    }

    /// The next message, which must end within `input`.
    #[inline(always)]
    pub(crate) fn whole_message(&mut self, input: &mut Bytes) -> Result<Message> {
        if !self.collect_message(input)? && self.decoder.finish()?.is_none() {
            let error = Error::from(ErrorKind::Truncated { missing: 1 });
            return Err(error.at(self.decoder.position()));
        }
        Ok(self.take_message())
    }

    /// Returns whether the message is complete.
    #[inline(always)]
    fn collect_message(&mut self, input: &mut Bytes) -> Result<bool> {
        loop {
            match self.step(input)? {
                Step::Dry => return Ok(false),
                Step::Started => {
                    let count = self.decoder.upcoming().map_or(0, <[_]>::len);
                    self.variables =
                        try_with_capacity(count).map_err(|error| self.decoder.refuse(error))?;
                }
                Step::Variable => {}
                Step::Ended if self.envelope.is_none() => return Err(out_of_step()),
                Step::Ended => return Ok(true),
            }
            self.decoder.take_whole(input, &mut self.variables);
        }
    }

    #[inline(always)]
    fn step(&mut self, input: &mut Bytes) -> Result<Step> {
        loop {
            if let Some(current) = &mut self.current
                && !current.take_values(&mut self.decoder, input, &mut self.spares)?
            {
                return Ok(Step::Dry);
            }
            match self.decoder.next_event(input)? {
                None => return Ok(Step::Dry),
                Some(Event::MessageStart(envelope)) => {
                    self.envelope = Some(envelope);
                    self.spares.start_message();
                    return Ok(Step::Started);
                }
                Some(Event::VariableStart(name, description)) => {
                    self.current = Some(Partial {
                        name,
                        description,
                        values: None,
                        filled_len: 0,
                    });
                }
                Some(Event::Data(_)) => return Err(out_of_step()),
                Some(Event::VariableEnd) => {
                    let done = self.current.take().ok_or_else(out_of_step)?;
                    let variable =
                        Variable::new(done.description, done.values.unwrap_or_default())?;
                    try_reserve(&mut self.variables, 1)?;
                    self.variables.push((done.name, variable));
                    return Ok(Step::Variable);
                }
                Some(Event::MessageEnd) => return Ok(Step::Ended),
            }
        }
    }

    #[inline(always)]
    fn take_message(&mut self) -> Message {
        let envelope = self.envelope.take().unwrap_or_default();
        Message::from_distinct(envelope, std::mem::take(&mut self.variables))
    }
}

impl Partial {
    /// Takes what `input` has of the values, and returns whether that was the last of them.
    #[inline]
    fn take_values(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
        spares: &mut Spares,
    ) -> Result<bool> {
        let len = self.description.byte_len();
        if self.filled_len == len || input.is_empty() {
            return Ok(self.filled_len == len);
        }
        // A slice keeps all of its input alive, which a budget would not have counted.
        let may_slice = !decoder
            .throttle()
            .is_some_and(|throttle| throttle.is_metering());
        if may_slice && decoder.raw_len() == len && input.len() as u64 >= len {
            let Some(Event::Data(values)) = decoder.next_event(input)? else {
                return Err(out_of_step());
            };
            (self.values, self.filled_len) = (Some(values.into()), len);
        } else {
            self.allocate(decoder, spares)?;
            self.filled_len += decoder.fill(input, self.window()?)? as u64;
        }
        Ok(self.filled_len == len)
    }

    /// Gets the memory for the values, unless it is there already.
    fn allocate(&mut self, decoder: &mut impl Decoder, spares: &mut Spares) -> Result<()> {
        if self.values.is_none() {
            let values = spares.take(self.description.byte_len());
            let refuse = |error: Error| decoder.refuse(error.in_variable(&self.name));
            self.values = Some(values.map_err(refuse)?);
        }
        Ok(())
    }

    /// The part of the values that has not arrived yet. It is empty until they are allocated.
    fn window(&mut self) -> Result<&mut [u8]> {
        match &mut self.values {
            Some(values) => Ok(&mut values.make_mut()?[self.filled_len as usize..]),
            None => Ok(&mut []),
        }
    }
}

fn out_of_step() -> Error {
    ErrorKind::Misuse("events, items and messages were mixed within one variable or message").into()
}
