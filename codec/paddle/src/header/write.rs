//! Writes a header, a protobuf `MultiVariableMessage`, byte for byte as Paddle does.

use varwire_core::dist::Meshes;
use varwire_core::format::check_outline;
use varwire_core::{Outline, Pieces, Result};

use super::schema::multi_variable_message;
use super::{dist, variable};
use crate::proto::{Sink, Sizes, WriteFields};
use crate::rules::check_sendable;
use crate::{EncodeOptions, attachment};

/// The header of a message that has been checked and measured, and is ready to be written.
///
/// The *merged* part of a length is what gets copied into the output. The rest is large buffers,
/// which the output shares.
pub(crate) struct Header<'a> {
    content: Content<'a>,
    sizes: Sizes,
    /// The length of the attachment, which follows the header and holds the values.
    pub(crate) attachment_len: u64,
    /// The merged part of that, if each variable's values come in one piece.
    pub(crate) attachment_merged_len: u64,
}

/// What a header says.
struct Content<'a> {
    outline: Outline<'a>,
    /// The distinct meshes of the dist tensors, if there are any.
    meshes: Option<Box<Meshes>>,
}

impl<'a> Header<'a> {
    /// Fails if the message is over a limit, or if Paddle cannot receive one of its variables. The
    /// limit on the header's own length is left to the caller, which may add a frame to it.
    #[inline(always)]
    pub(crate) fn new(outline: Outline<'a>, options: &EncodeOptions) -> Result<Self> {
        let values_len = check_outline(outline, &options.limits)?;
        let prefixes_len = attachment::PREFIX_LEN * outline.variables().len() as u64;

        let mut attachment_merged_len = prefixes_len;
        for (name, description) in outline.variables() {
            check_sendable(description, options).map_err(|error| error.in_variable(name))?;
            attachment_merged_len += Pieces::merged_len(description.byte_len());
        }

        let meshes = Meshes::of(outline, &options.limits)?;
        let content = Content { outline, meshes };
        let sizes = Sizes::of(&content)?;
        Ok(Self {
            content,
            sizes,
            attachment_len: values_len.saturating_add(prefixes_len),
            attachment_merged_len,
        })
    }

    /// The length of the encoded header.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.sizes.len()
    }

    /// The merged part of that, which is all but long lists of row ids.
    #[inline]
    pub(crate) fn merged_len(&self) -> u64 {
        self.sizes.merged_len()
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Pieces) -> Result<()> {
        self.sizes.write(&self.content, out)
    }
}

impl WriteFields for Content<'_> {
    #[inline]
    fn write_fields(&self, sink: &mut impl Sink) -> Result<()> {
        let envelope = self.outline.envelope();
        let message_name = envelope.name.as_bytes();
        sink.bytes(multi_variable_message::MESSAGE_NAME, message_name);
        for (name, _) in self.outline.variables() {
            sink.bytes(multi_variable_message::SEND_VAR_NAMES, name.as_bytes());
        }
        for name in &envelope.recv {
            sink.bytes(multi_variable_message::RECV_VAR_NAMES, name.as_bytes());
        }

        for (name, description) in self.outline.variables() {
            sink.message(multi_variable_message::VAR_MESSAGES, |sink| {
                variable::write(name, description, self.meshes.as_deref(), sink)
            })?;
        }

        if let Some(meshes) = &self.meshes {
            for mesh in meshes.list() {
                sink.message(multi_variable_message::MESHES, |sink| {
                    dist::write_mesh(mesh, sink);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
