//! Writes a message as a header, which describes its variables, and an attachment of their values.

use varwire_core::format::Delivery;
use varwire_core::{Buffer, Error, Message, Outline, Pieces, Result, check_limit};

use crate::EncodeOptions;
use crate::attachment::{self, AttachmentWriter};
use crate::header::Header;

/// The header and the attachment of a whole message, in that order.
///
/// # Errors
/// Fails if the message is over a limit, if it holds something that Paddle's wire has no place for
/// or that Paddle cannot receive (see [`EncodeOptions`]), or if memory runs out.
#[inline]
pub fn encode(message: &Message, options: &EncodeOptions) -> Result<(Pieces, Pieces)> {
    let mut header = Pieces::new();
    let mut attachment = Pieces::new();
    start_message(
        message.outline(),
        options,
        Delivery::AtOnce,
        &mut header,
        &mut attachment,
    )?;
    attachment::write_whole(message, &mut attachment);
    Ok((header, attachment))
}

/// The exact lengths of the header and the attachment, in that order, without encoding them.
///
/// # Errors
/// Fails as [`encode`] would.
pub fn encoded_lens(outline: Outline<'_>, options: &EncodeOptions) -> Result<(u64, u64)> {
    let header = plan_header(outline, options)?;
    Ok((header.len(), header.attachment_len))
}

/// Encodes values that come piece by piece. Its output is the attachment, and
/// [`take_header`](Self::take_header) gives the other part.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    /// The header of the message that was last started, until it is taken.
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
        start_message(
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
    fn finish(&mut self, _out: &mut Pieces) -> Result<()> {
        self.attachment.finish()
    }
}

/// Writes the header of a message, and reserves memory for its attachment.
///
/// This and [`plan_header`] are always inlined, because moving their results would be a good part
/// of the time that a small message takes.
#[inline(always)]
fn start_message(
    outline: Outline<'_>,
    options: &EncodeOptions,
    delivery: Delivery,
    header_out: &mut Pieces,
    attachment_out: &mut Pieces,
) -> Result<()> {
    let header = plan_header(outline, options)?;
    let copied_len = header.merged_len() + delivery.copied_now(header.attachment_merged_len);
    Pieces::check_headroom(copied_len)?;

    attachment_out.reserve(header.attachment_merged_len);
    header.write(header_out)
}

/// Checks that the two parts can hold a message, and measures them.
#[inline(always)]
fn plan_header<'a>(outline: Outline<'a>, options: &EncodeOptions) -> Result<Header<'a>> {
    // These travel in the brpc frame around the two parts, and here there is no such frame.
    let envelope = outline.envelope();
    let needs_frame = envelope.error.is_some() || !envelope.metadata.is_empty();
    if needs_frame && !options.lossy {
        let reason = "Paddle's header has no place for metadata or an error";
        return Err(Error::unrepresentable(reason));
    }

    let header = Header::new(outline, options)?;
    check_limit!(options.limits, max_header_len, header.len())?;
    Ok(header)
}
