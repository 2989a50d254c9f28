//! Writes brpc frames.

use varwire_core::format::{Delivery, check_outline};
use varwire_core::{Buffer, Error, Message, Outline, Pieces, Result, check_limit};

use super::meta::Meta;
use super::{MAGIC, PREFIX_LEN};
use crate::EncodeOptions;
use crate::attachment::{self, AttachmentWriter};
use crate::header::Header;
use crate::proto::Sizes;

/// brpc holds sizes in an `int32`.
const MAX_BODY_LEN: u64 = i32::MAX as u64;

/// Encodes messages as brpc frames.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    attachment: AttachmentWriter,
}

/// A frame that has been checked and measured.
struct Plan<'a> {
    meta: (Meta<'a>, Sizes),
    /// An error reply has none.
    header: Option<(Header<'a>, Sizes)>,
    body_len: u64,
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

    /// The exact size of a message's frame, without encoding it. Fails as encoding would.
    pub fn encoded_len(&self, outline: Outline<'_>) -> Result<u64> {
        Ok(PREFIX_LEN as u64 + self.plan(outline)?.body_len)
    }

    /// Writes everything before the attachment.
    fn write_front(
        &self,
        outline: Outline<'_>,
        delivery: Delivery,
        out: &mut Pieces,
    ) -> Result<()> {
        let Plan {
            meta: (meta, meta_sizes),
            header,
            body_len,
        } = self.plan(outline)?;
        let mut front_len = PREFIX_LEN as u64 + meta_sizes.len();
        let mut attachment_len = 0;
        if let Some((header, sizes)) = &header {
            front_len += sizes.merged_len();
            attachment_len = header.attachment_merged_len;
        }
        Pieces::check_headroom(front_len + delivery.copied_now(attachment_len))?;
        out.reserve(front_len + attachment_len);
        out.push_copy(&MAGIC);
        out.push_copy(&(body_len as u32).to_be_bytes());
        out.push_copy(&(meta_sizes.len() as u32).to_be_bytes());
        meta_sizes.write(&meta, out)?;
        if let Some((header, sizes)) = header {
            sizes.write(&header, out)?;
        }
        Ok(())
    }

    fn plan<'a>(&self, outline: Outline<'a>) -> Result<Plan<'a>> {
        let envelope = outline.envelope();
        let header = if envelope.error.is_some() {
            self.check_error_reply(outline)?;
            None
        } else {
            let header = Header::new(outline, &self.options)?;
            let sizes = Sizes::of(&header)?;
            Some((header, sizes))
        };
        let (attachment_len, header_len) = header.as_ref().map_or((0, 0), |(header, sizes)| {
            (header.attachment_len, sizes.len())
        });
        let meta = Meta {
            envelope,
            attachment_len,
        };
        let meta_sizes = Sizes::of(&meta)?;
        let body_len = attachment_len.saturating_add(meta_sizes.len() + header_len);
        if body_len > MAX_BODY_LEN {
            return Err(Error::unrepresentable(format_args!(
                "the message takes {body_len} bytes, and a brpc frame holds at most {MAX_BODY_LEN}"
            )));
        }
        check_limit!(
            self.options.limits,
            max_header_len,
            meta_sizes.len() + header_len
        )?;
        Ok(Plan {
            meta: (meta, meta_sizes),
            header,
            body_len,
        })
    }

    fn check_error_reply(&self, outline: Outline<'_>) -> Result<()> {
        check_outline(outline, &self.options.limits)?;
        let envelope = outline.envelope();
        let has_more = !envelope.name.is_empty() || !envelope.recv.is_empty() || !envelope.is_reply;
        if envelope.error.as_ref().is_some_and(|error| error.code == 0) {
            Err(Error::unrepresentable("brpc reads error code 0 as success"))
        } else if outline.variables().len() > 0 || has_more && !self.options.lossy {
            Err(Error::unrepresentable(
                "a brpc error is a reply without names or variables",
            ))
        } else {
            Ok(())
        }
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

    fn finish(&mut self, _: &mut Pieces) -> Result<()> {
        self.attachment.finish()
    }

    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.attachment.reset();
        self.write_front(message.outline(), Delivery::AtOnce, out)?;
        attachment::write_whole(message, out);
        Ok(())
    }
}
