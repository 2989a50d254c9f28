//! The *front* of a saved record: everything before its values. Integers are little-endian.
//!
//! | Dense tensor | Selected rows |
//! |---|---|
//! | `u32` version | `u32` version |
//! | `u64` count of LoD levels | `u64` count of row ids |
//! | for each level, a `u64` length in bytes and its `u64` offsets | the `i64` ids, `i64` height |
//!
//! Both go on with another `u32` version, an `i32` length, and a protobuf [`TensorDesc`] of that
//! length, which gives the dtype and the shape.
//!
//! LoD ("level of detail") is levels of offsets that cut a tensor's rows into sequences. Selected
//! rows are some rows of a table that has `height` of them. Offsets and ids are both *indexes*.

use bytes::{Buf, Bytes};
use prost::Message;
use varwire_core::format::{Cursor, Gather, non_negative};
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::{Description, Error, ErrorKind, Lod, Pieces, Result, check_limit};

use super::record::Record;
use crate::DecodeOptions;
use crate::proto::Fields;
use crate::rules::attach_lod;
use crate::tensor_desc::TensorDesc;

/// The only version that Paddle has ever written.
const VERSION: u32 = 0;

/// The length of one LoD offset or row id.
const INDEX_ITEM_LEN: u64 = 8;

/// An index up to this length is allocated in the ordinary way, so there must be headroom for it. A
/// longer one reports by itself that memory has run out.
const SMALL_INDEX_LEN: u64 = 4096;

/// Reads one front after another, from input that may be cut anywhere.
#[derive(Debug)]
pub(super) struct FrontReader {
    record: Record,
    options: DecodeOptions,
    next_part: Part,
    /// Holds the start of a part that is cut across pieces of input.
    gather: Gather,

    // What has been read of the current front.
    lod_level_count: u64,
    lod_levels: Vec<Vec<u64>>,
    row_ids: Bytes,
    height: u64,

    /// The length of the values and the indexes of all records so far.
    values_len: u64,
    /// The length of the indexes alone.
    indexes_len: u64,
}

/// A run of bytes in a front whose length is known before it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    /// The first version, and the count of LoD levels or of row ids.
    VersionAndCount,
    LodLevelLen,
    LodLevel {
        len: usize,
    },
    RowIds {
        len: usize,
    },
    Height,
    /// The second version, and the length of the `TensorDesc`.
    VersionAndDescLen,
    TensorDesc {
        len: usize,
    },
}

impl Part {
    fn len(self) -> usize {
        match self {
            Self::VersionAndCount => size_of::<u32>() + size_of::<u64>(),
            Self::LodLevelLen | Self::Height => size_of::<u64>(),
            Self::VersionAndDescLen => size_of::<u32>() + size_of::<i32>(),
            Self::LodLevel { len } | Self::RowIds { len } | Self::TensorDesc { len } => len,
        }
    }
}

impl FrontReader {
    pub(super) fn new(record: Record, options: DecodeOptions) -> Self {
        Self {
            record,
            options,
            next_part: Part::VersionAndCount,
            gather: Gather::default(),
            lod_level_count: 0,
            lod_levels: Vec::new(),
            row_ids: Bytes::new(),
            height: 0,
            values_len: 0,
            indexes_len: 0,
        }
    }

    /// The record's description, once its front has arrived.
    pub(super) fn read(&mut self, input: &mut Cursor) -> Result<Option<Description>> {
        while let Some(bytes) = self.gather.take(input, self.next_part.len())? {
            let offset = input.position() - bytes.len() as u64;
            let at_part = |error: Error| error.at(offset);
            if let Some(description) = self.read_part(bytes, offset).map_err(at_part)? {
                return Ok(Some(description));
            }
        }
        Ok(None)
    }

    /// Whether no byte of the next front has arrived.
    pub(super) fn is_idle(&self) -> bool {
        self.next_part == Part::VersionAndCount && self.gather.held().is_empty()
    }

    /// The error for input that ends here.
    pub(super) fn truncated(&self) -> Error {
        let missing = (self.next_part.len() - self.gather.held().len()) as u64;
        ErrorKind::Truncated { missing }.into()
    }

    /// Reads the part that was due, which starts at `offset`. The last part gives the description.
    fn read_part(&mut self, mut bytes: Bytes, offset: u64) -> Result<Option<Description>> {
        debug_assert_eq!(bytes.len(), self.next_part.len());
        self.next_part = match self.next_part {
            Part::VersionAndCount => {
                check_version(bytes.get_u32_le())?;
                self.part_after_count(bytes.get_u64_le())?
            }
            Part::LodLevelLen => {
                let len = self.admit_lod_level(bytes.get_u64_le())?;
                Part::LodLevel { len }
            }
            Part::LodLevel { .. } => {
                self.lod_levels.push(Lod::offsets_from_le_bytes(&bytes)?);
                self.next_level_or_desc()
            }
            Part::RowIds { .. } => {
                self.row_ids = bytes;
                Part::Height
            }
            Part::Height => {
                self.height = non_negative("height", bytes.get_i64_le())?;
                Part::VersionAndDescLen
            }
            Part::VersionAndDescLen => {
                check_version(bytes.get_u32_le())?;
                let len = non_negative("TensorDesc length", bytes.get_i32_le().into())?;
                check_limit!(self.options.limits, max_header_len, len)?;
                Part::TensorDesc { len: len as usize }
            }
            Part::TensorDesc { .. } => {
                self.next_part = Part::VersionAndCount;
                let description = self.describe(Fields::new(&bytes, offset))?;
                return Ok(Some(description));
            }
        };
        Ok(None)
    }

    /// Takes the count at the start of a front, and returns the part that follows it.
    fn part_after_count(&mut self, count: u64) -> Result<Part> {
        match self.record {
            Record::Dense => {
                check_limit!(self.options.limits, max_lod_levels, count)?;
                self.lod_level_count = count;
                Ok(self.next_level_or_desc())
            }
            Record::SelectedRows => {
                let len = self.admit_index(count.saturating_mul(INDEX_ITEM_LEN))?;
                Ok(Part::RowIds { len })
            }
        }
    }

    fn next_level_or_desc(&self) -> Part {
        if (self.lod_levels.len() as u64) < self.lod_level_count {
            Part::LodLevelLen
        } else {
            Part::VersionAndDescLen
        }
    }

    /// Puts the `TensorDesc` in `message` together with the indexes that came before it.
    fn describe(&mut self, message: Fields<'_>) -> Result<Description> {
        check_headroom(ITEM_LEN)?;
        let tensor_desc = TensorDesc::read(message, &self.options.limits)?;
        let dtype = tensor_desc.dtype()?;
        let shape: Vec<u64> = tensor_desc
            .dims
            .into_iter()
            .map(|dim| non_negative("dim", dim))
            .collect::<Result<_>>()?;

        let plain = Description::new(dtype, &shape)?;
        self.admit_values(plain.byte_len())?;

        match self.record {
            Record::Dense => {
                let levels = std::mem::take(&mut self.lod_levels);
                attach_lod(plain, levels, &self.options)
            }
            Record::SelectedRows => {
                let row_ids = std::mem::take(&mut self.row_ids);
                plain.with_rows(self.height, row_ids.into())
            }
        }
    }

    /// [`admit_index`](Self::admit_index) for a LoD level, whose length is stored in bytes.
    fn admit_lod_level(&mut self, len: u64) -> Result<usize> {
        if !len.is_multiple_of(INDEX_ITEM_LEN) {
            let reason = format!("{len} bytes are not a whole number of LoD offsets");
            return Err(Error::malformed(reason));
        }
        self.admit_index(len)
    }

    /// Counts an index of `len` bytes against the limits before it arrives, since it will be held
    /// whole. Returns the same length as a `usize`.
    fn admit_index(&mut self, len: u64) -> Result<usize> {
        self.admit_values(len)?;
        self.indexes_len = self.indexes_len.saturating_add(len);
        check_limit!(self.options.limits, max_index_len, self.indexes_len)?;

        check_headroom(ITEM_LEN + len.min(SMALL_INDEX_LEN))?;
        usize::try_from(len).map_err(|_| ErrorKind::OutOfMemory { len }.into())
    }

    /// Counts `len` more bytes against the limit on values.
    fn admit_values(&mut self, len: u64) -> Result<()> {
        self.values_len = self.values_len.saturating_add(len);
        check_limit!(self.options.limits, max_values_len, self.values_len)
    }
}

fn check_version(version: u32) -> Result<()> {
    if version != VERSION {
        let what = "record version";
        let code = version.into();
        return Err(ErrorKind::UnknownCode { what, code }.into());
    }
    Ok(())
}

/// The front of a variable's record. Fails if Paddle has no code for its dtype.
pub(super) fn encode(description: &Description) -> Result<Pieces> {
    // LoD offsets are copied, into memory that grows by doubling.
    check_headroom(2 * (ITEM_LEN + description.index_len()))?;
    let tensor_desc = TensorDesc::of(description)?.encode_to_vec();

    let mut front = Pieces::new();
    front.push_copy(&VERSION.to_le_bytes());
    if let Some(rows) = description.rows() {
        let id_count = rows.ids().len() as u64;
        front.push_copy(&id_count.to_le_bytes());
        front.push(rows.id_bytes());
        front.push_copy(&rows.height().to_le_bytes());
    } else {
        write_lod(description.lod(), &mut front);
    }

    front.push_copy(&VERSION.to_le_bytes());
    front.push_copy(&(tensor_desc.len() as u32).to_le_bytes());
    front.push_copy(&tensor_desc);
    Ok(front)
}

fn write_lod(lod: &Lod, out: &mut Pieces) {
    let level_count = lod.levels().len() as u64;
    out.push_copy(&level_count.to_le_bytes());
    for offsets in lod.levels() {
        let level_len = INDEX_ITEM_LEN * offsets.len() as u64;
        out.push_copy(&level_len.to_le_bytes());
        for offset in offsets {
            out.push_copy(&offset.to_le_bytes());
        }
    }
}
