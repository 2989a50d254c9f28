//! The formats that must keep the contract of the `Encoder` and `Decoder` traits.
//!
//! To put another format to the test, give it a variant here.

use proptest::prelude::*;
use proptest::sample::select;
use varwire::frame::Compression;
use varwire::{DType, Decoder, Encoder, Envelope, Limits, Message};
use varwire_tests::strategies::{message_with, name, plain_variable};
use varwire_tests::wire::Wire;

#[allow(dead_code, reason = "only the example runs its `main`")]
#[path = "../../codec/varwire/examples/toy_format.rs"]
mod toy_format;

/// A format whose streams hold any number of messages.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// One that varwire comes with.
    BuiltIn(Wire),
    /// The example `toy_format`, which stands for formats that are written outside the crates.
    Toy,
}

impl Format {
    pub const BRPC: Self = Self::BuiltIn(Wire::Brpc);
    pub const RAW_FRAME: Self = Self::BuiltIn(Wire::Frame(Compression::None));

    pub fn all() -> Vec<Self> {
        let built_in = Wire::ALL.iter().copied().map(Self::BuiltIn);
        built_in.chain([Self::Toy]).collect()
    }

    pub fn encoder(self) -> Box<dyn Encoder> {
        self.encoder_within(Limits::default())
    }

    pub fn encoder_within(self, limits: Limits) -> Box<dyn Encoder> {
        match self {
            Self::BuiltIn(wire) => wire.encoder_within(limits),
            Self::Toy => Box::new(toy_format::ToyEncoder::new(limits)),
        }
    }

    pub fn decoder(self) -> Box<dyn Decoder> {
        self.decoder_within(Limits::default())
    }

    pub fn decoder_within(self, limits: Limits) -> Box<dyn Decoder> {
        match self {
            Self::BuiltIn(wire) => wire.decoder_within(limits),
            Self::Toy => Box::new(toy_format::decoder(limits)),
        }
    }

    /// As [`Wire::trailer_len`].
    pub fn trailer_len(self) -> usize {
        match self {
            Self::BuiltIn(wire) => wire.trailer_len(),
            Self::Toy => 0,
        }
    }

    /// The dtypes that the format can carry.
    pub fn dtypes(self) -> Vec<DType> {
        match self {
            Self::BuiltIn(wire) => wire.dtypes(),
            Self::Toy => DType::ALL_WITH_SUB_BYTE.to_vec(),
        }
    }

    /// Any message that the format can carry.
    fn message(self) -> BoxedStrategy<Message> {
        match self {
            Self::BuiltIn(wire) => wire.message().boxed(),
            Self::Toy => message_with(name().prop_map(Envelope::new), plain_variable()).boxed(),
        }
    }
}

/// Any format, with a message that it can carry.
pub fn format_and_message() -> impl Strategy<Value = (Format, Message)> {
    select(Format::all()).prop_flat_map(|format| (Just(format), format.message()))
}

/// Any format, with two messages that it can carry.
pub fn format_and_messages() -> impl Strategy<Value = (Format, [Message; 2])> {
    select(Format::all())
        .prop_flat_map(|format| (Just(format), [format.message(), format.message()]))
}
