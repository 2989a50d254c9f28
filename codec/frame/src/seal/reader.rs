//! Checks the seal of a frame that is read from start to end.

use varwire_core::format::{Cursor, Gather};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire_core::{Error, ErrorKind, Name, Result};

use super::{Digest, Seal};
use crate::contents::{Contents, Sections};

/// Remembers what each section of one frame held, until the seal comes.
#[derive(Debug)]
pub(crate) struct SealReader {
    sections: Sections,
    /// The names of the variables, for errors.
    names: Vec<Name>,
    /// One for each section that has ended.
    digests: Vec<Digest>,
    entry_count: u64,
    frame_start: u64,
    header_crc: u32,
    gather: Gather,
}

impl SealReader {
    pub(crate) fn new(contents: &Contents) -> Result<Self> {
        let sections = contents.sections()?;
        let mut names = try_with_capacity(contents.variables.len())?;
        for (name, _) in &contents.variables {
            check_headroom(ITEM_LEN + name.len() as u64)?;
            names.push(name.clone());
        }
        Ok(Self {
            entry_count: contents.block_count(),
            digests: try_with_capacity(sections.len())?,
            sections,
            names,
            frame_start: contents.frame_start,
            header_crc: contents.header_crc,
            gather: Gather::default(),
        })
    }

    /// Takes note of the section that has just ended.
    pub(crate) fn add_section(&mut self, digest: Digest) {
        debug_assert!(self.digests.len() < self.sections.len());
        self.digests.push(digest);
    }

    /// Consumes what `input` has of the seal. Once that is complete and agrees with every section,
    /// it is returned.
    pub(crate) fn read(&mut self, input: &mut Cursor) -> Result<Option<Seal>> {
        debug_assert_eq!(self.digests.len(), self.sections.len());
        let offset = input.position() - self.gather.held().len() as u64;
        let len = usize::try_from(Seal::encoded_len(self.entry_count)).unwrap_or(usize::MAX);
        let decode = |bytes: &[u8]| {
            Seal::decode(
                bytes,
                self.entry_count,
                offset,
                self.frame_start,
                self.header_crc,
            )
        };
        let Some(seal) = self.gather.with(input, len, decode)?.transpose()? else {
            return Ok(None);
        };

        for (section, &digest) in self.sections.iter().zip(&self.digests) {
            seal.check(section, digest)
                .map_err(|error| error.in_variable(&self.names[section.variable]))?;
        }
        Ok(Some(seal))
    }

    /// The error of input that ends before the seal does.
    pub(crate) fn truncated(&self) -> Error {
        let missing = Seal::encoded_len(self.entry_count) - self.gather.held().len() as u64;
        ErrorKind::Truncated { missing }.into()
    }
}
