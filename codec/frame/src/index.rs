//! The index sections of a variable: its LoD levels or its row ids.

use bytes::Bytes;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::{Buffer, Description, Lod, Result};

use crate::section::SectionReader;

/// What a header says of one variable's index sections.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    /// The variable's position.
    pub(crate) variable: usize,
    pub(crate) chunked: bool,
    /// The decoded length of each section.
    pub(crate) lens: Vec<u64>,
    /// Only selected rows have one.
    pub(crate) height: Option<u64>,
}

/// Reads the sections of one [`Index`] after another.
#[derive(Debug, Default)]
pub(crate) struct IndexReader {
    sections: Vec<Buffer>,
}

impl IndexReader {
    /// Once all of its sections have arrived, completes a plain description with them.
    /// `input_end` is the position of the end of `input`.
    pub(crate) fn read(
        &mut self,
        index: &Index,
        description: &mut Description,
        reader: &mut SectionReader,
        input: &mut Bytes,
        input_end: u64,
    ) -> Result<bool> {
        while let Some(&len) = index.lens.get(self.sections.len()) {
            if !reader.is_open() {
                reader.begin(len, index.chunked, input_end - input.len() as u64);
            }
            let Some(section) = reader.collect(input)? else {
                return Ok(false);
            };
            // A short LoD level is copied without being tried.
            check_headroom(ITEM_LEN + len.min(4096))?;
            self.sections.push(section);
        }
        let (plain, mut sections) = (description.clone(), self.sections.drain(..));
        *description = match index.height {
            Some(height) => plain.with_rows(height, sections.next().unwrap_or_default())?,
            None => plain.with_lod(Lod::new(
                sections
                    .map(|level| Lod::offsets_from_le_bytes(&level))
                    .collect::<Result<_>>()?,
            )?)?,
        };
        Ok(true)
    }
}
