//! Reads a stream of frames.

use bytes::Bytes;
use varwire_core::format::Cursor;
use varwire_core::memory::try_with_capacity;
use varwire_core::throttle::Throttle;
use varwire_core::{Description, Error, Event, Message, Name, Result, Stored, Variable};

use crate::contents::Contents;
use crate::front::FrontReader;
use crate::handover::Claim;
use crate::index::IndexReader;
use crate::seal::SealReader;
use crate::section::{Encoding, SectionReader, Step, trailer_len};
use crate::{DecodeOptions, DeferredChecksum, StoredChunk};

/// Decodes a stream of frames. Raw values are slices of the input, so if that is aligned to 64, so
/// are they.
///
/// If a frame is sealed, its seal is checked just before `MessageEnd`. Only then is it known that
/// all the variables come from one frame, and not from two that have equal headers.
#[derive(Debug, Default)]
pub struct Decoder {
    state: State,
    /// The number of input bytes consumed.
    position: u64,
    front: FrontReader,
    index: IndexReader,
    section: SectionReader,
    /// The current frame's header. Its envelope and variables move out at `MessageStart`.
    contents: Contents,
    /// The variables that have not started yet.
    upcoming: std::vec::IntoIter<(Name, Description)>,
    /// The current variable and call, for errors.
    variable_name: Name,
    call_id: Option<u64>,
}

/// The stages of a frame, in the order in which they come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    /// Reading the prefix and the header.
    #[default]
    Front,
    /// Waiting until a memory budget, if there is one, has room for the sections.
    Admission,
    /// Reading LoD offsets and row ids. `MessageStart` waits for them, since they are a part of the
    /// descriptions.
    Indexes { done_count: usize },
    /// The next event starts a variable, or ends the message once any seal has been read.
    BetweenVariables,
    /// Reading the values of a variable.
    Values,
    /// An error has been reported, and every later call fails.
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
        Self {
            section: SectionReader::new(options),
            ..Self::default()
        }
    }

    /// Whether the latest message that has started is in a sealed frame.
    pub fn is_sealed(&self) -> bool {
        self.contents.is_sealed
    }

    /// If the current variable is stored in chunks, the decoded size of each but the last. An
    /// encoder needs the same [`chunk_len`](crate::EncodeOptions::chunk_len) to take them.
    pub fn chunk_len(&self) -> Option<u32> {
        if self.state != State::Values {
            return None;
        }
        self.section.chunk_len()
    }

    /// The next chunk of the current variable, neither decompressed nor verified.
    ///
    /// It is `None` if more input is needed, and also if the variable is not
    /// [in chunks](Self::chunk_len) or has no more of them. Go on with `next_event` then.
    ///
    /// **`VariableEnd` does not vouch for chunks that were taken this way.** Each carries its own
    /// checksum: see [`StoredChunk`]. Nor can a seal vouch for them, since it covers decoded bytes.
    ///
    /// # Errors
    /// Fails if the chunk's header is invalid or names an unknown codec, or if `fill` has taken
    /// only a part of the chunk before it.
    pub fn next_stored(&mut self, input: &mut Bytes) -> Result<Option<StoredChunk>> {
        self.consume(input, |decoder, input| match decoder.state {
            State::Values => decoder.section.next_stored(input),
            State::Failed => Err(Error::already_failed()),
            _ => Ok(None),
        })
    }

    /// Right after `VariableStart`, asks the decoder not to compute the checksum of a raw variable.
    /// It is for a caller that can do so later and elsewhere, such as on a GPU.
    ///
    /// **`VariableEnd` then does not vouch for the values** if there is a
    /// [`deferred_checksum`](Self::deferred_checksum). A seal is still compared with that.
    #[doc(hidden)]
    pub fn defer_checksum(&mut self) {
        if self.state == State::Values {
            self.section.defer_check();
        }
    }

    /// Right after `VariableEnd`, the check that was left to the caller, if any.
    #[doc(hidden)]
    pub fn deferred_checksum(&self) -> Option<DeferredChecksum> {
        let mut checksum = self.section.deferred_checksum()?;
        checksum.call_id = self.call_id;
        Some(checksum)
    }

    /// Between two chunks of a variable, what the next one claims, or `None` if more input is
    /// needed. It is then decoded as usual, unless [`hand_over_chunk`](Self::hand_over_chunk) is
    /// called.
    #[doc(hidden)]
    pub fn peek_chunk(&mut self, input: &mut Bytes) -> Result<Option<Claim>> {
        let call_id = self.call_id;
        let claim = self.consume(input, |decoder, input| match decoder.state {
            State::Values => decoder.section.peek_chunk(input),
            State::Failed => Err(Error::already_failed()),
            _ => Ok(None),
        })?;
        Ok(claim.map(|claim| Claim { call_id, ..claim }))
    }

    /// Has `fill` and `accept_raw` deliver the payload of that chunk, unchecked and as it is stored.
    #[doc(hidden)]
    pub fn hand_over_chunk(&mut self) {
        self.section.hand_over_chunk();
    }

    /// Runs `read` on the input, and keeps track of the position and of failure.
    #[inline(always)]
    fn consume<T>(
        &mut self,
        input: &mut Bytes,
        read: impl FnOnce(&mut Self, &mut Cursor) -> Result<T>,
    ) -> Result<T> {
        let mut input = Cursor::new(input, self.position);
        let outcome = read(self, &mut input);
        self.position = input.position();
        outcome.map_err(|error| self.fail(error))
    }

    #[inline(always)]
    fn read_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        match self.state {
            State::Front | State::Admission | State::Indexes { .. } => {
                if !self.read_outline(input)? {
                    return Ok(None);
                }
                self.upcoming = std::mem::take(&mut self.contents.variables).into_iter();
                self.state = State::BetweenVariables;
                let envelope = std::mem::take(&mut self.contents.envelope);
                Ok(Some(Event::MessageStart(envelope)))
            }
            State::BetweenVariables => {
                let started_count = self.contents.encodings.len() - self.upcoming.len();
                let Some((name, description)) = self.upcoming.next() else {
                    if let Some(seal) = &mut self.section.seal
                        && seal.read(input)?.is_none()
                    {
                        return Ok(None);
                    }
                    self.end_message();
                    return Ok(Some(Event::MessageEnd));
                };
                let encoding = self.contents.encodings[started_count];
                self.section
                    .begin(description.byte_len(), encoding, input.position());
                self.variable_name = name.clone();
                self.state = State::Values;
                Ok(Some(Event::VariableStart(name, description)))
            }
            State::Values => match self.section.next(input)? {
                Step::NeedsInput => Ok(None),
                Step::Data(data) => Ok(Some(Event::Data(data))),
                Step::End => {
                    self.state = State::BetweenVariables;
                    Ok(Some(Event::VariableEnd))
                }
            },
            State::Failed => Err(Error::already_failed()),
        }
    }

    /// Reads what comes before the first values, and returns whether that is complete.
    #[inline]
    fn read_outline(&mut self, input: &mut Cursor) -> Result<bool> {
        let context = &mut self.section.context;
        if self.state == State::Front {
            let limits = &context.options.limits;
            let outcome = self
                .front
                .read(input, limits, &mut context.throttle, &mut self.contents);
            // The call id is read first, so even an error in the header can name it.
            self.call_id = self.contents.envelope.call_id;
            let Some(seeds) = outcome? else {
                return Ok(false);
            };
            context.seeds = seeds;
            context.chunk_len = self.contents.chunk_len;
            context.is_sealed = self.contents.is_sealed;
            self.state = State::Admission;
        }

        if self.state == State::Admission {
            if context.throttle.is_metering() {
                let working_len = self.contents.working_len();
                if !context
                    .throttle
                    .admits_rest(&self.contents.variables, working_len)
                {
                    return Ok(false);
                }
            }
            if self.contents.is_sealed {
                self.section.seal = Some(Box::new(SealReader::new(&self.contents)?));
            }
            self.state = State::Indexes { done_count: 0 };
        }

        while let State::Indexes { done_count } = &mut self.state
            && let Some(index) = self.contents.indexes.get(*done_count)
        {
            let (_, description) = &mut self.contents.variables[index.variable];
            if !self
                .index
                .read(index, description, &mut self.section, input)?
            {
                return Ok(false);
            }
            *done_count += 1;
        }
        Ok(true)
    }

    /// Reads a whole message without events, if all of its values lie raw in `input`. For a small
    /// message the events would be much of the work. If not, they go on from where this stopped.
    #[inline(always)]
    fn read_whole_message(&mut self, input: &mut Cursor) -> Result<Option<Message>> {
        if !self.read_outline(input)? || self.contents.is_sealed || !self.are_values_raw_in(input) {
            return Ok(None);
        }
        self.state = State::BetweenVariables;
        let mut variables = try_with_capacity(self.contents.variables.len())?;
        for (name, description) in self.contents.variables.drain(..) {
            let len = description.byte_len();
            self.section
                .check_whole(input, len)
                .map_err(|error| error.in_variable(&name))?;
            let variable = Variable::split_from(description, input, trailer_len(len));
            variables.push((name, variable));
        }
        let envelope = std::mem::take(&mut self.contents.envelope);
        self.end_message();
        Ok(Some(Message::from_distinct(envelope, variables)))
    }

    /// Whether every value section is raw, and `input` holds them all.
    #[inline(always)]
    fn are_values_raw_in(&self, input: &[u8]) -> bool {
        let mut sections_len = 0u64;
        for (_, description) in &self.contents.variables {
            let len = description.byte_len();
            sections_len = sections_len.saturating_add(len + trailer_len(len) as u64);
        }
        sections_len <= input.len() as u64 && !self.contents.encodings.contains(&Encoding::Chunks)
    }

    #[inline]
    fn end_message(&mut self) {
        self.state = State::Front;
        self.call_id = None;
        self.section.seal = None;
        // A budget stops counting a message's memory when it ends, so none may be kept.
        if self.section.context.throttle.is_metering() {
            self.free_memory();
        }
    }

    /// Moves past `len` bytes of raw values that the caller has taken from the input itself.
    fn advance_raw(&mut self, len: usize) -> Result<()> {
        if self.state == State::Failed {
            return Err(Error::already_failed());
        }
        if len as u64 > varwire_core::Decoder::raw_len(self) {
            return Err(self.fail(Error::beyond_raw()));
        }
        self.position += len as u64;
        Ok(())
    }

    /// Frees what is otherwise kept for the next frame.
    #[cold]
    fn free_memory(&mut self) {
        if self.contents.chunk_len > 0 {
            varwire_compress::free_workspace();
        }
        self.front = FrontReader::default();
        self.contents = Contents::default();
        self.upcoming = Vec::new().into_iter();
        self.section.free_memory();
    }

    /// The variable whose index or values are being read.
    fn current_variable(&self) -> Option<&Name> {
        match self.state {
            State::Indexes { done_count } => {
                let index = self.contents.indexes.get(done_count)?;
                let (name, _) = &self.contents.variables[index.variable];
                Some(name)
            }
            State::Values => Some(&self.variable_name),
            _ => None,
        }
    }

    /// Stops the decoder for good, and adds to `error` where that happened.
    #[cold]
    fn fail(&mut self, mut error: Error) -> Error {
        if let Some(name) = self.current_variable() {
            error = error.in_variable(name);
        }
        self.state = State::Failed;
        self.free_memory();
        error.at(self.position).in_call(self.call_id)
    }
}

impl varwire_core::Decoder for Decoder {
    #[inline(always)]
    fn next_event(&mut self, input: &mut Bytes) -> Result<Option<Event>> {
        self.consume(input, Self::read_event)
    }

    #[inline]
    fn fill(&mut self, input: &mut Bytes, window: &mut [u8]) -> Result<usize> {
        self.consume(input, |decoder, input| match decoder.state {
            State::Values => decoder.section.fill(input, window),
            State::Failed => Err(Error::already_failed()),
            _ => Ok(0),
        })
    }

    #[inline(always)]
    fn take_message(&mut self, input: &mut Bytes) -> Result<Option<Message>> {
        // Slices would keep all of the input alive, which a budget has not counted.
        if self.state != State::Front || self.section.context.throttle.is_metering() {
            return Ok(None);
        }
        self.consume(input, Self::read_whole_message)
    }

    #[inline]
    fn throttle(&mut self) -> Option<&mut Throttle> {
        Some(&mut self.section.context.throttle)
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
        match self.state {
            State::Values => self.section.missing_len(),
            _ => 0,
        }
    }

    #[inline]
    fn raw_len(&self) -> u64 {
        match self.state {
            State::Values => self.section.raw_len(),
            _ => 0,
        }
    }

    fn accept_raw(&mut self, values: &[u8]) -> Result<()> {
        self.advance_raw(values.len())?;
        self.section.accept_raw(values);
        Ok(())
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if self.is_idle() {
            return Ok(None);
        }
        let error = if self.state == State::Failed {
            Error::already_failed()
        } else if self.state == State::Front {
            self.front.truncated()
        } else if self.current_variable().is_some() {
            self.section.truncated()
        } else if let Some(seal) = &self.section.seal
            && self.state == State::BetweenVariables
            && self.upcoming.len() == 0
        {
            seal.truncated()
        } else {
            Error::finished_early()
        };
        Err(self.fail(error))
    }

    #[inline]
    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.upcoming.as_slice())
    }

    fn as_any(&mut self) -> Option<&mut dyn std::any::Any> {
        Some(self)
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
