//! Every format that carries calls, for tests that hold for all of them.

use proptest::prelude::*;
use varwire::frame::{self, Compression};
use varwire::paddle::{EncodeOptions, brpc};
use varwire::{Decoder, Encoder};

/// A format that holds whole envelopes, and any number of messages.
#[derive(Clone, Copy, Debug)]
pub enum Wire {
    /// With any dtype.
    Brpc,
    /// In chunks of 1 KiB, if it is compressed.
    Frame(Compression),
}

impl Wire {
    /// Each of them.
    pub const ALL: &[Self] = &[
        Self::Brpc,
        Self::Frame(Compression::None),
        Self::Frame(Compression::Lz4),
        Self::Frame(Compression::Auto),
    ];

    /// Its encoder.
    pub fn encoder(self) -> Box<dyn Encoder + Send> {
        let (mut paddle, mut options) = (EncodeOptions::default(), frame::EncodeOptions::default());
        paddle.any_dtype = true;
        let Self::Frame(compression) = self else {
            return Box::new(brpc::Encoder::with_options(paddle));
        };
        (options.compression, options.chunk_len) = (compression, 1024);
        Box::new(frame::Encoder::with_options(options))
    }

    /// Its decoder.
    pub fn decoder(self) -> Box<dyn Decoder + Send> {
        match self {
            Self::Brpc => Box::new(brpc::Decoder::new()),
            Self::Frame(_) => Box::new(frame::Decoder::new()),
        }
    }
}

/// Any of them.
pub fn wire() -> impl Strategy<Value = Wire> {
    proptest::sample::select(Wire::ALL)
}
