//! Reads and writes a `VariableMessage`, the part of a header that describes one variable.
//!
//! A variable is a dense tensor or selected rows. A dense tensor can have LoD ("level of detail"):
//! levels of offsets that cut its rows into sequences. Selected rows are some rows of a taller
//! table, each with its id. A dist tensor travels as a dense one, with a field of varwire's own.

use smallvec::SmallVec;
use varwire_core::dist::Meshes;
use varwire_core::format::{check_count, non_negative};
use varwire_core::{Description, Error, ErrorKind, Kind, Limits, Result, check_limit};

use super::dist;
use super::schema::{lod_data, var_type, variable_message};
use crate::dtype;
use crate::proto::{Field, Fields, Sink};

/// The fields of a `VariableMessage` as they were read, before they are checked against each
/// other. A number that is absent is 0.
#[derive(Default)]
pub(super) struct VariableFields<'a> {
    pub(super) name: Option<&'a str>,
    type_code: i64,
    dtype_code: i64,
    shape: SmallVec<[u64; 8]>,
    /// How many `lod_levels` the message says that it has.
    lod_level_count: u64,
    pub(super) lod_levels: Vec<Vec<u64>>,
    /// The number of rows in the table that selected rows belong to.
    pub(super) height: u64,
    pub(super) row_ids: &'a [u8],
    /// The `dist` field, left unread because the mesh that it refers to can come later.
    pub(super) dist: Option<Field<'a>>,
}

/// What a variable has besides its dtype and shape.
pub(super) enum Index {
    None,
    Lod,
    RowIds,
}

// These are always inlined into the reader of the header, so that a description is built in place.
impl<'a> VariableFields<'a> {
    /// Reads the fields of `message`. After an error, `self` still has the name if that came first.
    #[inline(always)]
    pub(super) fn read(&mut self, mut message: Fields<'a>, limits: &Limits) -> Result<()> {
        while let Some(field) = message.next()? {
            match field.number {
                variable_message::VARNAME => self.name = Some(field.name(limits)?),
                variable_message::TYPE => self.type_code = field.int64()?,
                variable_message::DATA_TYPE => self.dtype_code = field.int64()?,
                variable_message::DIMS => field.each_integer(|dim| {
                    check_limit!(limits, max_rank, self.shape.len() + 1)?;
                    self.shape.push(non_negative("dim", dim)?);
                    Ok(())
                })?,
                variable_message::LOD_LEVEL => {
                    self.lod_level_count = non_negative("lod_level", field.int64()?)?;
                }
                variable_message::LOD => {
                    check_limit!(limits, max_lod_levels, self.lod_levels.len() + 1)?;
                    let offsets = field.message()?.into_integers::<{ lod_data::OFFSETS }>()?;
                    self.lod_levels.push(offsets);
                }
                variable_message::SLR_HEIGHT => {
                    self.height = non_negative("height", field.int64()?)?;
                }
                variable_message::DATA => self.row_ids = field.bytes()?,
                variable_message::DIST => {
                    if self.dist.is_some() {
                        let reason = "the field dist is given twice";
                        return Err(Error::malformed(reason).at(field.offset));
                    }
                    self.dist = Some(field);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails unless the message has as many LoD levels as it says.
    #[inline(always)]
    pub(super) fn check_lod_level_count(&self) -> Result<()> {
        let read_count = self.lod_levels.len() as u64;
        check_count("LoD levels", read_count, "lod_level", self.lod_level_count)
    }

    /// The description of a tensor with this dtype and shape, and nothing else.
    #[inline(always)]
    pub(super) fn plain_description(&self) -> Result<Description> {
        let dtype = dtype::from_code(self.dtype_code)?;
        Description::new(dtype, &self.shape)
    }

    /// Which index the variable has. Fails if it has fields that do not belong to its type.
    #[inline(always)]
    pub(super) fn index(&self) -> Result<Index> {
        let has_lod = !self.lod_levels.is_empty();
        if self.dist.is_some() && (has_lod || self.type_code != var_type::LOD_TENSOR) {
            return Err(Error::malformed("a dist tensor has LoD or row ids"));
        }

        match self.type_code {
            var_type::LOD_TENSOR => {
                if self.height != 0 || !self.row_ids.is_empty() {
                    return Err(Error::malformed("a LoD tensor has a height or row ids"));
                }
                Ok(if has_lod { Index::Lod } else { Index::None })
            }
            var_type::SELECTED_ROWS => {
                if has_lod {
                    return Err(Error::malformed("selected rows have LoD"));
                }
                Ok(Index::RowIds)
            }
            code => {
                let what = "variable type";
                Err(ErrorKind::UnknownCode { what, code }.into())
            }
        }
    }
}

/// Writes exactly the fields that Paddle writes for a variable, in the same order. `meshes` are
/// those of the whole message, if it has any dist tensor.
#[inline]
pub(super) fn write(
    name: &str,
    description: &Description,
    meshes: Option<&Meshes>,
    sink: &mut impl Sink,
) -> Result<()> {
    let type_code = match description.rows() {
        Some(_) => var_type::SELECTED_ROWS,
        None => var_type::LOD_TENSOR,
    };
    sink.bytes(variable_message::VARNAME, name.as_bytes());
    sink.integer(variable_message::TYPE, type_code as u64);
    let dtype_code = dtype::to_code(description.dtype())?;
    sink.integer(variable_message::DATA_TYPE, dtype_code as u64);
    sink.integers(variable_message::DIMS, description.shape());

    match (description.kind(), meshes) {
        (Kind::Dense(lod), _) => {
            if !lod.is_empty() {
                sink.integer(variable_message::LOD_LEVEL, lod.levels().len() as u64);
                for offsets in lod.levels() {
                    sink.message(variable_message::LOD, |sink| {
                        sink.integers(lod_data::OFFSETS, offsets);
                        Ok(())
                    })?;
                }
            }
        }
        (Kind::SelectedRows(rows), _) => {
            sink.integer(variable_message::SLR_HEIGHT, rows.height());
            sink.buffer(variable_message::DATA, rows.id_bytes());
        }
        (Kind::Dist(distribution), Some(meshes)) => {
            sink.message(variable_message::DIST, |sink| {
                dist::write(distribution, description.layout(), meshes, sink)
            })?;
        }
        _ => {
            let reason = "Paddle's wire cannot hold a patch; send a frame";
            return Err(Error::unrepresentable(reason));
        }
    }
    Ok(())
}
