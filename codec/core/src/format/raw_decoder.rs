//! The decoder of any format whose values lie raw between its own bytes.

use bytes::{Buf, Bytes};

use super::{Cursor, Framing};
use crate::copy::copy_values;
use crate::throttle::Throttle;
use crate::{Decoder, Description, Error, ErrorKind, Event, Name, Result, Variable};

/// A [`Decoder`] made of a [`Framing`].
#[derive(Debug)]
pub struct RawDecoder<F> {
    framing: F,
    /// Set from a `VariableStart` to its `VariableEnd`.
    values: Option<Values>,
    position: u64,
    has_failed: bool,
}

/// How far the values of the current variable have come.
#[derive(Debug)]
struct Values {
    name: Name,
    len: u64,
    missing_len: u64,
    is_skipped: bool,
}

impl<F: Framing> RawDecoder<F> {
    /// A decoder whose first input byte has the offset `position`.
    #[inline]
    pub fn new(framing: F, position: u64) -> Self {
        Self {
            framing,
            values: None,
            position,
            has_failed: false,
        }
    }

    #[inline(always)]
    fn next_framing_event(&mut self, input: &mut Bytes) -> Result<Option<Event>> {
        if self.has_failed {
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
                missing_len: len,
                is_skipped: false,
            });
        }
        event.map_err(|error| self.fail_message(error))
    }

    #[inline]
    fn consume_values(&mut self, consumed: &[u8]) {
        self.framing.see_values(consumed);
        self.position += consumed.len() as u64;
        if let Some(values) = &mut self.values {
            values.missing_len -= consumed.len() as u64;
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
        self.has_failed = true;
        self.values = None;
        error.at(self.position).in_call(self.framing.call_id())
    }
}

impl<F: Framing> Decoder for RawDecoder<F> {
    #[inline(always)]
    fn next_event(&mut self, input: &mut Bytes) -> Result<Option<Event>> {
        let Some(values) = &self.values else {
            return self.next_framing_event(input);
        };
        let is_skipped = values.is_skipped;
        let len = values.missing_len.min(input.len() as u64) as usize;
        let is_complete = values.missing_len == len as u64;

        self.consume_values(&input[..len]);
        if len > 0 && !is_skipped {
            return Ok(Some(Event::Data(input.split_to(len))));
        }
        input.advance(len);
        if !is_complete {
            return Ok(None);
        }

        self.values = None;
        match self.framing.end_values() {
            Ok(()) => Ok(Some(Event::VariableEnd)),
            Err(error) => Err(self.fail_message(error)),
        }
    }

    #[inline]
    fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        if self.has_failed {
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
        if self.values.is_none() && !self.has_failed {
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
        if self.has_failed || !self.framing.recover(&error, self.position) {
            return error;
        }
        self.values = None;
        error.recovered()
    }

    fn skip_values(&mut self) {
        if let Some(values) = &mut self.values {
            values.is_skipped = true;
        }
    }

    #[inline]
    fn raw_len(&self) -> u64 {
        self.missing_len()
    }

    #[inline]
    fn missing_len(&self) -> u64 {
        match &self.values {
            Some(values) if !values.is_skipped => values.missing_len,
            _ => 0,
        }
    }

    fn accept_raw(&mut self, values: &[u8]) -> Result<()> {
        if self.has_failed {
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
        if self.has_failed {
            return Err(Error::already_failed());
        }
        let last = match &self.values {
            None => self.framing.finish(),
            Some(values) if values.missing_len == 0 => Err(Error::finished_early()),
            Some(values) => {
                let missing = values.missing_len;
                Err(Error::from(ErrorKind::Truncated { missing }).in_variable(&values.name))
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
        !self.has_failed && self.framing.is_idle()
    }
}
