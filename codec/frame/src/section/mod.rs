//! Sections: the values of one variable, or one part of its index.
//!
//! [`SectionReader`] and [`SectionWriter`] handle one section after another, and leave the bytes of
//! each to the module for its [`Encoding`].

mod checksums;
mod chunk_reader;
mod chunk_writer;
mod context;
mod raw;
mod reader;
mod slabs;
mod writer;

pub(crate) use checksums::Checksums;
pub(crate) use raw::{check_trailer, trailer_len};
pub(crate) use reader::SectionReader;
pub(crate) use writer::SectionWriter;

use bytes::{Buf, Bytes};
use varwire_compress::Compression;

use crate::EncodeOptions;

/// Below this size, a chunk's header and the padding would take whatever a codec saved.
const MIN_CHUNKED_LEN: u64 = 128;

/// A seal has an entry for each run of this many bytes of a raw section. So to verify a few values,
/// a reader fetches no more of a raw section than of one that is in chunks of the usual size.
pub const RAW_BLOCK_LEN: usize = 256 << 10;

/// What a header says about one section.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    /// The position of its variable in the message.
    pub(crate) variable: usize,
    /// Its decoded size.
    pub(crate) len: u64,
    pub(crate) encoding: Encoding,
    /// The decoded size of each of its blocks but the last. A *block* is a chunk, or a run of
    /// [`RAW_BLOCK_LEN`] raw bytes.
    pub(crate) block_len: usize,
    /// The number of blocks in the sections before it.
    pub(crate) first_block: u64,
}

impl Section {
    pub(crate) fn new(variable: usize, len: u64, encoding: Encoding, chunk_len: u32) -> Self {
        Self {
            variable,
            len,
            encoding,
            block_len: encoding.block_len(chunk_len),
            first_block: 0,
        }
    }

    pub(crate) fn block_count(&self) -> u64 {
        self.len.div_ceil(self.block_len as u64)
    }

    /// The decoded size of the block at `index`.
    pub(crate) fn len_of_block(&self, index: u64) -> usize {
        let block_len = self.block_len as u64;
        block_len.min(self.len - index * block_len) as usize
    }

    /// How many checksums, each with a seed of its own, lie within the section.
    pub(crate) fn unit_count(&self) -> u64 {
        match self.encoding {
            Encoding::Raw => u64::from(self.len > 0),
            Encoding::Chunks => self.block_count(),
        }
    }
}

/// How a section is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// The bytes as they are, and then their checksum.
    Raw,
    /// Chunks that are each compressed and checksummed by themselves.
    Chunks,
}

impl Encoding {
    /// The decoded size of a block, in a frame that has this `chunk_len`.
    pub(crate) fn block_len(self, chunk_len: u32) -> usize {
        match self {
            Self::Raw => RAW_BLOCK_LEN,
            Self::Chunks => chunk_len as usize,
        }
    }

    /// How a writer with these options stores `len` bytes.
    #[inline]
    pub(crate) fn choose(len: u64, options: &EncodeOptions) -> Self {
        if options.compression != Compression::None && len >= MIN_CHUNKED_LEN {
            Self::Chunks
        } else {
            Self::Raw
        }
    }
}

/// What came of reading some more of a section.
pub(crate) enum Step {
    /// The input is used up, and more is needed.
    NeedsInput,
    /// The next decoded bytes.
    Data(Bytes),
    /// The section is complete. Unless it was skipped, it is also verified.
    End,
}

/// Drops up to `len` bytes from `input`, and returns how many of them have yet to arrive.
fn pass_over(input: &mut Bytes, len: u64) -> u64 {
    let arrived_len = len.min(input.len() as u64);
    input.advance(arrived_len as usize);
    len - arrived_len
}
