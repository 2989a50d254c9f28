//! What a header says about its frame.

use std::ops::{Deref, Range};

use smallvec::SmallVec;
use varwire_core::memory::{ITEM_LEN, try_with_capacity};
use varwire_core::{Description, Envelope, Name, Result};

use crate::index::Index;
use crate::seal::Seal;
use crate::section::{Encoding, Section};

/// A header once it has been read: the message's envelope, and what its sections hold.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) envelope: Envelope,
    /// A variable that has an [`Index`] is described as a plain tensor until that has been read.
    pub(crate) variables: Vec<(Name, Description)>,
    /// How the values of each variable are stored.
    pub(crate) encodings: SmallVec<[Encoding; 16]>,
    /// One for each variable that has LoD or row ids, in the variables' order.
    pub(crate) indexes: Vec<Index>,
    /// The decoded size of a chunk. It means nothing unless some section is in chunks.
    pub(crate) chunk_len: u32,
    /// These three come from the prefix, and not from the header itself.
    pub(crate) frame_start: u64,
    pub(crate) header_crc: u32,
    pub(crate) is_sealed: bool,
}

/// Every section of a frame in order, even those that are empty.
#[derive(Debug)]
pub(crate) struct Sections {
    list: Vec<Section>,
    /// How many are index sections. They come first.
    index_count: usize,
}

impl Sections {
    /// The numbers of the index sections of the variable at this position.
    pub(crate) fn index_of(&self, variable: usize) -> Range<usize> {
        let indexes = &self.list[..self.index_count];
        let start = indexes.partition_point(|section| section.variable < variable);
        let end = indexes.partition_point(|section| section.variable <= variable);
        start..end
    }

    /// The number of the section that holds the values of the variable at this position.
    pub(crate) fn values_of(&self, variable: usize) -> usize {
        self.index_count + variable
    }
}

impl Deref for Sections {
    type Target = [Section];

    fn deref(&self) -> &[Section] {
        &self.list
    }
}

impl Contents {
    pub(crate) fn sections(&self) -> Result<Sections> {
        let mut list = try_with_capacity(self.each_section().count())?;
        let mut block_count = 0u64;
        for mut section in self.each_section() {
            section.first_block = block_count;
            block_count = block_count.saturating_add(section.block_count());
            list.push(section);
        }
        let index_count = list.len() - self.variables.len();
        Ok(Sections { list, index_count })
    }

    /// The number of entries in the frame's seal, if it has one.
    pub(crate) fn block_count(&self) -> u64 {
        let mut count = 0u64;
        for section in self.each_section() {
            count = count.saturating_add(section.block_count());
        }
        count
    }

    /// Where in `indexes` the index of the variable at this position is, if it has one.
    pub(crate) fn index_number(&self, variable: usize) -> Option<usize> {
        self.indexes
            .binary_search_by_key(&variable, |index| index.variable)
            .ok()
    }

    /// The sections, but without their `first_block`.
    fn each_section(&self) -> impl Iterator<Item = Section> {
        let indexes = self.indexes.iter().flat_map(|index| {
            let lens = index.section_lens.iter();
            lens.map(|&len| Section::new(index.variable, len, index.encoding, self.chunk_len))
        });
        let values = self
            .variables
            .iter()
            .enumerate()
            .map(|(position, (_, description))| {
                let encoding = self.encodings[position];
                Section::new(position, description.byte_len(), encoding, self.chunk_len)
            });
        indexes.chain(values)
    }

    /// The memory that reading the sections takes, beside the values themselves.
    pub(crate) fn working_len(&self) -> u64 {
        let len = self.indexes_len().saturating_add(self.scratch_len());
        len.saturating_add(self.seal_len())
    }

    /// The memory for checking a seal.
    fn seal_len(&self) -> u64 {
        if !self.is_sealed {
            return 0;
        }
        let mut len = self.each_section().count() as u64 * ITEM_LEN;
        for (name, _) in &self.variables {
            len += name.len() as u64;
        }
        // The seal's bytes are gathered in a vector that grows by doubling, and then parsed.
        len.saturating_add(Seal::encoded_len(self.block_count()).saturating_mul(3))
    }

    /// The memory for LoD offsets and row ids.
    fn indexes_len(&self) -> u64 {
        let mut total_len = 0u64;
        for index in &self.indexes {
            for &len in &index.section_lens {
                // Twice, because LoD offsets are decoded first and then copied to their level.
                total_len = total_len.saturating_add((len + ITEM_LEN).saturating_mul(2));
            }
        }
        total_len
    }

    /// The memory for decompressing one chunk.
    fn scratch_len(&self) -> u64 {
        /// The blocks that the codecs work in, whatever the size of a chunk.
        const BLOCKS_LEN: u64 = 256 << 10;

        let chunk_len = self.longest_chunked_len().min(self.chunk_len.into());
        if chunk_len == 0 {
            return 0;
        }
        // One chunk to gather a payload, two for the sparse codec, and one for a codec within it.
        4 * chunk_len + BLOCKS_LEN
    }

    /// The decoded size of the longest section that is in chunks.
    fn longest_chunked_len(&self) -> u64 {
        let mut longest_len = 0;
        for section in self.each_section() {
            if section.encoding == Encoding::Chunks {
                longest_len = longest_len.max(section.len);
            }
        }
        longest_len
    }
}
