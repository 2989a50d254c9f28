//! Reads brpc frames.

use bytes::{Buf, Bytes};
use varwire_core::support::{Framing, Gather, RawDecoder, malformed};
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Name, Result, Variable, check_limit,
    forward_decoder,
};

use super::{MAGIC, PREFIX_LEN, meta};
use crate::attachment::AttachmentReader;
use crate::{DecodeOptions, header};

/// Decodes a stream of brpc frames.
///
/// A request for another method gives [`ErrorKind::UnknownMethod`] with its call id. The decoder
/// then passes over that frame and goes on, so a server can answer and keep the connection.
#[derive(Debug)]
pub struct Decoder(RawDecoder<Frames>);

impl Decoder {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self::with_options(DecodeOptions::default())
    }

    /// A decoder with these settings.
    pub fn with_options(options: DecodeOptions) -> Self {
        Self(RawDecoder::new(Frames { options, ..Frames::default() }, 0))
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
    attachment: AttachmentReader,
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
    Attachment,
    /// Passing over a call to another method.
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
            return Err(malformed(reason).at(offset + 8));
        }
        check_limit!(self.options.limits, max_header_len, meta_len)
            .map_err(|e| e.at(offset + 8))?;
        self.frame_end = offset + PREFIX_LEN as u64 + u64::from(body_len);
        Ok(State::Meta { len: meta_len as usize })
    }

    fn read_meta(&mut self, meta: &[u8], offset: u64) -> Result<State> {
        let rest_len = self.frame_end - offset - meta.len() as u64;
        self.envelope = Envelope::default();
        let attachment_len = meta::read(meta, offset, &self.options.limits, &mut self.envelope);
        self.call_id = self.envelope.call_id;
        self.state = State::Discard { missing: rest_len };
        let attachment_len = attachment_len?;
        if self.envelope.error.is_some() && rest_len > 0 {
            return Err(ErrorKind::TrailingBytes { len: rest_len }.into());
        }
        let Some(len) = rest_len.checked_sub(attachment_len) else {
            let reason =
                format!("attachment_size is {attachment_len}, but {rest_len} bytes follow");
            return Err(malformed(reason).at(offset));
        };
        check_limit!(self.options.limits, max_header_len, meta.len() as u64 + len)?;
        Ok(State::Header { len: len as usize })
    }

    fn read_header(&mut self, header: &Bytes, offset: u64) -> Result<Event> {
        let variables = match self.envelope.error {
            Some(_) => Vec::new(),
            None => header::read(header, offset, &self.options, &mut self.envelope)?,
        };
        self.attachment = AttachmentReader::new(variables, Some(self.frame_end));
        self.state = State::Attachment;
        Ok(Event::MessageStart(std::mem::take(&mut self.envelope)))
    }
}

impl Framing for Frames {
    fn next_event(&mut self, input: &mut Bytes, input_end: u64) -> Result<Option<Event>> {
        loop {
            let offset = input_end - (input.len() + self.gather.held().len()) as u64;
            self.state = match self.state {
                State::Prefix => {
                    self.call_id = None;
                    match self.gather.take_array(input)? {
                        Some(prefix) => self.read_prefix(prefix, offset)?,
                        None => return check_magic(self.gather.held(), offset).map(|()| None),
                    }
                }
                State::Meta { len } => match self.gather.take(input, len)? {
                    Some(meta) => self.read_meta(&meta, offset)?,
                    None => return Ok(None),
                },
                State::Header { len } => {
                    let header = self.gather.take(input, len)?;
                    return header.map(|header| self.read_header(&header, offset)).transpose();
                }
                State::Attachment if !self.attachment.upcoming().is_empty() => {
                    return self.attachment.next_variable(input, input_end);
                }
                State::Attachment if offset < self.frame_end => {
                    return Err(ErrorKind::TrailingBytes { len: self.frame_end - offset }.into());
                }
                State::Attachment => {
                    self.state = State::Prefix;
                    return Ok(Some(Event::MessageEnd));
                }
                State::Discard { missing: 0 } => State::Prefix,
                State::Discard { .. } if input.is_empty() => return Ok(None),
                State::Discard { missing } => {
                    let len = missing.min(input.len() as u64);
                    input.advance(len as usize);
                    State::Discard { missing: missing - len }
                }
            };
        }
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Bytes, input_end: u64, out: &mut Vec<(Name, Variable)>) {
        self.attachment.take_whole(input, input_end, out);
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        let held = self.gather.held().len();
        let missing = match self.state {
            _ if self.is_idle() => return Ok(None),
            State::Prefix => (PREFIX_LEN - held) as u64,
            State::Meta { len } | State::Header { len } => (len - held) as u64,
            State::Discard { missing } => missing,
            State::Attachment => {
                self.attachment.finish()?;
                return Err(varwire_core::support::finished_early());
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
    if start.iter().zip(MAGIC).all(|(&found, expected)| found == expected) {
        return Ok(());
    }
    Err(malformed("not a brpc frame: it does not start with PRPC").at(offset))
}
