//! The formats that the tests and the timed rows go through.

use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc};
use varwire::{Decoder, Encoder};

/// A format, with the settings of its encoder and decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    /// Paddle's messages over brpc, which have no checksum.
    Paddle,
    /// Frames with checksums.
    Frame,
    /// Frames that are compressed in chunks smaller than a slot.
    CompressedFrame,
}

impl Wire {
    /// The wires that the suite tests.
    pub(crate) const TESTED: [Self; 3] = [Self::Paddle, Self::Frame, Self::CompressedFrame];

    pub(crate) fn encoder(self) -> Box<dyn Encoder + Send> {
        let mut options = frame::EncodeOptions::default();
        match self {
            Self::Paddle => {
                // The rows send bf16, which Paddle itself cannot receive.
                let options = paddle::EncodeOptions::default().with_any_dtype(true);
                return Box::new(brpc::Encoder::with_options(options));
            }
            Self::Frame => {}
            Self::CompressedFrame => {
                options.compression = Compression::Auto;
                options.chunk_len = 8192;
            }
        }
        Box::new(frame::Encoder::with_options(options))
    }

    pub(crate) fn decoder(self) -> Box<dyn Decoder + Send> {
        if self == Self::Paddle {
            return Box::new(brpc::Decoder::new());
        }
        Box::new(frame::Decoder::new())
    }
}
