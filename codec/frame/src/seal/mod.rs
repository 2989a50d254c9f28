//! The seal: a trailer that lists every block of a frame. See "The seal" in `format-spec/frame.md`.
//!
//! A *block* is a chunk, or a run of a raw section. The seal has an entry for each, with its stored
//! size and the checksum of its decoded bytes. The sizes tell a reader where any block lies. The
//! checksums let it verify one block alone, and they tie all blocks to one frame: the checksums
//! within the sections would also pass in another frame with the same header.

mod locator;
mod reader;
mod writer;

pub(crate) use locator::Locator;
pub(crate) use reader::SealReader;
pub(crate) use writer::SealWriter;

use bytes::Buf;
use varwire_core::memory::try_with_capacity;
use varwire_core::{Error, ErrorKind, Result};

use crate::crc::{self, add_seed, crc};
use crate::padding::{ALIGNMENT, check_padding};
use crate::section::{Encoding, Section};

/// The entries of a seal that has passed its own checks.
#[derive(Debug)]
pub(crate) struct Seal {
    entries: Vec<Entry>,
    /// Where the seal begins in the stream.
    offset: u64,
}

/// What the seal says of one block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// The size of a chunk's payload, or of a raw block itself.
    pub(crate) stored_len: u32,
    /// The unseeded checksum of the decoded bytes.
    pub(crate) crc: u32,
}

/// What a reader has seen of a section, in a size that does not grow with it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Digest {
    /// The unseeded checksum of all decoded bytes, unless some were not looked at.
    pub(crate) values_crc: Option<u32>,
    /// For a section of chunks, what [`add_stored_len`] has made of their sizes.
    pub(crate) stored_lens_crc: u32,
}

impl Digest {
    /// Takes in the next decoded bytes, if their checksum is wanted.
    pub(crate) fn add_values(&mut self, values: &[u8]) {
        if let Some(values_crc) = &mut self.values_crc {
            *values_crc = crc(*values_crc, values);
        }
    }
}

impl Entry {
    const LEN: usize = 8;
}

impl Seal {
    /// The size of a seal of this many entries, with its padding and its locator.
    pub(crate) fn encoded_len(entry_count: u64) -> u64 {
        let entries_len = entry_count.saturating_mul(Entry::LEN as u64);
        let len = entries_len.saturating_add(Locator::LEN as u64);
        len.checked_next_multiple_of(ALIGNMENT as u64)
            .unwrap_or(u64::MAX)
    }

    /// Checks and reads the seal that lies at `offset`, in the frame that begins at `frame_start`.
    pub(crate) fn decode(
        bytes: &[u8],
        entry_count: u64,
        offset: u64,
        frame_start: u64,
        header_crc: u32,
    ) -> Result<Self> {
        debug_assert_eq!(bytes.len() as u64, Self::encoded_len(entry_count));
        let (table, locator) = bytes.split_at(bytes.len() - Locator::LEN);
        let locator_offset = offset + table.len() as u64;
        let locator = Locator::decode(locator, locator_offset)?;

        let frame_len = offset + bytes.len() as u64 - frame_start;
        if locator.frame_len != frame_len || locator.header_crc != header_crc {
            return Err(Error::malformed("the seal belongs to another frame").at(locator_offset));
        }
        crc::check(crc(0, table), locator.table_crc, "the seal", offset)?;

        let (mut fields, padding) = table.split_at(entry_count as usize * Entry::LEN);
        check_padding(padding, offset + fields.len() as u64)?;
        let mut entries = try_with_capacity(entry_count as usize)?;
        while fields.has_remaining() {
            let stored_len = fields.get_u32_le();
            let crc = fields.get_u32_le();
            entries.push(Entry { stored_len, crc });
        }
        Ok(Self { entries, offset })
    }

    /// The entries of `section`. Fails if one has a size that its block cannot have.
    pub(crate) fn entries_of(&self, section: &Section) -> Result<&[Entry]> {
        let first = section.first_block as usize;
        let entries = &self.entries[first..][..section.block_count() as usize];
        for (index, entry) in (0..).zip(entries) {
            let decoded_len = section.len_of_block(index);
            let min_len = match section.encoding {
                Encoding::Raw => decoded_len,
                Encoding::Chunks => 1,
            };
            if !(min_len..=decoded_len).contains(&(entry.stored_len as usize)) {
                return Err(self.wrong_sizes(section));
            }
        }
        Ok(entries)
    }

    /// Fails unless the entries of `section` agree with what a reader has seen of it.
    pub(crate) fn check(&self, section: &Section, seen: Digest) -> Result<()> {
        let mut values_crc = 0;
        let mut stored_lens_crc = 0;
        for (index, entry) in (0..).zip(self.entries_of(section)?) {
            values_crc = add_seed(values_crc, entry.crc, section.len_of_block(index));
            stored_lens_crc = add_stored_len(stored_lens_crc, entry.stored_len);
        }

        if seen.values_crc.is_some_and(|seen| seen != values_crc) {
            return Err(not_as_sealed().at(self.offset_of(section)));
        }
        if section.encoding == Encoding::Chunks && seen.stored_lens_crc != stored_lens_crc {
            return Err(self.wrong_sizes(section));
        }
        Ok(())
    }

    /// The error of entries that put the blocks of `section` where they are not.
    pub(crate) fn wrong_sizes(&self, section: &Section) -> Error {
        Error::malformed("the sizes in the seal are not those of the frame")
            .at(self.offset_of(section))
    }

    fn offset_of(&self, section: &Section) -> u64 {
        self.offset + section.first_block * Entry::LEN as u64
    }
}

/// Continues a checksum of the stored sizes of a section's chunks.
pub(crate) fn add_stored_len(stored_lens_crc: u32, stored_len: u32) -> u32 {
    crc(stored_lens_crc, &stored_len.to_le_bytes())
}

/// The error of values that are not those that were sealed.
#[cold]
pub(crate) fn not_as_sealed() -> Error {
    let what = "the values in the seal";
    ErrorKind::Checksum { what }.into()
}
