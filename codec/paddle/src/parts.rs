//! The header and the attachment as two separate parts, for a transport with its own framing.
//!
//! The call id and the direction of a message are the transport's to carry: they are not encoded.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_paddle::parts;
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let (header, attachment) = parts::encode(&message, &Default::default())?;
//! let (header, attachment) = (header.into_bytes()?, attachment.into_bytes()?);
//! assert_eq!(parts::decode(header, attachment, &Default::default())?, message);
//! # Ok::<(), varwire_core::Error>(())
//! ```

use bytes::Bytes;
use varwire_core::format::{Cursor, Delivery, Framing, RawDecoder};
use varwire_core::memory::try_with_capacity;
use varwire_core::{
    Buffer, Description, Envelope, Error, ErrorKind, Event, Message, Name, Outline, Pieces, Result,
    Variable, check_limit, forward_decoder,
};

use crate::attachment::{self, AttachmentReader, AttachmentWriter};
use crate::header::{self, Header};
use crate::proto::Sizes;
use crate::{DecodeOptions, EncodeOptions};

/// The header and the attachment of a whole message.
#[inline]
pub fn encode(message: &Message, options: &EncodeOptions) -> Result<(Pieces, Pieces)> {
    let (mut header, mut attachment) = (Pieces::new(), Pieces::new());
    write_header(
        message.outline(),
        options,
        Delivery::AtOnce,
        &mut header,
        &mut attachment,
    )?;
    attachment::write_whole(message, &mut attachment);
    Ok((header, attachment))
}

/// The exact sizes of the header and the attachment, without encoding them.
pub fn encoded_lens(outline: Outline<'_>, options: &EncodeOptions) -> Result<(u64, u64)> {
    plan(outline, options).map(|(header, sizes)| (sizes.len(), header.attachment_len))
}

/// The message in a whole header and attachment. Values and row ids are slices of them.
#[inline]
pub fn decode(header: Bytes, mut attachment: Bytes, options: &DecodeOptions) -> Result<Message> {
    let mut envelope = Envelope::default();
    let mut reader = AttachmentReader::new(header::read(&header, 0, options, &mut envelope)?, None);
    let mut variables = try_with_capacity(reader.upcoming().len())?;
    let end = header.len() as u64 + attachment.len() as u64;
    reader.take_whole(&mut attachment, end, &mut variables);
    if !reader.upcoming().is_empty() || !attachment.is_empty() {
        // The rest is at fault, and a decoder says how.
        let rest = Decoder::resume(envelope, reader, end - attachment.len() as u64);
        return varwire_core::Decoder::decode(rest, attachment);
    }
    Ok(Message::from_distinct(envelope, variables))
}

#[inline(always)]
fn plan<'a>(outline: Outline<'a>, options: &EncodeOptions) -> Result<(Header<'a>, Sizes)> {
    let envelope = outline.envelope();
    if (envelope.error.is_some() || !envelope.metadata.is_empty()) && !options.lossy {
        return Err(Error::unrepresentable(
            "Paddle's header has no place for metadata or an error",
        ));
    }
    let header = Header::new(outline, options)?;
    let sizes = Sizes::of(&header)?;
    check_limit!(options.limits, max_header_len, sizes.len())?;
    Ok((header, sizes))
}

#[inline(always)]
fn write_header(
    outline: Outline<'_>,
    options: &EncodeOptions,
    delivery: Delivery,
    out: &mut Pieces,
    attachment: &mut Pieces,
) -> Result<()> {
    let (header, sizes) = plan(outline, options)?;
    Pieces::check_headroom(sizes.merged_len() + delivery.copied_now(header.attachment_merged_len))?;
    attachment.reserve(header.attachment_merged_len);
    sizes.write(&header, out)
}

/// Encodes values that come piece by piece. Its output is the attachment, and
/// [`take_header`](Self::take_header) gives the other part.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    header: Pieces,
    attachment: AttachmentWriter,
}

impl Encoder {
    /// An encoder for a Paddle peer.
    pub fn new() -> Self {
        Self::default()
    }

    /// An encoder with these settings.
    pub fn with_options(options: EncodeOptions) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    /// The header of the message that was last started.
    pub fn take_header(&mut self) -> Pieces {
        std::mem::take(&mut self.header)
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.attachment.reset();
        self.header = Pieces::new();
        write_header(
            outline,
            &self.options,
            Delivery::Later,
            &mut self.header,
            out,
        )?;
        self.attachment.start(outline, out);
        Ok(())
    }

    #[inline]
    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.attachment.write(values, out)
    }

    #[inline]
    fn finish(&mut self, _: &mut Pieces) -> Result<()> {
        self.attachment.finish()
    }
}

/// Decodes an attachment that comes piece by piece. It is made from the header.
///
/// Only the transport knows where the attachment ends, so `MessageEnd` comes from `finish`.
/// Offsets count as if the attachment followed the header.
#[derive(Debug)]
pub struct Decoder(RawDecoder<Parts>);

impl Decoder {
    /// Parses and validates `header`.
    #[inline]
    pub fn new(header: Bytes) -> Result<Self> {
        Self::with_options(header, DecodeOptions::default())
    }

    /// Parses and validates `header` with these settings.
    #[inline]
    pub fn with_options(header: Bytes, options: DecodeOptions) -> Result<Self> {
        let mut envelope = Envelope::default();
        let variables = header::read(&header, 0, &options, &mut envelope)?;
        Ok(Self::resume(
            envelope,
            AttachmentReader::new(variables, None),
            header.len() as u64,
        ))
    }

    fn resume(envelope: Envelope, attachment: AttachmentReader, position: u64) -> Self {
        Self(RawDecoder::new(
            Parts {
                envelope: Some(envelope),
                attachment,
                ended: false,
            },
            position,
        ))
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}

#[derive(Debug)]
struct Parts {
    envelope: Option<Envelope>,
    attachment: AttachmentReader,
    ended: bool,
}

impl Framing for Parts {
    #[inline]
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        let input_end = input.position() + input.len() as u64;
        if self.envelope.is_some() {
            return Ok(self.envelope.take().map(Event::MessageStart));
        }
        if self.attachment.upcoming().is_empty() && !input.is_empty() {
            return Err(Error::from(ErrorKind::TrailingBytes {
                len: input.len() as u64,
            }));
        }
        self.attachment.next_variable(input, input_end)
    }

    #[inline]
    fn take_whole(&mut self, input: &mut Cursor, out: &mut Vec<(Name, Variable)>) {
        let input_end = input.position() + input.len() as u64;
        self.attachment.take_whole(input, input_end, out);
    }

    #[inline]
    fn finish(&mut self) -> Result<Option<Event>> {
        self.attachment.finish()?;
        if self.envelope.is_some() {
            return Err(Error::finished_early());
        }
        Ok((!std::mem::replace(&mut self.ended, true)).then_some(Event::MessageEnd))
    }

    #[inline]
    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        Some(self.attachment.upcoming())
    }

    fn is_idle(&self) -> bool {
        self.ended
    }
}
