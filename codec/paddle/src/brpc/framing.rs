//! The state machine that reads a stream of brpc frames, however it is cut into pieces.
//!
//! A brpc frame is one call or reply, in four parts:
//!
//! 1. the *prefix*, which gives the lengths;
//! 2. the *meta*, which is brpc's own header, with the method, the call id and any checksum;
//! 3. Paddle's *header*, which describes the variables;
//! 4. the *attachment*, which holds their values.
//!
//! This file reads all but the values, which [`RawDecoder`](varwire_core::format::RawDecoder)
//! passes to the caller.

use bytes::{Buf, Bytes};
use varwire_core::format::{Cursor, Framing, Gather};
use varwire_core::throttle::Throttle;
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Name, Result, Variable, check_limit,
};

use super::checksum::Checksum;
use super::meta;
use super::prefix::Prefix;
use crate::attachment::AttachmentReader;
use crate::{DecodeOptions, header};

/// Reads everything in a stream of frames that is not values.
#[derive(Debug, Default)]
pub(super) struct FrameReader {
    options: DecodeOptions,
    state: State,
    /// Holds the start of a prefix, meta or header that is cut across pieces of input.
    gather: Gather,
    /// The meta and the header fill it, and `MessageStart` hands it out.
    envelope: Envelope,
    /// The id of the current call, which errors still need after the envelope is gone.
    call_id: Option<u64>,
    /// The position in the stream just past the current frame.
    frame_end: u64,
    /// Whether the call id has been read from the meta. From then on an error reply can name its
    /// call, so the call can fail without ending the connection.
    can_fail_alone: bool,
    attachment: AttachmentReader,
    /// The checksum that the peer sent, until it has been verified.
    checksum: Option<Checksum>,
    /// Lets a server with a memory budget pause the decoder before it allocates.
    throttle: Throttle,
    /// The memory that the throttle has admitted for the meta and the header.
    admitted_len: u64,
}

/// What the reader waits for.
#[derive(Clone, Copy, Debug, Default)]
enum State {
    /// The start of a frame.
    #[default]
    Prefix,
    /// A meta of `len` bytes.
    Meta { len: usize },
    /// A header of `len` bytes.
    Header { len: usize },
    /// The throttle, which must admit the memory for the values before the message starts.
    Admission,
    /// The next variable, or the end of the frame.
    Attachment,
    /// The last `missing` bytes of a call that has failed, which are passed over.
    Discard { missing: u64 },
}

impl FrameReader {
    pub(super) fn new(options: DecodeOptions) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    /// Reads the prefix that starts at `offset`, and returns the next state.
    fn read_prefix(&mut self, bytes: &[u8; Prefix::LEN], offset: u64) -> Result<State> {
        let prefix = Prefix::read(bytes, offset, &self.options.limits)?;
        self.frame_end = offset + Prefix::LEN as u64 + u64::from(prefix.body_len);
        let len = prefix.meta_len as usize;
        Ok(State::Meta { len })
    }

    /// Reads the meta that starts at `offset`, and returns the next state.
    fn read_meta(&mut self, bytes: &[u8], offset: u64) -> Result<State> {
        self.call_id = meta::read_call_id(bytes, offset)?;
        self.can_fail_alone = true;

        self.envelope = Envelope::default();
        self.envelope.call_id = self.call_id;
        let limits = &self.options.limits;
        // The payload is what follows the meta: the header and the attachment.
        let payload = meta::read(bytes, offset, limits, &mut self.envelope)?;
        self.checksum = payload.checksum;

        let meta_len = bytes.len() as u64;
        debug_assert!(offset + meta_len <= self.frame_end);
        let payload_len = self.frame_end - offset - meta_len;
        if self.envelope.error.is_some() && payload_len > 0 {
            return Err(ErrorKind::TrailingBytes { len: payload_len }.into());
        }

        // The header has no length of its own. It takes what the attachment leaves.
        let attachment_len = payload.attachment_len;
        let Some(header_len) = payload_len.checked_sub(attachment_len) else {
            let reason =
                format!("attachment_size is {attachment_len}, but {payload_len} bytes follow");
            return Err(Error::malformed(reason).at(offset));
        };
        check_limit!(limits, max_header_len, meta_len + header_len)?;
        let len = header_len as usize;
        Ok(State::Header { len })
    }

    /// Reads the header that starts at `offset`, and returns the next state.
    fn read_header(&mut self, bytes: &Bytes, offset: u64) -> Result<State> {
        self.add_to_checksum(bytes);
        if let Some(checksum) = &self.checksum
            && !checksum.covers_attachment
        {
            self.verify_checksum()?;
        }

        // An error reply has no header.
        let variables = match self.envelope.error {
            Some(_) => Vec::new(),
            None => header::read(bytes, offset, &self.options, &mut self.envelope)?,
        };
        self.attachment = AttachmentReader::new(variables, Some(self.frame_end));

        // Without variables, the checksum has no attachment to wait for.
        if self.attachment.upcoming().is_empty() {
            self.verify_checksum()?;
        }
        Ok(State::Admission)
    }

    /// The next `len` bytes, once they have arrived and the throttle has admitted the memory for
    /// them. That includes what `parsed_len` says they will take when they are parsed. A throttle
    /// *meters* only if the reader has a budget. Otherwise there is nothing to ask.
    fn take_admitted(
        &mut self,
        input: &mut Cursor,
        len: usize,
        parsed_len: fn(&[u8]) -> u64,
    ) -> Result<Option<Bytes>> {
        if self.throttle.is_metering() {
            let admitted = self.throttle.admit_header(
                &mut self.gather,
                input,
                len,
                self.admitted_len,
                parsed_len,
            )?;
            let Some(admitted_len) = admitted else {
                return Ok(None);
            };
            self.admitted_len = admitted_len;
        }
        self.gather.take(input, len)
    }

    /// `MessageStart`, once the throttle has admitted the memory for the message's values.
    fn start_message(&mut self) -> Option<Event> {
        if self.throttle.is_metering() && !self.admit_values() {
            return None;
        }
        self.state = State::Attachment;
        let envelope = std::mem::take(&mut self.envelope);
        Some(Event::MessageStart(envelope))
    }

    /// Asks the throttle for the memory of the values, and returns whether it has been granted.
    fn admit_values(&mut self) -> bool {
        let variables = self.attachment.upcoming();

        // A server that keeps row ids copies them, so as to free the header that they lie in.
        let mut row_ids_len = 0;
        for (_, description) in variables {
            if let Some(rows) = description.rows() {
                row_ids_len += rows.id_bytes().len() as u64;
            }
        }
        // The header has been admitted already. This asks for the rest of the message.
        self.throttle.admits_rest(variables, row_ids_len)
    }

    /// The next variable's start once its length has arrived, or `MessageEnd` after the last one.
    fn next_attachment_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        if self.attachment.upcoming().is_empty() {
            return self.end_message(input.position());
        }

        let event = self.attachment.next_variable(input)?;
        if let Some(Event::VariableStart(_, description)) = &event {
            // In the attachment, a length comes before each variable's values, and the checksum
            // covers it. It has just been read, and was found to be `byte_len`.
            self.add_to_checksum(&description.byte_len().to_le_bytes());
        }
        Ok(event)
    }

    /// `MessageEnd`, unless the frame goes on after its last variable, which ended at `position`.
    fn end_message(&mut self, position: u64) -> Result<Option<Event>> {
        if position < self.frame_end {
            let len = self.frame_end - position;
            return Err(ErrorKind::TrailingBytes { len }.into());
        }
        self.forget_call();
        self.state = State::Prefix;
        Ok(Some(Event::MessageEnd))
    }

    /// Forgets the current call, and frees its memory.
    fn forget_call(&mut self) {
        self.call_id = None;
        self.can_fail_alone = false;
        self.attachment = AttachmentReader::default();
        self.checksum = None;
        self.admitted_len = 0;
    }

    #[inline]
    fn add_to_checksum(&mut self, bytes: &[u8]) {
        if let Some(checksum) = &mut self.checksum {
            checksum.update(bytes);
        }
    }

    /// Verifies the checksum and is done with it, if there is one.
    #[inline]
    fn verify_checksum(&mut self) -> Result<()> {
        match self.checksum.take() {
            Some(checksum) => checksum.verify(),
            None => Ok(()),
        }
    }
}

impl Framing for FrameReader {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        loop {
            // The part that is awaited starts with the bytes that have been gathered of it.
            let offset = input.position() - self.gather.held().len() as u64;
            match self.state {
                State::Prefix => {
                    let Some(bytes) = self.gather.take_array(input)? else {
                        Prefix::check_start(self.gather.held(), offset)?;
                        return Ok(None);
                    };
                    self.state = self.read_prefix(&bytes, offset)?;
                }
                State::Meta { len } => {
                    let Some(bytes) = self.take_admitted(input, len, meta::parsed_len)? else {
                        return Ok(None);
                    };
                    self.state = self.read_meta(&bytes, offset)?;
                }
                State::Header { len } => {
                    let Some(bytes) = self.take_admitted(input, len, header::parsed_len)? else {
                        return Ok(None);
                    };
                    self.state = self.read_header(&bytes, offset)?;
                }
                State::Admission => return Ok(self.start_message()),
                State::Attachment => return self.next_attachment_event(input),
                State::Discard { missing } => {
                    let skipped_len = missing.min(input.len() as u64);
                    input.advance(skipped_len as usize);
                    if skipped_len < missing {
                        let missing = missing - skipped_len;
                        self.state = State::Discard { missing };
                        return Ok(None);
                    }
                    self.state = State::Prefix;
                }
            }
        }
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Cursor, out: &mut Vec<(Name, Variable)>) {
        // Taking whole variables without events would bypass the checksum and the throttle.
        if self.checksum.is_none() && !self.throttle.is_metering() {
            self.attachment.take_whole(input, out);
        }
    }

    #[inline]
    fn see_values(&mut self, values: &[u8]) {
        self.add_to_checksum(values);
    }

    #[inline]
    fn end_values(&mut self) -> Result<()> {
        let was_last_variable = self.attachment.upcoming().is_empty();
        if was_last_variable {
            self.verify_checksum()?;
        }
        Ok(())
    }

    fn recover(&mut self, error: &Error, position: u64) -> bool {
        let is_other_method = matches!(error.kind(), ErrorKind::UnknownMethod { .. });
        let should_skip = is_other_method || self.options.skip_bad_calls;
        if !should_skip || !self.can_fail_alone {
            return false;
        }

        self.gather = Gather::default();
        self.envelope = Envelope::default();
        self.forget_call();

        debug_assert!(position <= self.frame_end);
        let missing = self.frame_end - position;
        self.state = State::Discard { missing };
        true
    }

    fn throttle(&mut self) -> Option<&mut Throttle> {
        Some(&mut self.throttle)
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if self.is_idle() {
            return Ok(None);
        }

        let held_len = self.gather.held().len();
        let missing = match self.state {
            State::Prefix => (Prefix::LEN - held_len) as u64,
            State::Meta { len } | State::Header { len } => (len - held_len) as u64,
            State::Discard { missing } => missing,
            State::Admission | State::Attachment => {
                self.attachment.finish()?;
                // No bytes are missing, but the caller has not taken the last events.
                return Err(Error::finished_early());
            }
        };
        Err(ErrorKind::Truncated { missing }.into())
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.attachment.upcoming())
    }

    fn is_idle(&self) -> bool {
        let is_between_frames = matches!(self.state, State::Prefix | State::Discard { missing: 0 });
        is_between_frames && self.gather.held().is_empty()
    }

    fn call_id(&self) -> Option<u64> {
        self.call_id
    }
}
