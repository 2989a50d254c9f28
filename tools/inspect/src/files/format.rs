//! The formats that the tool knows, and their encoders.

use std::{fmt, path::Path};

use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc, saved};
use varwire::{Encoder, Limits};

use super::safetensors;
use crate::text::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Paddle's wire, as captured on a socket
    Brpc,
    /// The varwire frame
    Frame,
    /// Paddle's saved tensors
    Pdiparams,
    /// Dense tensors by name
    Safetensors,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    pub limits: Limits,
    pub any_dtype: bool,
    pub compression: Compression,
}

/// The values of `--compress`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Compress {
    /// Raw values, which can be used where they lie
    #[default]
    None,
    /// LZ4, on byte planes where that helps
    Lz4,
    /// Whichever codec suits each chunk
    Auto,
}

impl Compress {
    pub fn check(self, format: Format) -> Result<(), Usage> {
        if self == Self::None || format == Format::Frame {
            Ok(())
        } else {
            Err(Usage("only a frame can be compressed".into()))
        }
    }
}

impl From<Compress> for Compression {
    fn from(flag: Compress) -> Self {
        match flag {
            Compress::None => Self::None,
            Compress::Lz4 => Self::Lz4,
            Compress::Auto => Self::Auto,
        }
    }
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Brpc, Self::Frame, Self::Pdiparams, Self::Safetensors];

    /// The format that a path's extension stands for.
    pub fn of_path(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "brpc" => Some(Self::Brpc),
            "vwf" => Some(Self::Frame),
            "pdiparams" | "pdtensor" => Some(Self::Pdiparams),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }

    /// Whether it holds any number of messages, each with its envelope.
    pub fn is_wire(self) -> bool {
        matches!(self, Self::Brpc | Self::Frame)
    }

    pub fn encoder(self, options: WriteOptions) -> Box<dyn Encoder> {
        let (mut paddle, mut frame) =
            (paddle::EncodeOptions::default(), frame::EncodeOptions::default());
        (paddle.limits, paddle.any_dtype) = (options.limits, options.any_dtype);
        (frame.limits, frame.compression) = (options.limits, options.compression);
        frame.parallel = options.compression != Compression::None && super::has_threads();
        match self {
            Self::Brpc => Box::new(brpc::Encoder::with_options(paddle)),
            Self::Frame => Box::new(frame::Encoder::with_options(frame)),
            Self::Pdiparams => Box::new(saved::Encoder::with_options(paddle)),
            Self::Safetensors => Box::new(safetensors::Encoder::new(options.limits)),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Brpc => "brpc",
            Self::Frame => "frame",
            Self::Pdiparams => "pdiparams",
            Self::Safetensors => "safetensors",
        })
    }
}
