//! Settings of the encoder and the decoder.

use varwire_core::Limits;

use crate::Compression;

/// Settings for writing frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// The bounds that the reader is expected to have.
    pub limits: Limits,
    /// Which codecs to use. By default none, so that a reader can use values where they lie.
    pub compression: Compression,
    /// The decoded size of a compressed chunk: a multiple of 64, up to 4 MiB. The default of 256 KiB
    /// stays in the second-level cache between its codec and its checksum.
    pub chunk_len: u32,
    /// Spreads compression and checksums over the current rayon pool. It needs the `rayon` feature,
    /// and never changes the bytes.
    pub parallel: bool,
}

impl Default for EncodeOptions {
    #[inline]
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            compression: Compression::None,
            chunk_len: 256 << 10,
            parallel: false,
        }
    }
}

/// Settings for reading frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// The bounds on what is accepted.
    pub limits: Limits,
    /// Leaves the checksums of sections unchecked, so **damaged values go unnoticed**. The header
    /// and the structure are checked in any case.
    pub skip_checksums: bool,
    /// Spreads decompression and checksums over the current rayon pool, where one piece of input
    /// holds enough work. It needs the `rayon` feature.
    pub parallel: bool,
}
