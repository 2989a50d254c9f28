//! Sections: the values of one variable, or one part of its index.
//!
//! [`SectionReader`] and [`SectionWriter`] handle one section after another, and leave the bytes of
//! each to the module for its [`Encoding`].

mod chunk_reader;
mod chunk_writer;
mod context;
mod raw;
mod reader;
mod slabs;
mod writer;

pub(crate) use raw::trailer_len;
pub(crate) use reader::SectionReader;
pub(crate) use writer::SectionWriter;

use bytes::{Buf, Bytes};
use varwire_compress::Compression;

use crate::EncodeOptions;

/// Below this size, a chunk's header and the padding would take whatever a codec saved.
const MIN_CHUNKED_LEN: u64 = 128;

/// How a section is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// The bytes as they are, and then their checksum.
    Raw,
    /// Chunks that are each compressed and checksummed by themselves.
    Chunks,
}

impl Encoding {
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
