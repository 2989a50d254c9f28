//! The header and the attachment as two separate parts, for a transport with its own framing.
//!
//! The call id and the direction of a message are the transport's to carry: they are not encoded.
//!
//! ```
//! use varwire_core::{Decoder, Message, Variable};
//! use varwire_paddle::parts;
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let (header, attachment) = parts::Encoder::new().encode_parts(&message)?;
//! let decoder = parts::Decoder::new(header.into_bytes()?)?;
//! assert_eq!(decoder.decode(attachment.into_bytes()?)?, message);
//! # Ok::<(), varwire_core::Error>(())
//! ```

use bytes::Bytes;
use varwire_core::support::{Framing, RawDecoder, reserve, unrepresentable};
use varwire_core::{
    Buffer, Description, Envelope, Error, ErrorKind, Event, Message, Name, Outline, Pieces, Result,
    check_limit, forward_decoder,
};

use crate::attachment::{AttachmentReader, AttachmentWriter};
use crate::header::{self, Header};
use crate::proto::Sizes;
use crate::{DecodeOptions, EncodeOptions};

/// Encodes the two parts. As a [`varwire_core::Encoder`] its output is the attachment, and
/// [`take_header`](Self::take_header) gives the other part.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    header: Pieces,
    attachment: AttachmentWriter,
}

impl Encoder {
    /// An encoder for a Paddle peer.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// An encoder with these settings.
    pub fn with_options(options: EncodeOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// The header and the attachment of a whole message.
    #[inline]
    pub fn encode_parts(&mut self, message: &Message) -> Result<(Pieces, Pieces)> {
        let attachment = varwire_core::Encoder::encode(self, message)?;
        Ok((self.take_header(), attachment))
    }

    /// The header of the message that was last started.
    #[inline]
    pub fn take_header(&mut self) -> Pieces {
        std::mem::take(&mut self.header)
    }

    /// The exact sizes of the header and the attachment, without encoding them.
    pub fn encoded_lens(&self, outline: &dyn Outline) -> Result<(u64, u64)> {
        self.plan(outline).map(|(header, sizes)| (sizes.len(), header.attachment_len))
    }

    #[inline]
    fn plan<'a>(&self, outline: &'a dyn Outline) -> Result<(Header<'a>, Sizes)> {
        let envelope = outline.envelope();
        if (envelope.error.is_some() || !envelope.metadata.is_empty()) && !self.options.lossy {
            return Err(unrepresentable("Paddle's header has no place for metadata or an error"));
        }
        let header = Header::new(outline, &self.options)?;
        let sizes = Sizes::of(&header)?;
        check_limit!(self.options.limits, max_header_len, sizes.len())?;
        Ok((header, sizes))
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: &dyn Outline, out: &mut Pieces) -> Result<()> {
        self.attachment.reset();
        self.header = Pieces::new();
        let (header, sizes) = self.plan(outline)?;
        sizes.write(&header, &mut self.header)?;
        reserve(out, header.attachment_merged_len);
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

/// Decodes one message: it is made from the header, and its input is the attachment.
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
        check_limit!(options.limits, max_header_len, header.len()).map_err(|error| error.at(0))?;
        let mut envelope = Envelope::default();
        let variables = header::read(&header, 0, &options, &mut envelope)?;
        let attachment = AttachmentReader::new(variables, None);
        let parts = Parts { envelope: Some(envelope), attachment, ended: false };
        Ok(Self(RawDecoder::new(parts, header.len() as u64)))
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
    fn next_event(&mut self, input: &mut Bytes, input_end: u64) -> Result<Option<Event>> {
        if self.envelope.is_some() {
            return Ok(self.envelope.take().map(Event::MessageStart));
        }
        if self.attachment.upcoming().is_empty() && !input.is_empty() {
            return Err(Error::from(ErrorKind::TrailingBytes { len: input.len() as u64 }));
        }
        self.attachment.next_variable(input, input_end)
    }

    #[inline]
    fn finish(&mut self) -> Result<Option<Event>> {
        self.attachment.finish()?;
        if self.envelope.is_some() {
            return Err(varwire_core::support::finished_early());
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
