//! Reads brpc frames.

use bytes::{Buf, Bytes};
use varwire_core::format::{Cursor, Framing, Gather, RawDecoder};
use varwire_core::throttle::Throttle;
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Name, Result, Variable, check_limit,
    forward_decoder,
};

use super::checksum::Checksum;
use super::{MAGIC, PREFIX_LEN, meta};
use crate::attachment::AttachmentReader;
use crate::{DecodeOptions, header};

/// Decodes a stream of brpc frames.
///
/// A request for another method gives [`ErrorKind::UnknownMethod`] with its call id. The decoder
/// then passes over that frame and goes on, so a server can answer and keep the connection. With
/// [`skip_bad_calls`](DecodeOptions::skip_bad_calls), it does so after any fault within one call.
///
/// A checksum that the peer sends is verified. One that covers the attachment covers all of it, so
/// the variables of such a message count as verified only with the last of them.
#[derive(Debug)]
pub struct Decoder(RawDecoder<Frames>);

impl Decoder {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self::with_options(DecodeOptions::default())
    }

    /// A decoder with these settings.
    pub fn with_options(options: DecodeOptions) -> Self {
        Self(RawDecoder::new(
            Frames {
                options,
                ..Frames::default()
            },
            0,
        ))
    }
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}

#[derive(Debug, Default)]
struct Frames {
    options: DecodeOptions,
    state: State,
    gather: Gather,
    /// Filled by the meta and the header, then handed out.
    envelope: Envelope,
    call_id: Option<u64>,
    frame_end: u64,
    /// Whether the meta could be parsed, so that the call can fail alone.
    is_addressed: bool,
    attachment: AttachmentReader,
    /// Until it has been verified.
    checksum: Option<Checksum>,
    throttle: Throttle,
    /// The memory that the throttle has admitted for the meta and the header.
    admitted_len: u64,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Prefix,
    Meta {
        len: usize,
    },
    Header {
        len: usize,
    },
    /// The header is read, and the values wait for their memory.
    Admission,
    Attachment,
    /// Passing over a call that has failed.
    Discard {
        missing: u64,
    },
}

impl Frames {
    fn read_prefix(&mut self, prefix: [u8; PREFIX_LEN], offset: u64) -> Result<State> {
        check_magic(&prefix, offset)?;
        let mut lengths = &prefix[MAGIC.len()..];
        let (body_len, meta_len) = (lengths.get_u32(), lengths.get_u32());
        if meta_len > body_len {
            let reason = format!("the meta takes {meta_len} bytes of a body of {body_len}");
            return Err(Error::malformed(reason).at(offset + 8));
        }
        check_limit!(self.options.limits, max_header_len, meta_len)
            .map_err(|e| e.at(offset + 8))?;
        self.frame_end = offset + PREFIX_LEN as u64 + u64::from(body_len);
        Ok(State::Meta {
            len: meta_len as usize,
        })
    }

    fn read_meta(&mut self, meta: &[u8], offset: u64) -> Result<State> {
        let rest_len = self.frame_end - offset - meta.len() as u64;
        self.call_id = meta::read_call_id(meta, offset)?;
        self.is_addressed = true;
        self.envelope = Envelope::default();
        self.envelope.call_id = self.call_id;
        let meta::Body {
            attachment_len,
            checksum,
        } = meta::read(meta, offset, &self.options.limits, &mut self.envelope)?;
        self.checksum = checksum;
        if self.envelope.error.is_some() && rest_len > 0 {
            return Err(ErrorKind::TrailingBytes { len: rest_len }.into());
        }
        let Some(len) = rest_len.checked_sub(attachment_len) else {
            let reason =
                format!("attachment_size is {attachment_len}, but {rest_len} bytes follow");
            return Err(Error::malformed(reason).at(offset));
        };
        check_limit!(self.options.limits, max_header_len, meta.len() as u64 + len)?;
        Ok(State::Header { len: len as usize })
    }

    fn read_header(&mut self, header: &Bytes, offset: u64) -> Result<State> {
        self.see_values(header);
        if let Some(checksum) = self
            .checksum
            .take_if(|checksum| !checksum.covers_attachment)
        {
            checksum.verify()?;
        }
        let variables = match self.envelope.error {
            Some(_) => Vec::new(),
            None => header::read(header, offset, &self.options, &mut self.envelope)?,
        };
        self.attachment = AttachmentReader::new(variables, Some(self.frame_end));
        // Without variables there is no attachment to wait for.
        self.end_values()?;
        Ok(State::Admission)
    }

    /// The next `len` bytes, once they have arrived and there is memory for them and for what
    /// `parsed_len` says they become.
    fn take_admitted(
        &mut self,
        input: &mut Bytes,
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

    fn admits_values(&mut self) -> bool {
        let variables = self.attachment.upcoming();
        // A server that keeps row ids copies them, so as to free the header that they lie in.
        let rows = variables
            .iter()
            .filter_map(|(_, description)| description.rows());
        let ids_len = rows.map(|rows| rows.id_bytes().len() as u64).sum();
        self.throttle.admits_rest(variables, ids_len)
    }

    fn next_variable(&mut self, input: &mut Bytes, input_end: u64) -> Result<Option<Event>> {
        let event = self.attachment.next_variable(input, input_end)?;
        if let Some(Event::VariableStart(_, description)) = &event {
            // The length prefix was checked to be this.
            self.see_values(&description.byte_len().to_le_bytes());
        }
        Ok(event)
    }

    /// Forgets the current call, and frees its memory.
    fn end_call(&mut self, next: State) {
        self.state = next;
        self.call_id = None;
        self.is_addressed = false;
        self.attachment = AttachmentReader::default();
        self.checksum = None;
        self.admitted_len = 0;
    }
}

impl Framing for Frames {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        let input_end = input.position() + input.len() as u64;
        loop {
            let offset = input_end - (input.len() + self.gather.held().len()) as u64;
            self.state = match self.state {
                State::Prefix => match self.gather.take_array(input)? {
                    Some(prefix) => self.read_prefix(prefix, offset)?,
                    None => return check_magic(self.gather.held(), offset).map(|()| None),
                },
                State::Meta { len } => match self.take_admitted(input, len, meta::parsed_len)? {
                    Some(meta) => self.read_meta(&meta, offset)?,
                    None => return Ok(None),
                },
                State::Header { len } => {
                    match self.take_admitted(input, len, header::parsed_len)? {
                        Some(header) => self.read_header(&header, offset)?,
                        None => return Ok(None),
                    }
                }
                State::Admission => {
                    if self.throttle.is_metering() && !self.admits_values() {
                        return Ok(None);
                    }
                    self.state = State::Attachment;
                    return Ok(Some(Event::MessageStart(std::mem::take(
                        &mut self.envelope,
                    ))));
                }
                State::Attachment if !self.attachment.upcoming().is_empty() => {
                    return self.next_variable(input, input_end);
                }
                State::Attachment if offset < self.frame_end => {
                    return Err(ErrorKind::TrailingBytes {
                        len: self.frame_end - offset,
                    }
                    .into());
                }
                State::Attachment => {
                    self.end_call(State::Prefix);
                    return Ok(Some(Event::MessageEnd));
                }
                State::Discard { missing: 0 } => State::Prefix,
                State::Discard { .. } if input.is_empty() => return Ok(None),
                State::Discard { missing } => {
                    let len = missing.min(input.len() as u64);
                    input.advance(len as usize);
                    State::Discard {
                        missing: missing - len,
                    }
                }
            };
        }
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Cursor, out: &mut Vec<(Name, Variable)>) {
        let input_end = input.position() + input.len() as u64;
        if self.checksum.is_none() && !self.throttle.is_metering() {
            self.attachment.take_whole(input, input_end, out);
        }
    }

    #[inline]
    fn see_values(&mut self, values: &[u8]) {
        if let Some(checksum) = &mut self.checksum {
            checksum.update(values);
        }
    }

    #[inline]
    fn end_values(&mut self) -> Result<()> {
        match self
            .checksum
            .take_if(|_| self.attachment.upcoming().is_empty())
        {
            Some(checksum) => checksum.verify(),
            None => Ok(()),
        }
    }

    fn recover(&mut self, error: &Error, position: u64) -> bool {
        let is_other_method = matches!(error.kind(), ErrorKind::UnknownMethod { .. });
        if !self.is_addressed || !(self.options.skip_bad_calls || is_other_method) {
            return false;
        }
        self.gather = Gather::default();
        self.envelope = Envelope::default();
        self.end_call(State::Discard {
            missing: self.frame_end - position,
        });
        true
    }

    fn throttle(&mut self) -> Option<&mut Throttle> {
        Some(&mut self.throttle)
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        let held = self.gather.held().len();
        let missing = match self.state {
            _ if self.is_idle() => return Ok(None),
            State::Prefix => (PREFIX_LEN - held) as u64,
            State::Meta { len } | State::Header { len } => (len - held) as u64,
            State::Discard { missing } => missing,
            State::Admission | State::Attachment => {
                self.attachment.finish()?;
                return Err(Error::finished_early());
            }
        };
        Err(Error::from(ErrorKind::Truncated { missing }))
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.attachment.upcoming())
    }

    fn is_idle(&self) -> bool {
        matches!(self.state, State::Prefix | State::Discard { missing: 0 })
            && self.gather.held().is_empty()
    }

    fn call_id(&self) -> Option<u64> {
        self.call_id
    }
}

/// Checks as much of the magic as has arrived, so that a stranger is turned away at once.
fn check_magic(start: &[u8], offset: u64) -> Result<()> {
    if start
        .iter()
        .zip(MAGIC)
        .all(|(&found, expected)| found == expected)
    {
        return Ok(());
    }
    Err(Error::malformed("not a brpc frame: it does not start with PRPC").at(offset))
}
