//! Reads a message from a header, which describes its variables, and an attachment of their values.

use bytes::Bytes;
use varwire_core::format::{Cursor, Framing, RawDecoder};
use varwire_core::memory::try_with_capacity;
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Event, Message, Name, Result, Variable,
    forward_decoder,
};

use crate::attachment::AttachmentReader;
use crate::{DecodeOptions, header};

/// The message in a whole header and attachment. Values and row ids are slices of them.
///
/// # Errors
/// Fails if the header is invalid or over a limit, if the attachment does not hold exactly the
/// values that the header describes, or if memory runs out. The offset of an error counts as if the
/// attachment followed the header.
#[inline]
pub fn decode(header: Bytes, mut attachment: Bytes, options: &DecodeOptions) -> Result<Message> {
    let mut envelope = Envelope::default();
    let descriptions = header::read(&header, 0, options, &mut envelope)?;
    let mut reader = AttachmentReader::new(descriptions, None);

    let mut variables = try_with_capacity(reader.upcoming().len())?;
    let mut input = Cursor::new(&mut attachment, header.len() as u64);
    reader.take_whole(&mut input, &mut variables);

    if !reader.upcoming().is_empty() || !input.is_empty() {
        // The rest of the attachment is at fault. A streaming decoder that starts there says how.
        let decoder = Decoder::starting_at(input.position(), envelope, reader);
        return varwire_core::Decoder::decode(decoder, attachment);
    }
    Ok(Message::from_distinct(envelope, variables))
}

/// Decodes an attachment that comes piece by piece. It is made from the header.
///
/// Only the transport knows where the attachment ends, so `MessageEnd` comes from `finish`.
/// Offsets count as if the attachment followed the header.
#[derive(Debug)]
pub struct Decoder(RawDecoder<AttachmentFraming>);

impl Decoder {
    /// Parses and validates `header`.
    ///
    /// # Errors
    /// Fails if the header is invalid or over a default limit, or if memory runs out.
    #[inline]
    pub fn new(header: Bytes) -> Result<Self> {
        Self::with_options(header, DecodeOptions::default())
    }

    /// Parses and validates `header` with these settings.
    ///
    /// # Errors
    /// Fails if the header is invalid or over a limit, or if memory runs out.
    #[inline]
    pub fn with_options(header: Bytes, options: DecodeOptions) -> Result<Self> {
        let mut envelope = Envelope::default();
        let descriptions = header::read(&header, 0, &options, &mut envelope)?;
        let reader = AttachmentReader::new(descriptions, None);
        Ok(Self::starting_at(header.len() as u64, envelope, reader))
    }

    /// A decoder whose first byte of input has the offset `position`.
    fn starting_at(position: u64, envelope: Envelope, attachment: AttachmentReader) -> Self {
        let framing = AttachmentFraming {
            envelope: Some(envelope),
            attachment,
            has_ended: false,
        };
        Self(RawDecoder::new(framing, position))
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}

/// Gives the events of one message, apart from those of its values, which [`RawDecoder`] adds.
#[derive(Debug)]
struct AttachmentFraming {
    /// The envelope, until `MessageStart` hands it out.
    envelope: Option<Envelope>,
    attachment: AttachmentReader,
    /// Whether `MessageEnd` has been given.
    has_ended: bool,
}

impl Framing for AttachmentFraming {
    #[inline]
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        // Asking first spares every later event the move of a large `Option`.
        if self.envelope.is_some() {
            return Ok(self.envelope.take().map(Event::MessageStart));
        }
        if self.attachment.upcoming().is_empty() && !input.is_empty() {
            let len = input.len() as u64;
            return Err(ErrorKind::TrailingBytes { len }.into());
        }
        self.attachment.next_variable(input)
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Cursor, out: &mut Vec<(Name, Variable)>) {
        self.attachment.take_whole(input, out);
    }

    #[inline]
    fn finish(&mut self) -> Result<Option<Event>> {
        self.attachment.finish()?;
        if self.envelope.is_some() {
            return Err(Error::finished_early());
        }
        if self.has_ended {
            return Ok(None);
        }
        self.has_ended = true;
        Ok(Some(Event::MessageEnd))
    }

    #[inline]
    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.attachment.upcoming())
    }

    fn is_idle(&self) -> bool {
        self.has_ended
    }
}
