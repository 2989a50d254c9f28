//! The formats of files.

use std::fmt;
use std::path::Path;

/// The format of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Paddle's calls and replies, as captured on a socket.
    Brpc,
    /// varwire's own format, which can hold everything.
    Frame,
    /// Paddle's saved tensors, which have no names.
    Pdiparams,
    /// Dense tensors by name.
    Safetensors,
    /// One NumPy array. It can be read, but not written.
    Npy,
}

impl Format {
    /// The formats that can be written.
    pub const WRITABLE: &[Self] = &[Self::Brpc, Self::Frame, Self::Pdiparams, Self::Safetensors];

    /// The writable format that a path's extension stands for. It is for output: the format of an input is
    /// told from its content.
    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        match extension.as_str() {
            "brpc" => Some(Self::Brpc),
            "vwf" => Some(Self::Frame),
            "pdiparams" | "pdtensor" => Some(Self::Pdiparams),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }

    /// The usual extension of its files.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Frame => "vwf",
            _ => self.name(),
        }
    }

    /// Whether it is made for connections, and so holds any number of messages, each with its
    /// envelope. The other formats hold the variables of one message.
    #[doc(hidden)]
    pub fn is_wire(self) -> bool {
        matches!(self, Self::Brpc | Self::Frame)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Brpc => "brpc",
            Self::Frame => "frame",
            Self::Pdiparams => "pdiparams",
            Self::Safetensors => "safetensors",
            Self::Npy => "npy",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
