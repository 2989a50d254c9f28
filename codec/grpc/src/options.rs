//! The settings of clients and servers.

use std::time::Duration;

use varwire_frame::{Compression, DecodeOptions, EncodeOptions};

/// Settings of a [`Client`](crate::Client) or a [`Server`](crate::Server).
///
/// ```
/// use std::time::Duration;
///
/// use varwire_frame::Compression;
/// use varwire_grpc::Options;
///
/// let options = Options::default()
///     .with_compression(Compression::Auto)
///     .with_timeout(Duration::from_secs(30));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How frames are written, for example with which compression.
    pub encode: EncodeOptions,
    /// How frames are read, for example within which limits.
    pub decode: DecodeOptions,
    /// A frame is cut into gRPC messages of at most this size. That includes the protobuf tag and
    /// length, as the peer's limit on received messages does, which in most libraries is 4 MiB.
    ///
    /// The default is 256 KiB, which stays in the cache while tonic copies it.
    pub max_chunk_len: usize,
    /// The longest that a whole call may take, from its start to its last byte. By default there is
    /// no limit. If a request has a shorter timeout of its own, that one applies.
    ///
    /// A late call fails with `DeadlineExceeded` on both sides, and its handler is stopped.
    pub timeout: Option<Duration>,
}

impl Options {
    /// These settings with another [`encode`](Self::encode).
    pub fn with_encode(mut self, encode: EncodeOptions) -> Self {
        self.encode = encode;
        self
    }

    /// These settings with another compression in [`encode`](Self::encode).
    pub fn with_compression(mut self, compression: Compression) -> Self {
        self.encode.compression = compression;
        self
    }

    /// These settings with another [`decode`](Self::decode).
    pub fn with_decode(mut self, decode: DecodeOptions) -> Self {
        self.decode = decode;
        self
    }

    /// These settings with another [`max_chunk_len`](Self::max_chunk_len).
    pub fn with_max_chunk_len(mut self, max_chunk_len: usize) -> Self {
        self.max_chunk_len = max_chunk_len;
        self
    }

    /// These settings with a [`timeout`](Self::timeout).
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            encode: EncodeOptions::default(),
            decode: DecodeOptions::default(),
            max_chunk_len: 256 << 10,
            timeout: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_builder_sets_its_field_and_keeps_the_others() {
        let mut encode = EncodeOptions::default();
        encode.limits.max_variables = 7;
        let mut decode = DecodeOptions::default();
        decode.limits.max_variables = 9;

        let options = Options::default()
            .with_timeout(Duration::from_secs(3))
            .with_max_chunk_len(1000)
            .with_decode(decode)
            .with_encode(encode)
            .with_compression(Compression::Auto);

        encode.compression = Compression::Auto;
        let expected = Options {
            encode,
            decode,
            max_chunk_len: 1000,
            timeout: Some(Duration::from_secs(3)),
        };
        assert_eq!(options, expected);
    }
}
