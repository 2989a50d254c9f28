//! What a header says about its frame.

use smallvec::SmallVec;
use varwire_core::memory::ITEM_LEN;
use varwire_core::{Description, Envelope, Name};

use crate::index::Index;
use crate::section::Encoding;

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
}

impl Contents {
    /// The memory that reading the sections takes, beside the values themselves.
    pub(crate) fn working_len(&self) -> u64 {
        self.indexes_len().saturating_add(self.scratch_len())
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
        for index in &self.indexes {
            if index.encoding == Encoding::Chunks {
                for &len in &index.section_lens {
                    longest_len = longest_len.max(len);
                }
            }
        }
        for ((_, description), &encoding) in self.variables.iter().zip(&self.encodings) {
            if encoding == Encoding::Chunks {
                longest_len = longest_len.max(description.byte_len());
            }
        }
        longest_len
    }
}
