//! Reads saved tensors.

use bytes::Buf;
use varwire_core::format::{Cursor, Framing, RawDecoder, check_count, check_distinct};
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Limits, Name, Result, check_limit,
    forward_decoder,
};

use super::front::FrontReader;
use super::{Parameter, Record};
use crate::DecodeOptions;

/// Decodes the records of one file. `MessageEnd` comes from `finish`.
#[derive(Debug)]
pub struct Decoder(RawDecoder<Records>);

impl Decoder {
    /// A decoder that names the variables `0`, `1` and so on.
    pub fn new(record: Record) -> Self {
        Self::with_options(record, DecodeOptions::default())
    }

    /// [`new`](Self::new) with these settings.
    pub fn with_options(record: Record, options: DecodeOptions) -> Self {
        Self::of(record, None, options)
    }

    /// A decoder of exactly these records, in this order. Only so does a file that was cut between
    /// two records show. Fails if a name is repeated.
    pub fn with_parameters(
        record: Record,
        parameters: Vec<Parameter>,
        options: DecodeOptions,
    ) -> Result<Self> {
        let names: Vec<_> = parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), ()))
            .collect();
        check_distinct(&names, |_| None)?;
        Ok(Self::of(record, Some(parameters), options))
    }

    fn of(record: Record, parameters: Option<Vec<Parameter>>, options: DecodeOptions) -> Self {
        let (front, limits) = (FrontReader::new(record, options), options.limits);
        Self(RawDecoder::new(
            Records {
                front,
                limits,
                parameters,
                state: State::Unstarted,
                count: 0,
                surplus_len: 0,
            },
            0,
        ))
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}

#[derive(Debug)]
struct Records {
    front: FrontReader,
    limits: Limits,
    parameters: Option<Vec<Parameter>>,
    state: State,
    count: usize,
    /// Records beyond the parameters are passed over, so that the error can say how many there are.
    surplus_len: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Unstarted,
    Started,
    Ended,
}

impl Records {
    /// The name of the record whose front is being read.
    fn name(&self) -> Name {
        let parameter = self.parameters.as_ref().and_then(|all| all.get(self.count));
        parameter.map_or_else(
            || self.count.to_string().into(),
            |parameter| parameter.name.clone(),
        )
    }

    /// Whether the record is one of those that are wanted.
    fn check(&self, found: &Description) -> Result<bool> {
        check_limit!(self.limits, max_variables, self.count + 1)?;
        let Some(parameters) = &self.parameters else {
            return Ok(true);
        };
        match parameters.get(self.count) {
            Some(&Parameter {
                dtype: Some(expected),
                ..
            }) if expected != found.dtype() => Err(ErrorKind::DTypeMismatch {
                expected,
                found: found.dtype(),
            }
            .into()),
            Some(Parameter {
                shape: Some(expected),
                ..
            }) if expected != found.shape() => Err(ErrorKind::ShapeMismatch {
                expected: expected.clone(),
                found: found.shape().into(),
            }
            .into()),
            parameter => Ok(parameter.is_some()),
        }
    }
}

impl Framing for Records {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        let input_end = input.position() + input.len() as u64;
        while !input.is_empty() {
            match self.state {
                State::Unstarted => {
                    self.state = State::Started;
                    return Ok(Some(Event::MessageStart(Envelope::default())));
                }
                State::Ended => {
                    return Err(ErrorKind::TrailingBytes {
                        len: input.len() as u64,
                    }
                    .into());
                }
                State::Started if self.surplus_len > 0 => {
                    let len = self.surplus_len.min(input.len() as u64);
                    input.advance(len as usize);
                    self.surplus_len -= len;
                }
                State::Started => {
                    let read = self.front.read(input, input_end);
                    let Some(found) = read.map_err(|error| error.in_variable(&self.name()))? else {
                        break;
                    };
                    let name = self.name();
                    let is_wanted = self
                        .check(&found)
                        .map_err(|error| error.in_variable(&name))?;
                    self.count += 1;
                    if is_wanted {
                        return Ok(Some(Event::VariableStart(name, found)));
                    }
                    self.surplus_len = found.byte_len();
                }
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if !self.front.is_idle() {
            return Err(self.front.truncated().in_variable(&self.name()));
        }
        if self.surplus_len > 0 {
            return Err(Error::from(ErrorKind::Truncated {
                missing: self.surplus_len,
            }));
        }
        if let Some(parameters) = &self.parameters {
            check_count(
                "records",
                self.count as u64,
                "the program",
                parameters.len() as u64,
            )?;
        }
        match std::mem::replace(&mut self.state, State::Ended) {
            State::Started if self.count == 0 => Err(Error::finished_early()),
            State::Started => Ok(Some(Event::MessageEnd)),
            State::Unstarted | State::Ended => Ok(None),
        }
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        None
    }

    fn is_idle(&self) -> bool {
        self.state != State::Started
    }
}
