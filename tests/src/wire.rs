//! Every format that carries calls, for tests that hold for all of them.

use proptest::prelude::*;
use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc};
use varwire::{DType, Decoder, Encoder, Limits, Message};

use crate::schema;
use crate::strategies::{message_of, variable_of};

/// A format that holds whole envelopes, and any number of messages in one stream.
#[derive(Clone, Copy, Debug)]
pub enum Wire {
    /// Paddle's wire, also with the dtypes that Paddle itself cannot receive.
    Brpc,
    /// The frame. Its compressed chunks hold 1 KiB, so that even small tensors have several.
    Frame(Compression),
    /// The same with a seal.
    Sealed(Compression),
}

impl Wire {
    /// Each of them.
    pub const ALL: &[Self] = &[
        Self::Brpc,
        Self::Frame(Compression::None),
        Self::Frame(Compression::Lz4),
        Self::Frame(Compression::Auto),
        Self::Sealed(Compression::None),
        Self::Sealed(Compression::Auto),
    ];

    /// Its encoder.
    pub fn encoder(self) -> Box<dyn Encoder + Send> {
        self.encoder_within(Limits::default())
    }

    /// Its encoder, with these limits.
    pub fn encoder_within(self, limits: Limits) -> Box<dyn Encoder + Send> {
        match self {
            Self::Brpc => {
                let mut options = paddle::EncodeOptions::default();
                options.limits = limits;
                options.any_dtype = true;
                Box::new(brpc::Encoder::with_options(options))
            }
            Self::Frame(compression) | Self::Sealed(compression) => {
                let mut options = frame::EncodeOptions::default();
                options.limits = limits;
                options.compression = compression;
                options.chunk_len = 1024;
                options.sealed = matches!(self, Self::Sealed(_));
                Box::new(frame::Encoder::with_options(options))
            }
        }
    }

    /// Its decoder.
    pub fn decoder(self) -> Box<dyn Decoder + Send> {
        self.decoder_within(Limits::default())
    }

    /// Its decoder, with these limits.
    pub fn decoder_within(self, limits: Limits) -> Box<dyn Decoder + Send> {
        match self {
            Self::Brpc => {
                let mut options = paddle::DecodeOptions::default();
                options.limits = limits;
                Box::new(brpc::Decoder::with_options(options))
            }
            Self::Frame(_) | Self::Sealed(_) => {
                let mut options = frame::DecodeOptions::default();
                options.limits = limits;
                Box::new(frame::Decoder::with_options(options))
            }
        }
    }

    /// How many bytes follow the last variable of a message that has only a few small ones.
    pub fn trailer_len(self) -> usize {
        match self {
            Self::Sealed(_) => 64,
            Self::Brpc | Self::Frame(_) => 0,
        }
    }

    /// The dtypes that it has a code for.
    pub fn dtypes(self) -> Vec<DType> {
        match self {
            Self::Brpc => schema::dtypes(),
            Self::Frame(_) | Self::Sealed(_) => DType::ALL_WITH_SUB_BYTE.to_vec(),
        }
    }

    /// Any message that it can carry, but for an error reply.
    pub fn message(self) -> impl Strategy<Value = Message> {
        message_of(variable_of(self.dtypes()))
    }
}

/// Any of them.
pub fn wire() -> impl Strategy<Value = Wire> {
    proptest::sample::select(Wire::ALL)
}
