//! The state that lasts from one section to the next while frames are read.

use varwire_core::format::Gather;
use varwire_core::throttle::Throttle;

use super::slabs::Slabs;
use crate::DecodeOptions;
use crate::crc::Seeds;

/// What the reader of each section borrows.
#[derive(Debug, Default)]
pub(crate) struct Context {
    pub(crate) options: DecodeOptions,
    pub(crate) throttle: Throttle,
    /// The seeds of the current frame's checksums.
    pub(crate) seeds: Seeds,
    /// The decoded size of the current frame's chunks.
    pub(crate) chunk_len: u32,
    /// Whether the checksum of each section's decoded bytes is wanted, for a seal.
    pub(crate) is_sealed: bool,
    /// Holds a trailer, a chunk header or a payload that has arrived only in part.
    pub(super) gather: Gather,
    /// Memory for the chunks that are not decoded straight into the caller's.
    pub(super) slabs: Slabs,
}
