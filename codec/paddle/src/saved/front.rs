//! The front of a record: everything before its values.

use bytes::{Buf, Bytes};
use varwire_core::format::{Gather, non_negative};
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::{Description, Error, ErrorKind, Lod, Pieces, Result, check_limit};

use super::Record;
use super::tensor_desc::{self, TensorDesc};
use crate::DecodeOptions;
use crate::header::lod_of;
use crate::proto::{Fields, Sizes};

const VERSION: u32 = 0;

pub(super) fn write(description: &Description, out: &mut Pieces) -> Result<()> {
    let sizes = Sizes::of(&TensorDesc(description))?;
    out.push_copy(&VERSION.to_le_bytes());
    if let Some(rows) = description.rows() {
        out.push_copy(&(rows.ids().len() as u64).to_le_bytes());
        out.push(rows.id_bytes());
        out.push_copy(&rows.height().to_le_bytes());
    } else {
        out.push_copy(&(description.lod().levels().len() as u64).to_le_bytes());
        for level in description.lod().levels() {
            out.push_copy(&(8 * level.len() as u64).to_le_bytes());
            level
                .iter()
                .for_each(|offset| out.push_copy(&offset.to_le_bytes()));
        }
    }
    out.push_copy(&VERSION.to_le_bytes());
    out.push_copy(&(sizes.len() as u32).to_le_bytes());
    sizes.write(&TensorDesc(description), out)
}

/// Reads fronts that may be cut anywhere.
#[derive(Debug)]
pub(super) struct FrontReader {
    record: Record,
    options: DecodeOptions,
    part: Part,
    gather: Gather,
    level_count: u64,
    levels: Vec<Vec<u64>>,
    ids: Bytes,
    height: u64,
    /// The values, offsets and ids of all records so far.
    values_len: u64,
    /// The offsets and ids alone.
    indexes_len: u64,
}

/// The next part to arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    VersionAndCount,
    LevelLen,
    Level { len: usize },
    Ids { len: usize },
    Height,
    VersionAndDescLen,
    Desc { len: usize },
}

impl FrontReader {
    pub(super) fn new(record: Record, options: DecodeOptions) -> Self {
        let (gather, levels, ids) = Default::default();
        Self {
            record,
            options,
            part: Part::VersionAndCount,
            gather,
            level_count: 0,
            levels,
            ids,
            height: 0,
            values_len: 0,
            indexes_len: 0,
        }
    }

    /// The record's description, once its front has arrived.
    pub(super) fn read(
        &mut self,
        input: &mut Bytes,
        input_end: u64,
    ) -> Result<Option<Description>> {
        while let Some(bytes) = self.gather.take(input, self.part_len())? {
            let offset = input_end - (input.len() + bytes.len()) as u64;
            if let Some(description) = self.read_part(bytes, offset).map_err(|e| e.at(offset))? {
                return Ok(Some(description));
            }
        }
        Ok(None)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.part == Part::VersionAndCount && self.gather.held().is_empty()
    }

    /// The error of input that ends here.
    pub(super) fn truncated(&self) -> Error {
        ErrorKind::Truncated {
            missing: (self.part_len() - self.gather.held().len()) as u64,
        }
        .into()
    }

    fn part_len(&self) -> usize {
        match self.part {
            Part::VersionAndCount => 12,
            Part::LevelLen | Part::Height | Part::VersionAndDescLen => 8,
            Part::Level { len } | Part::Ids { len } | Part::Desc { len } => len,
        }
    }

    fn read_part(&mut self, mut bytes: Bytes, offset: u64) -> Result<Option<Description>> {
        if matches!(self.part, Part::VersionAndCount | Part::VersionAndDescLen) {
            match bytes.get_u32_le() {
                VERSION => {}
                code => {
                    return Err(ErrorKind::UnknownCode {
                        what: "record version",
                        code: code.into(),
                    }
                    .into());
                }
            }
        }
        self.part = match self.part {
            Part::VersionAndCount if self.record == Record::SelectedRows => Part::Ids {
                len: self.count(bytes.get_u64_le().saturating_mul(8))?,
            },
            Part::VersionAndCount => {
                self.level_count = bytes.get_u64_le();
                check_limit!(self.options.limits, max_lod_levels, self.level_count)?;
                self.after_level()
            }
            Part::LevelLen => match bytes.get_u64_le() {
                len if len.is_multiple_of(8) => Part::Level {
                    len: self.count(len)?,
                },
                len => {
                    return Err(Error::malformed(format_args!(
                        "{len} bytes are not a whole number of LoD offsets"
                    )));
                }
            },
            Part::Level { .. } => {
                self.levels.push(Lod::offsets_from_le_bytes(&bytes)?);
                self.after_level()
            }
            Part::Ids { .. } => {
                self.ids = bytes;
                Part::Height
            }
            Part::Height => {
                self.height = non_negative("height", bytes.get_i64_le())?;
                Part::VersionAndDescLen
            }
            Part::VersionAndDescLen => {
                let len = non_negative("TensorDesc length", bytes.get_i32_le().into())?;
                check_limit!(self.options.limits, max_header_len, len)?;
                Part::Desc { len: len as usize }
            }
            Part::Desc { .. } => return self.describe(Fields::new(&bytes, offset)).map(Some),
        };
        Ok(None)
    }

    fn after_level(&self) -> Part {
        if (self.levels.len() as u64) < self.level_count {
            Part::LevelLen
        } else {
            Part::VersionAndDescLen
        }
    }

    fn describe(&mut self, desc: Fields<'_>) -> Result<Description> {
        self.part = Part::VersionAndCount;
        check_headroom(ITEM_LEN)?;
        let (dtype, dims) = tensor_desc::read(desc, &self.options.limits)?;
        let shape: Vec<_> = dims
            .into_iter()
            .map(|dim| non_negative("dim", dim))
            .collect::<Result<_>>()?;
        let plain = Description::new(dtype, &shape)?;
        self.add_values(plain.byte_len())?;
        match self.record {
            Record::Dense => lod_of(plain, std::mem::take(&mut self.levels), &self.options),
            Record::SelectedRows => {
                plain.with_rows(self.height, std::mem::take(&mut self.ids).into())
            }
        }
    }

    /// Accounts for offsets or ids, which are held whole.
    fn count(&mut self, len: u64) -> Result<usize> {
        self.add_values(len)?;
        self.indexes_len = self.indexes_len.saturating_add(len);
        check_limit!(self.options.limits, max_index_len, self.indexes_len)?;
        check_headroom(ITEM_LEN + len.min(4096))?;
        usize::try_from(len).map_err(|_| ErrorKind::OutOfMemory { len }.into())
    }

    fn add_values(&mut self, len: u64) -> Result<()> {
        self.values_len = self.values_len.saturating_add(len);
        check_limit!(self.options.limits, max_values_len, self.values_len)
    }
}
