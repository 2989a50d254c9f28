//! The state that lasts from one section to the next while a frame is written.

use crate::crc::Seeds;
use crate::seal::SealWriter;

/// What the writer of each section borrows.
#[derive(Debug, Default)]
pub(crate) struct Checksums {
    /// The seeds of the frame's checksums.
    pub(crate) seeds: Seeds,
    /// If the frame is sealed, this hears of each block.
    pub(crate) seal: Option<Box<SealWriter>>,
}
