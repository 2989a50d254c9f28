//! Settings of the encoder and the decoder.

use varwire_compress::Compression;
use varwire_core::Limits;

/// Settings for writing frames.
///
/// ```
/// use varwire_frame::{Compression, EncodeOptions, Encoder};
///
/// let options = EncodeOptions::default()
///     .with_compression(Compression::Auto)
///     .with_chunk_len(1 << 20);
/// let encoder = Encoder::with_options(options);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// The bounds that the reader is expected to have.
    pub limits: Limits,
    /// Which codecs to use. By default none, so that a reader can use values where they lie.
    pub compression: Compression,
    /// The decoded size of a compressed chunk: a multiple of 64, up to 4 MiB. The default of
    /// 256 KiB stays in the second-level cache between its codec and its checksum.
    pub chunk_len: u32,
    /// Spreads compression and checksums over the current rayon pool. It needs the `rayon`
    /// feature, and never changes the bytes.
    pub parallel: bool,
    /// Ends each frame with a *seal*, as suits a file. A reader that can seek then fetches and
    /// verifies only what it wants, and parts of two frames with equal headers cannot pass as one.
    /// It is off by default, because varwire 0.1.0 refuses a sealed frame.
    pub sealed: bool,
}

impl EncodeOptions {
    /// These settings with another [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These settings with another [`compression`](Self::compression).
    pub fn with_compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// These settings with another [`chunk_len`](Self::chunk_len).
    pub fn with_chunk_len(mut self, chunk_len: u32) -> Self {
        self.chunk_len = chunk_len;
        self
    }

    /// These settings with another [`parallel`](Self::parallel).
    pub fn with_parallel(mut self, parallel: bool) -> Self {
        self.parallel = parallel;
        self
    }

    /// These settings with another [`sealed`](Self::sealed).
    pub fn with_sealed(mut self, sealed: bool) -> Self {
        self.sealed = sealed;
        self
    }
}

impl Default for EncodeOptions {
    #[inline]
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            compression: Compression::None,
            chunk_len: 256 << 10,
            parallel: false,
            sealed: false,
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

impl DecodeOptions {
    /// These settings with another [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These settings with another [`skip_checksums`](Self::skip_checksums).
    pub fn with_skip_checksums(mut self, skip_checksums: bool) -> Self {
        self.skip_checksums = skip_checksums;
        self
    }

    /// These settings with another [`parallel`](Self::parallel).
    pub fn with_parallel(mut self, parallel: bool) -> Self {
        self.parallel = parallel;
        self
    }
}
