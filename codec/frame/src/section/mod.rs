//! Sections: the values or the index of one variable, raw or in chunks.

mod read;
mod slabs;
mod write;

pub(crate) use read::{SectionReader, Step};
pub(crate) use write::SectionWriter;

use crate::crc::CRC_LEN;
use crate::{Compression, EncodeOptions, padding_len};

/// Below this size, a chunk's header and the padding would take whatever a codec saved.
const MIN_CHUNKED_LEN: u64 = 128;

/// Whether a writer puts `len` bytes in chunks.
#[inline]
pub(crate) fn is_chunked(len: u64, options: &EncodeOptions) -> bool {
    options.compression != Compression::None && len >= MIN_CHUNKED_LEN
}

/// The CRC and the padding that follow `len` bytes of raw data.
#[inline]
pub(crate) fn trailer_len(len: u64) -> usize {
    if len == 0 {
        0
    } else {
        CRC_LEN + padding_len(len + CRC_LEN as u64)
    }
}
