//! Writes a header as Paddle does, and refuses what Paddle cannot receive.

use varwire_core::dist::Meshes;
use varwire_core::format::check_outline;
use varwire_core::{DType, Description, Error, Kind, Layout, Outline, Pieces, Result};

use super::{LOD_TENSOR, SELECTED_ROWS, dist, multi, variable};
use crate::proto::{Proto, Sink};
use crate::{EncodeOptions, dtype};

const PADDLE_MAX_RANK: usize = 9;

/// A message that has passed the checks for Paddle's wire.
pub(crate) struct Header<'a> {
    outline: Outline<'a>,
    meshes: Option<Box<Meshes>>,
    pub(crate) attachment_len: u64,
    /// The part of the attachment that is copied, if each value comes in one piece.
    pub(crate) attachment_merged_len: u64,
}

impl<'a> Header<'a> {
    #[inline]
    pub(crate) fn new(outline: Outline<'a>, options: &EncodeOptions) -> Result<Self> {
        let prefixes_len = 8 * outline.variables().len() as u64;
        let attachment_len = check_outline(outline, &options.limits)?.saturating_add(prefixes_len);
        let mut attachment_merged_len = prefixes_len;
        for (name, description) in outline.variables() {
            check(description, options).map_err(|error| error.in_variable(name))?;
            attachment_merged_len += Pieces::merged_len(description.byte_len());
        }
        Ok(Self {
            outline,
            meshes: Meshes::of(outline, &options.limits)?,
            attachment_len,
            attachment_merged_len,
        })
    }
}

impl Proto for Header<'_> {
    #[inline]
    fn fields(&self, sink: &mut impl Sink) -> Result<()> {
        let envelope = self.outline.envelope();
        sink.bytes(multi::MESSAGE_NAME, envelope.name.as_bytes());
        for (name, _) in self.outline.variables() {
            sink.bytes(multi::SEND_VAR_NAMES, name.as_bytes());
        }
        for name in &envelope.recv {
            sink.bytes(multi::RECV_VAR_NAMES, name.as_bytes());
        }
        for (name, description) in self.outline.variables() {
            sink.message(multi::VAR_MESSAGES, |sink| {
                variable_fields(name, description, self.meshes.as_deref(), sink)
            })?;
        }
        for mesh in self.meshes.iter().flat_map(|meshes| meshes.list()) {
            sink.message(multi::MESHES, |sink| dist::mesh_fields(mesh, sink))?;
        }
        Ok(())
    }
}

#[inline]
fn variable_fields(
    name: &str,
    description: &Description,
    meshes: Option<&Meshes>,
    sink: &mut impl Sink,
) -> Result<()> {
    let kind = if description.rows().is_some() {
        SELECTED_ROWS
    } else {
        LOD_TENSOR
    };
    sink.bytes(variable::VARNAME, name.as_bytes());
    sink.integer(variable::TYPE, kind as u64);
    sink.integer(variable::DATA_TYPE, dtype::to_code(description.dtype())?);
    sink.integers(variable::DIMS, description.shape());
    match (description.kind(), meshes) {
        (Kind::Dense(lod), _) if lod.is_empty() => {}
        (Kind::Dense(lod), _) => {
            sink.integer(variable::LOD_LEVEL, lod.levels().len() as u64);
            for offsets in lod.levels() {
                sink.message(variable::LOD, |sink| {
                    sink.integers(1, offsets);
                    Ok(())
                })?;
            }
        }
        (Kind::SelectedRows(rows), _) => {
            sink.integer(variable::SLR_HEIGHT, rows.height());
            sink.buffer(variable::DATA, rows.id_bytes());
        }
        (Kind::Dist(found), Some(meshes)) => sink.message(variable::DIST, |sink| {
            dist::fields(found, description.layout(), meshes, sink)
        })?,
        _ => {
            return Err(Error::unrepresentable(
                "Paddle's wire has no such kind of variable",
            ));
        }
    }
    Ok(())
}

#[inline]
fn check(description: &Description, options: &EncodeOptions) -> Result<()> {
    if description.dist().is_none() {
        check_layout(description, options)?;
    }
    check_rank(description, options)?;
    match (
        description.dtype(),
        description
            .shape()
            .iter()
            .find(|&&dim| dim > i32::MAX as u64),
    ) {
        _ if options.any_dtype => Ok(()),
        (DType::Bool | DType::I32 | DType::I64 | DType::F32 | DType::F64, dim) => dim
            .map_or(Ok(()), |dim| {
                Err(beyond_paddle(format_args!("a dim of {dim}")))
            }),
        (dtype, _) => Err(beyond_paddle(format_args!("dtype {dtype}"))),
    }
}

#[inline]
pub(crate) fn check_layout(description: &Description, options: &EncodeOptions) -> Result<()> {
    match description.layout() {
        layout if layout == Layout::default() || options.lossy => Ok(()),
        layout => Err(Error::unrepresentable(format_args!(
            "Paddle's formats have no place for layout {layout}"
        ))),
    }
}

#[inline]
pub(crate) fn check_rank(description: &Description, options: &EncodeOptions) -> Result<()> {
    match description.shape().len() {
        rank if rank <= PADDLE_MAX_RANK || options.any_dtype => Ok(()),
        rank => Err(beyond_paddle(format_args!("rank {rank}"))),
    }
}

#[cold]
fn beyond_paddle(what: std::fmt::Arguments<'_>) -> Error {
    Error::unrepresentable(format_args!(
        "Paddle cannot receive {what}; set any_dtype if the peer is not Paddle"
    ))
}
