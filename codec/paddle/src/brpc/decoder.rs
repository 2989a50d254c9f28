//! The decoder of brpc frames. [`FrameReader`] does its work.

use varwire_core::format::RawDecoder;
use varwire_core::forward_decoder;

use super::framing::FrameReader;
use crate::DecodeOptions;

/// Decodes a stream of brpc frames.
///
/// A request for another method gives [`UnknownMethod`](varwire_core::ErrorKind::UnknownMethod)
/// with its call id. The decoder then passes over that frame and goes on, so a server can answer
/// and keep the connection. With [`skip_bad_calls`](DecodeOptions::skip_bad_calls), it does so
/// after any fault within one call.
///
/// A checksum that the peer sends is verified. One that covers the attachment covers all of it, so
/// the variables of such a message count as verified only with the last of them.
#[derive(Debug)]
pub struct Decoder(RawDecoder<FrameReader>);

impl Decoder {
    /// A decoder with the default limits.
    pub fn new() -> Self {
        Self::with_options(DecodeOptions::default())
    }

    /// A decoder with these settings.
    pub fn with_options(options: DecodeOptions) -> Self {
        Self(RawDecoder::new(FrameReader::new(options), 0))
    }
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl varwire_core::Decoder for Decoder {
    forward_decoder!(self => self.0);
}
