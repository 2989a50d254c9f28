//! Writes brpc frames: a prefix of lengths, brpc's meta, Paddle's header, and then the attachment,
//! which holds the values. The *front* of a frame is everything before the attachment.

use varwire_core::format::{Delivery, check_outline};
use varwire_core::{Buffer, CallError, Error, Message, Outline, Pieces, Result, check_limit};

use super::meta::Meta;
use super::prefix::Prefix;
use crate::EncodeOptions;
use crate::attachment::{self, AttachmentWriter};
use crate::header::Header;
use crate::proto::Sizes;

/// brpc holds the length of a frame's body in an `int32`.
const MAX_BODY_LEN: u64 = i32::MAX as u64;

/// Encodes messages as brpc frames.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    attachment: AttachmentWriter,
}

/// The front of a frame, checked and measured.
struct Front<'a> {
    prefix: Prefix,
    meta: Meta<'a>,
    meta_sizes: Sizes,
    /// An error reply has no header.
    header: Option<Header<'a>>,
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

    /// The exact length of a message's frame, without encoding it.
    ///
    /// # Errors
    /// Fails as encoding would: if the message is over a limit or takes 2 GiB or more, or if it
    /// holds something that a frame has no place for or that Paddle cannot receive.
    pub fn encoded_len(&self, outline: Outline<'_>) -> Result<u64> {
        let front = self.plan_front(outline)?;
        Ok(Prefix::LEN as u64 + u64::from(front.prefix.body_len))
    }

    /// Writes the front of a frame, and reserves memory for the attachment behind it.
    fn write_front(
        &self,
        outline: Outline<'_>,
        delivery: Delivery,
        out: &mut Pieces,
    ) -> Result<()> {
        let front = self.plan_front(outline)?;

        // Only the merged part of the output is copied. It shares large buffers.
        let mut front_merged_len = Prefix::LEN as u64 + front.meta_sizes.len();
        let mut attachment_merged_len = 0;
        if let Some(header) = &front.header {
            front_merged_len += header.merged_len();
            attachment_merged_len = header.attachment_merged_len;
        }
        Pieces::check_headroom(front_merged_len + delivery.copied_now(attachment_merged_len))?;
        out.reserve(front_merged_len + attachment_merged_len);

        front.prefix.write(out);
        front.meta_sizes.write(&front.meta, out)?;
        if let Some(header) = &front.header {
            header.write(out)?;
        }
        Ok(())
    }

    /// Checks that a frame can hold the message, and measures its parts.
    fn plan_front<'a>(&self, outline: Outline<'a>) -> Result<Front<'a>> {
        let envelope = outline.envelope();
        let header = match &envelope.error {
            Some(error) => {
                self.check_error_reply(outline, error)?;
                None
            }
            None => Some(Header::new(outline, &self.options)?),
        };
        let header_len = header.as_ref().map_or(0, Header::len);
        let attachment_len = header.as_ref().map_or(0, |header| header.attachment_len);

        let meta = Meta {
            envelope,
            attachment_len,
        };
        let meta_sizes = Sizes::of(&meta)?;
        let meta_len = meta_sizes.len();

        let body_len = attachment_len.saturating_add(meta_len + header_len);
        if body_len > MAX_BODY_LEN {
            return Err(Error::unrepresentable(format_args!(
                "the message takes {body_len} bytes, and a brpc frame holds at most {MAX_BODY_LEN}"
            )));
        }
        check_limit!(self.options.limits, max_header_len, meta_len + header_len)?;

        let prefix = Prefix {
            body_len: body_len as u32,
            meta_len: meta_len as u32,
        };
        Ok(Front {
            prefix,
            meta,
            meta_sizes,
            header,
        })
    }

    /// Fails unless the message that carries `error` fits in a frame that has only a meta.
    fn check_error_reply(&self, outline: Outline<'_>, error: &CallError) -> Result<()> {
        check_outline(outline, &self.options.limits)?;
        if error.code == 0 {
            return Err(Error::unrepresentable("brpc reads error code 0 as success"));
        }

        // A lossy encoder drops the names and makes it a reply, but it never drops variables.
        let envelope = outline.envelope();
        let has_variables = outline.variables().len() > 0;
        let is_bare_reply =
            envelope.is_reply && envelope.name.is_empty() && envelope.recv.is_empty();
        if has_variables || !(is_bare_reply || self.options.lossy) {
            let reason = "a brpc error is a reply without names or variables";
            return Err(Error::unrepresentable(reason));
        }
        Ok(())
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.attachment.reset();
        self.write_front(outline, Delivery::Later, out)?;
        self.attachment.start(outline, out);
        Ok(())
    }

    #[inline]
    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.attachment.write(values, out)
    }

    fn finish(&mut self, _out: &mut Pieces) -> Result<()> {
        self.attachment.finish()
    }

    /// This encoder never reads the values, so a step need not fit the cache. Long writes wake the
    /// peer less often. It is as long as an async writer may work without yielding.
    fn step_len(&self) -> usize {
        2 << 20
    }

    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.attachment.reset();
        self.write_front(message.outline(), Delivery::AtOnce, out)?;
        attachment::write_whole(message, out);
        Ok(())
    }
}
