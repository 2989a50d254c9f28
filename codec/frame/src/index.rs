//! The index of a variable: its LoD offsets or its row ids.
//!
//! An index can be large, so it lies in sections of its own and not in the header. A LoD tensor has
//! one section for each level, and selected rows have a single one.

use varwire_core::format::Cursor;
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve, try_with_capacity};
use varwire_core::{Buffer, Description, Lod, Result};

use crate::EncodeOptions;
use crate::section::{Encoding, SectionReader};

/// `try_with_capacity` takes up to this much without trying, and relies on the headroom for it.
const UNTRIED_LEN: u64 = 4096;

/// What a header says about one variable's index.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    /// The position of the variable in its message.
    pub(crate) variable: usize,
    pub(crate) kind: IndexKind,
    pub(crate) encoding: Encoding,
    /// The decoded size of each section.
    pub(crate) section_lens: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum IndexKind {
    Lod,
    RowIds { height: u64 },
}

/// An index section that is ready to be written.
pub(crate) struct IndexSection {
    pub(crate) bytes: Buffer,
    pub(crate) encoding: Encoding,
}

/// Appends the index sections of a variable, if it has any, to `sections`.
pub(crate) fn list_sections(
    description: &Description,
    options: &EncodeOptions,
    sections: &mut Vec<IndexSection>,
) -> Result<()> {
    let encoding = Encoding::choose(description.index_len(), options);
    let levels = description.lod().levels();
    try_reserve(sections, levels.len() + 1)?;
    for level in levels {
        check_room_for_level(size_of_val(&level[..]) as u64)?;
        let mut offsets = try_with_capacity(level.len())?;
        offsets.extend_from_slice(level);
        let bytes = offsets.into();
        sections.push(IndexSection { bytes, encoding });
    }
    if let Some(rows) = description.rows() {
        let bytes = rows.id_bytes().clone();
        sections.push(IndexSection { bytes, encoding });
    }
    Ok(())
}

/// Reads one [`Index`] after another, from input that may be cut anywhere.
#[derive(Debug, Default)]
pub(crate) struct IndexReader {
    /// The complete sections of the current index.
    sections: Vec<Buffer>,
    /// Whether the section after those has begun.
    is_in_section: bool,
}

impl IndexReader {
    /// Consumes what `input` has of `index`, and returns whether that was the last of it. If so,
    /// the plain `description` now has its LoD or row ids.
    pub(crate) fn read(
        &mut self,
        index: &Index,
        description: &mut Description,
        reader: &mut SectionReader,
        input: &mut Cursor,
    ) -> Result<bool> {
        while let Some(&len) = index.section_lens.get(self.sections.len()) {
            if !self.is_in_section {
                reader.begin(len, index.encoding, input.position());
                self.is_in_section = true;
            }
            let Some(section) = reader.collect(input)? else {
                return Ok(false);
            };
            self.is_in_section = false;
            check_room_for_level(len)?;
            self.sections.push(section);
        }

        *description = index.apply(description.clone(), &mut self.sections)?;
        Ok(true)
    }
}

impl Index {
    /// `plain` with the LoD or row ids that are in `sections`, which this empties.
    pub(crate) fn apply(
        &self,
        plain: Description,
        sections: &mut Vec<Buffer>,
    ) -> Result<Description> {
        if let IndexKind::RowIds { height } = self.kind {
            // Selected rows that lack a first dim have no section. `with_rows` refuses them.
            let ids = sections.pop().unwrap_or_default();
            return plain.with_rows(height, ids);
        }

        let mut levels = Vec::with_capacity(sections.len());
        for section in sections.drain(..) {
            levels.push(Lod::offsets_from_le_bytes(&section)?);
        }
        plain.with_lod(Lod::new(levels)?)
    }
}

/// Fails unless there is room for the small allocations of copying a level of `len` bytes.
fn check_room_for_level(len: u64) -> Result<()> {
    check_headroom(ITEM_LEN + len.min(UNTRIED_LEN))
}
