//! Reads a file of saved tensors. Each variable is a *record*: a front that describes it, and then
//! its values.

use bytes::Buf;
use varwire_core::format::{Cursor, Framing, RawDecoder, check_count, check_distinct};
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Limits, Name, Result, check_limit,
    forward_decoder,
};

use super::front::FrontReader;
use super::record::{Parameter, Record};
use crate::DecodeOptions;

/// Decodes the records of one file. `MessageEnd` comes from `finish`.
#[derive(Debug)]
pub struct Decoder(RawDecoder<RecordReader>);

impl Decoder {
    /// A decoder that names the variables `0`, `1` and so on.
    pub fn new(record: Record) -> Self {
        Self::with_options(record, DecodeOptions::default())
    }

    /// [`new`](Self::new) with these settings.
    pub fn with_options(record: Record, options: DecodeOptions) -> Self {
        let reader = RecordReader::new(record, None, options);
        Self(RawDecoder::new(reader, 0))
    }

    /// A decoder of exactly these records, in this order. Only such a decoder can tell that a file
    /// was cut off between two records.
    ///
    /// # Errors
    /// [`ErrorKind::RepeatedName`] if two parameters have the same name.
    pub fn with_parameters(
        record: Record,
        parameters: Vec<Parameter>,
        options: DecodeOptions,
    ) -> Result<Self> {
        let names: Vec<_> = parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), ()))
            .collect();
        check_distinct(&names, |_index| None)?;

        let reader = RecordReader::new(record, Some(parameters), options);
        Ok(Self(RawDecoder::new(reader, 0)))
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}

/// Reads everything in a file but the values, which [`RawDecoder`] passes to the caller.
#[derive(Debug)]
struct RecordReader {
    front: FrontReader,
    limits: Limits,
    /// The records that the file must hold, if those are known.
    parameters: Option<Vec<Parameter>>,
    state: State,
    /// How many fronts have been read.
    record_count: usize,
    /// The bytes left of the values of a *surplus* record, one beyond the last parameter. Such
    /// records are passed over, so that the error at the end can say how many the file has.
    surplus_len: u64,
}

/// How far the file's one message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Unstarted,
    Started,
    Ended,
}

impl RecordReader {
    fn new(record: Record, parameters: Option<Vec<Parameter>>, options: DecodeOptions) -> Self {
        Self {
            front: FrontReader::new(record, options),
            limits: options.limits,
            parameters,
            state: State::Unstarted,
            record_count: 0,
            surplus_len: 0,
        }
    }

    /// The start of the next variable, once its front has arrived.
    fn next_variable(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        while !input.is_empty() {
            if self.surplus_len > 0 {
                let skipped_len = self.surplus_len.min(input.len() as u64);
                input.advance(skipped_len as usize);
                self.surplus_len -= skipped_len;
                continue;
            }

            let front = self.front.read(input);
            let Some(description) = front.map_err(|error| self.in_current_record(error))? else {
                break;
            };
            self.check_current_record(&description)
                .map_err(|error| self.in_current_record(error))?;

            let name = self.current_name();
            let is_surplus = self.parameters.is_some() && self.current_parameter().is_none();
            self.record_count += 1;
            if !is_surplus {
                return Ok(Some(Event::VariableStart(name, description)));
            }
            self.surplus_len = description.byte_len();
        }
        Ok(None)
    }

    /// What is known of the current record, which is the one whose front is being read.
    fn current_parameter(&self) -> Option<&Parameter> {
        self.parameters.as_ref()?.get(self.record_count)
    }

    fn current_name(&self) -> Name {
        match self.current_parameter() {
            Some(parameter) => parameter.name.clone(),
            None => self.record_count.to_string().into(),
        }
    }

    fn check_current_record(&self, description: &Description) -> Result<()> {
        check_limit!(self.limits, max_variables, self.record_count + 1)?;
        if let Some(parameter) = self.current_parameter() {
            parameter.check(description)?;
        }
        Ok(())
    }

    fn in_current_record(&self, error: Error) -> Error {
        error.in_variable(&self.current_name())
    }
}

impl Framing for RecordReader {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        if input.is_empty() {
            return Ok(None);
        }
        match self.state {
            State::Unstarted => {
                self.state = State::Started;
                Ok(Some(Event::MessageStart(Envelope::default())))
            }
            State::Started => self.next_variable(input),
            State::Ended => {
                let len = input.len() as u64;
                Err(ErrorKind::TrailingBytes { len }.into())
            }
        }
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if !self.front.is_idle() {
            return Err(self.in_current_record(self.front.truncated()));
        }
        if self.surplus_len > 0 {
            let missing = self.surplus_len;
            return Err(ErrorKind::Truncated { missing }.into());
        }
        if let Some(parameters) = &self.parameters {
            let record_count = self.record_count as u64;
            let expected_count = parameters.len() as u64;
            check_count("records", record_count, "the program", expected_count)?;
        }

        let was_started = self.state == State::Started;
        self.state = State::Ended;
        if !was_started {
            return Ok(None);
        }
        // Only input starts the message, so the caller still holds bytes of the first record.
        if self.record_count == 0 {
            return Err(Error::finished_early());
        }
        Ok(Some(Event::MessageEnd))
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        // A file has no header that lists its variables.
        None
    }

    fn is_idle(&self) -> bool {
        self.state != State::Started
    }
}
