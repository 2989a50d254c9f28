//! Reads frames.

use bytes::Bytes;
use varwire_core::memory::try_with_capacity;
use varwire_core::throttle::Throttle;
use varwire_core::{Description, Envelope, Error, Event, Message, Name, Result, Stored, Variable};

use crate::DecodeOptions;
use crate::front::FrontReader;
use crate::header::Contents;
use crate::index::IndexReader;
use crate::section::{SectionReader, Step, trailer_len};

/// Decodes a stream of frames. Raw values are slices of the input, so if that is aligned to 64, so
/// are they.
#[derive(Debug, Default)]
pub struct Decoder {
    state: State,
    position: u64,
    frame_start: u64,
    call_id: Option<u64>,
    front: FrontReader,
    index: IndexReader,
    section: SectionReader,
    /// Held until the index sections have completed the descriptions.
    envelope: Envelope,
    contents: Contents,
    upcoming: std::vec::IntoIter<(Name, Description)>,
    /// The variable whose values are being read.
    name: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Front,
    /// The header is read, and the sections wait for their memory.
    Admission,
    Indexes {
        done: usize,
    },
    Between,
    Values,
    Failed,
}

impl Decoder {
    /// A decoder that checks everything, with the default limits.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// A decoder with these settings.
    pub fn with_options(options: DecodeOptions) -> Self {
        let mut decoder = Self::default();
        decoder.section.options = options;
        decoder
    }

    /// `input_end` is the position of the end of `input`.
    #[inline(always)]
    fn step(&mut self, input: &mut Bytes, input_end: u64) -> Result<Option<Event>> {
        match self.state {
            State::Front | State::Admission | State::Indexes { .. } => {
                if !self.read_outline(input, input_end)? {
                    return Ok(None);
                }
                self.upcoming = std::mem::take(&mut self.contents.variables).into_iter();
                self.state = State::Between;
                Ok(Some(Event::MessageStart(std::mem::take(
                    &mut self.envelope,
                ))))
            }
            State::Between => {
                let (chunked, position) = (self.is_next_chunked(), input_end - input.len() as u64);
                let Some((name, description)) = self.upcoming.next() else {
                    (self.state, self.frame_start, self.call_id) = (State::Front, position, None);
                    if self.section.throttle.is_metering() {
                        self.free_memory();
                    }
                    return Ok(Some(Event::MessageEnd));
                };
                self.section
                    .begin(description.byte_len(), chunked, position);
                (self.state, self.name) = (State::Values, name.clone());
                Ok(Some(Event::VariableStart(name, description)))
            }
            State::Values => Ok(match self.section.next(input)? {
                Step::Dry => None,
                Step::Data(data) => Some(Event::Data(data)),
                Step::End => {
                    self.state = State::Between;
                    Some(Event::VariableEnd)
                }
            }),
            State::Failed => Err(Error::already_failed()),
        }
    }

    /// Returns whether the front and the index sections have arrived.
    #[inline]
    fn read_outline(&mut self, input: &mut Bytes, input_end: u64) -> Result<bool> {
        if self.state == State::Front {
            let limits = &self.section.options.limits;
            let front = self.front.read(
                input,
                self.frame_start,
                limits,
                &mut self.section.throttle,
                &mut self.envelope,
                &mut self.contents,
            );
            self.call_id = self.envelope.call_id;
            let Some(seeds) = front? else {
                return Ok(false);
            };
            (self.section.seeds, self.section.chunk_len) = (seeds, self.contents.chunk_len);
            self.state = State::Admission;
        }
        if self.state == State::Admission {
            let throttle = &mut self.section.throttle;
            if throttle.is_metering()
                && !throttle.admits_rest(&self.contents.variables, self.contents.working_len())
            {
                return Ok(false);
            }
            self.state = State::Indexes { done: 0 };
        }
        while let State::Indexes { done } = self.state
            && let Some(index) = self.contents.indexes.get(done)
        {
            let description = &mut self.contents.variables[index.variable].1;
            if !self
                .index
                .read(index, description, &mut self.section, input, input_end)?
            {
                return Ok(false);
            }
            self.state = State::Indexes { done: done + 1 };
        }
        Ok(true)
    }

    #[inline(always)]
    fn read_whole(&mut self, input: &mut Bytes, input_end: u64) -> Result<Option<Message>> {
        if !self.read_outline(input, input_end)? || self.contents.chunked.contains(&true) {
            return Ok(None);
        }
        let padded_len =
            |(_, found): &(_, Description)| found.byte_len() + trailer_len(found.byte_len()) as u64;
        if self
            .contents
            .variables
            .iter()
            .map(padded_len)
            .fold(0, u64::saturating_add)
            > input.len() as u64
        {
            return Ok(None);
        }
        self.state = State::Between;
        let mut variables = try_with_capacity(self.contents.variables.len())?;
        for (name, description) in self.contents.variables.drain(..) {
            let len = description.byte_len();
            self.section
                .check_whole(input, len, input_end - input.len() as u64)
                .map_err(|error| error.in_variable(&name))?;
            variables.push((
                name,
                Variable::split_from(description, input, trailer_len(len)),
            ));
        }
        (self.state, self.frame_start, self.call_id) =
            (State::Front, input_end - input.len() as u64, None);
        Ok(Some(Message::from_distinct(
            std::mem::take(&mut self.envelope),
            variables,
        )))
    }

    /// Frees what is otherwise kept for the next frame, since no budget counts it any longer.
    #[cold]
    fn free_memory(&mut self) {
        if self.contents.chunk_len > 0 {
            varwire_compress::free_workspace();
        }
        self.front = FrontReader::default();
        self.contents = Contents::default();
        self.upcoming = Vec::new().into_iter();
        self.section.close();
    }

    #[inline]
    fn is_next_chunked(&self) -> bool {
        let chunked = &self.contents.chunked;
        chunked.get(chunked.len() - self.upcoming.len()) == Some(&true)
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let error = match self.state {
            State::Indexes { done } => {
                error.in_variable(&self.contents.variables[self.contents.indexes[done].variable].0)
            }
            State::Values => error.in_variable(&self.name),
            _ => error,
        };
        self.state = State::Failed;
        self.free_memory();
        error.at(self.position).in_call(self.call_id)
    }
}

impl varwire_core::Decoder for Decoder {
    #[inline(always)]
    fn next_event(&mut self, input: &mut Bytes) -> Result<Option<Event>> {
        let input_end = self.position + input.len() as u64;
        let event = self.step(input, input_end);
        self.position = input_end - input.len() as u64;
        event.map_err(|error| self.fail(error))
    }

    #[inline]
    fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        let input_end = self.position + input.len() as u64;
        let filled = match self.state {
            State::Values => self.section.fill(input, window),
            State::Failed => Err(Error::already_failed()),
            _ => Ok(0),
        };
        self.position = input_end - input.len() as u64;
        filled.map_err(|error| self.fail(error))
    }

    #[inline(always)]
    fn take_message(&mut self, input: &mut Bytes) -> Result<Option<Message>> {
        if self.state != State::Front || self.section.throttle.is_metering() {
            return Ok(None);
        }
        let input_end = self.position + input.len() as u64;
        let message = self.read_whole(input, input_end);
        self.position = input_end - input.len() as u64;
        message.map_err(|error| self.fail(error))
    }

    #[inline]
    fn throttle(&mut self) -> Option<&mut Throttle> {
        Some(&mut self.section.throttle)
    }

    fn refuse(&mut self, error: Error) -> Error {
        error.at(self.position).in_call(self.call_id)
    }

    fn skip_values(&mut self) {
        if self.state == State::Values {
            self.section.skip();
        }
    }

    #[inline]
    fn missing_len(&self) -> u64 {
        if self.state == State::Values {
            self.section.missing_len()
        } else {
            0
        }
    }

    #[inline]
    fn raw_len(&self) -> u64 {
        if self.state == State::Values {
            self.section.raw_len()
        } else {
            0
        }
    }

    fn accept_raw(&mut self, values: &[u8]) -> Result<()> {
        if self.state == State::Failed {
            return Err(Error::already_failed());
        }
        if values.len() as u64 > self.raw_len() {
            return Err(self.fail(Error::beyond_raw()));
        }
        self.section.accept_raw(values);
        self.position += values.len() as u64;
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        let error = match self.state {
            State::Front if self.front.is_idle() => return Ok(None),
            State::Front => self.front.truncated(),
            State::Failed => Error::already_failed(),
            _ => self
                .section
                .truncated()
                .unwrap_or_else(Error::finished_early),
        };
        Err(self.fail(error))
    }

    #[inline]
    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.upcoming.as_slice())
    }

    fn stored(&self) -> Option<Stored> {
        Some(self.section.stored())
    }

    #[inline]
    fn position(&self) -> u64 {
        self.position
    }

    fn is_idle(&self) -> bool {
        self.state == State::Front && self.front.is_idle()
    }
}
