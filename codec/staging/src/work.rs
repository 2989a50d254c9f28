//! A count of what the devices and the host have each done.

use std::ops::AddAssign;

/// Who has worked on the values so far, in bytes of values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Work {
    /// Stored raw, with their checksum computed by a device.
    pub checksummed_on_device: u64,
    /// Compressed and checksummed by a device, or found there not to shrink.
    pub compressed_on_device: u64,
    /// Stored in chunks, which a device has checked and decompressed.
    pub decompressed_on_device: u64,
    /// Encoded or decoded by the host alone.
    pub left_to_host: u64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.checksummed_on_device += other.checksummed_on_device;
        self.compressed_on_device += other.compressed_on_device;
        self.decompressed_on_device += other.decompressed_on_device;
        self.left_to_host += other.left_to_host;
    }
}
