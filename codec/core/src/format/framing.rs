//! The decoder of any format whose values lie raw between its own bytes.

use bytes::{Buf, Bytes};

use super::Cursor;
use crate::copy::copy_values;
use crate::throttle::Throttle;
use crate::{Decoder, Description, Error, ErrorKind, Event, Name, Result, Variable};

/// The part of a format that is not values.
pub trait Framing {
    /// The next event other than `Data` and `VariableEnd`, which follow each `VariableStart` by
    /// themselves.
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>>;

    /// As [`Decoder::take_whole`].
    fn take_whole(&mut self, _input: &mut Cursor, _out: &mut Vec<(Name, Variable)>) {}

    /// As [`Decoder::finish`].
    fn finish(&mut self) -> Result<Option<Event>>;

    /// As [`Decoder::upcoming`].
    fn upcoming(&self) -> Option<&[(Name, Description)]>;

    /// As [`Decoder::is_idle`].
    fn is_idle(&self) -> bool;

    /// The call id of the current message, for errors.
    fn call_id(&self) -> Option<u64> {
        None
    }

    /// Sees the next bytes of values, also those that are skipped.
    fn see_values(&mut self, _values: &[u8]) {}

    /// Checks what can be checked once a variable's values have all been seen.
    fn end_values(&mut self) -> Result<()> {
        Ok(())
    }

    /// After `error` at `position`, prepares to pass over the rest of the message. Returns false if
    /// decoding cannot go on.
    fn recover(&mut self, _error: &Error, _position: u64) -> bool {
        false
    }

    /// As [`Decoder::throttle`].
    fn throttle(&mut self) -> Option<&mut Throttle> {
        None
    }
}

/// A [`Decoder`] made of a [`Framing`].
#[derive(Debug)]
pub struct RawDecoder<F> {
    framing: F,
    values: Option<Values>,
    position: u64,
    failed: bool,
}

#[derive(Debug)]
struct Values {
    name: Name,
    len: u64,
    missing: u64,
    skipped: bool,
}

impl<F: Framing> RawDecoder<F> {
    /// A decoder whose first input byte has the offset `position`.
    #[inline]
    pub fn new(framing: F, position: u64) -> Self {
        Self {
            framing,
            values: None,
            position,
            failed: false,
        }
    }

    #[inline]
    fn consume_values(&mut self, consumed: &[u8]) {
        self.framing.see_values(consumed);
        self.position += consumed.len() as u64;
        if let Some(values) = &mut self.values {
            values.missing -= consumed.len() as u64;
        }
    }

    /// Ends the current message with `error`, and the decoder too unless the format can go on.
    #[cold]
    fn fail_message(&mut self, error: Error) -> Error {
        let error = self.refuse(error);
        if error.is_recoverable() {
            error
        } else {
            self.fail(error)
        }
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        self.failed = true;
        self.values = None;
        error.at(self.position).in_call(self.framing.call_id())
    }
}

impl<F: Framing> Decoder for RawDecoder<F> {
    #[inline(always)]
    fn next_event(&mut self, input: &mut Bytes) -> Result<Option<Event>> {
        if let Some(&Values {
            missing, skipped, ..
        }) = self.values.as_ref()
        {
            let len = missing.min(input.len() as u64) as usize;
            self.consume_values(&input[..len]);
            if len > 0 && !skipped {
                return Ok(Some(Event::Data(input.split_to(len))));
            }
            input.advance(len);
            if self.values.take_if(|values| values.missing == 0).is_none() {
                return Ok(None);
            }
            self.framing
                .end_values()
                .map_err(|error| self.fail_message(error))?;
            return Ok(Some(Event::VariableEnd));
        }
        if self.failed {
            return Err(Error::already_failed());
        }
        let mut input = Cursor::new(input, self.position);
        let event = self.framing.next_event(&mut input);
        self.position = input.position();
        if let Ok(Some(Event::VariableStart(name, description))) = &event {
            let len = description.byte_len();
            self.values = Some(Values {
                name: name.clone(),
                len,
                missing: len,
                skipped: false,
            });
        }
        event.map_err(|error| self.fail_message(error))
    }

    #[inline]
    fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        if self.failed {
            return Err(Error::already_failed());
        }
        let len = self.raw_len().min(input.len().min(window.len()) as u64) as usize;
        let tensor_len = self.values.as_ref().map_or(0, |values| values.len);
        copy_values(&mut window[..len], &input[..len], tensor_len);
        self.consume_values(&input[..len]);
        input.advance(len);
        Ok(len)
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Bytes, variables: &mut Vec<(Name, Variable)>) {
        if self.values.is_none() && !self.failed {
            let mut input = Cursor::new(input, self.position);
            self.framing.take_whole(&mut input, variables);
            self.position = input.position();
        }
    }

    #[inline]
    fn throttle(&mut self) -> Option<&mut Throttle> {
        self.framing.throttle()
    }

    fn refuse(&mut self, error: Error) -> Error {
        let error = error.at(self.position).in_call(self.framing.call_id());
        if self.failed || !self.framing.recover(&error, self.position) {
            return error;
        }
        self.values = None;
        error.recovered()
    }

    fn skip_values(&mut self) {
        if let Some(values) = &mut self.values {
            values.skipped = true;
        }
    }

    #[inline]
    fn raw_len(&self) -> u64 {
        self.missing_len()
    }

    #[inline]
    fn missing_len(&self) -> u64 {
        self.values
            .as_ref()
            .filter(|values| !values.skipped)
            .map_or(0, |values| values.missing)
    }

    fn accept_raw(&mut self, values: &[u8]) -> Result<()> {
        if self.failed {
            return Err(Error::already_failed());
        }
        if values.len() as u64 > self.raw_len() {
            return Err(self.fail(Error::beyond_raw()));
        }
        self.consume_values(values);
        Ok(())
    }

    #[inline]
    fn finish(&mut self) -> Result<Option<Event>> {
        let last = match &self.values {
            _ if self.failed => return Err(Error::already_failed()),
            None => self.framing.finish(),
            Some(Values { missing: 0, .. }) => Err(Error::finished_early()),
            Some(Values { name, missing, .. }) => {
                Err(Error::from(ErrorKind::Truncated { missing: *missing }).in_variable(name))
            }
        };
        last.map_err(|error| self.fail(error))
    }

    #[inline]
    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        self.framing.upcoming()
    }

    #[inline]
    fn position(&self) -> u64 {
        self.position
    }

    fn is_idle(&self) -> bool {
        !self.failed && self.framing.is_idle()
    }
}
