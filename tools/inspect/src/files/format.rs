//! The formats that the tool knows, and their encoders.

use std::{fmt, path::Path};

use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc, saved};
use varwire::{Encoder, Limits, Message};

use super::safetensors;
use crate::text::{Usage, notice};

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

impl WriteOptions {
    pub fn paddle(self) -> paddle::EncodeOptions {
        let mut options = paddle::EncodeOptions::default();
        (options.limits, options.any_dtype) = (self.limits, self.any_dtype);
        options
    }

    pub fn frame(self) -> frame::EncodeOptions {
        let mut options = frame::EncodeOptions::default();
        (options.limits, options.compression) = (self.limits, self.compression);
        options.parallel = self.compression != Compression::None && super::has_threads();
        options
    }

    /// Warns of a message that a brpc peer would answer by closing the connection.
    pub fn warn_if_too_large_for_brpc(self, message: &Message) {
        let len = brpc::Encoder::with_options(self.paddle()).encoded_len(message.outline());
        if let Ok(len) = len
            && len > brpc::DEFAULT_PEER_MAX_LEN
        {
            notice(format_args!(
                "warning: {:?} takes {len} bytes, and a brpc peer drops the connection above 64 MiB unless its max_body_size is raised",
                message.envelope().name
            ));
        }
    }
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
        let mut paddle = options.paddle();
        // The tool orders saved tensors itself, and numbers with gaps are an order only to it.
        paddle.lossy = self == Self::Pdiparams;
        match self {
            Self::Brpc => Box::new(brpc::Encoder::with_options(paddle)),
            Self::Frame => Box::new(frame::Encoder::with_options(options.frame())),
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
