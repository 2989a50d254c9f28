//! The ids and the names of the codecs.

use varwire_core::{ErrorKind, Result};

/// How one chunk is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u8)]
pub enum Codec {
    /// As it is.
    None = 0,
    /// An LZ4 block.
    Lz4 = 1,
    /// An LZ4 block of the elements' byte planes: byte 0 of every element, then byte 1, and so on.
    Lz4Planes = 2,
    /// Each bit field of the elements by itself, such as the exponents of floats.
    Fields = 3,
    /// The positions of the non-zero elements, then those elements.
    Sparse = 4,
    /// Bit-packed offsets from a base, or differences between neighbours.
    Integers = 5,
}

impl Codec {
    /// Every codec of this release.
    pub const ALL: &'static [Self] = &[
        Self::None,
        Self::Lz4,
        Self::Lz4Planes,
        Self::Fields,
        Self::Sparse,
        Self::Integers,
    ];

    /// Its id in a frame, which is the discriminant that it is declared with.
    #[inline]
    pub fn id(self) -> u8 {
        self as u8
    }

    /// The codec with this id.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::UnknownCode`] if no codec of this release has the id.
    pub fn from_id(id: u8) -> Result<Self> {
        for &codec in Self::ALL {
            if codec.id() == id {
                return Ok(codec);
            }
        }
        let unknown = ErrorKind::UnknownCode {
            what: "codec",
            code: id.into(),
        };
        Err(unknown.into())
    }

    /// Its name in the specification.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Lz4Planes => "lz4-planes",
            Self::Fields => "fields",
            Self::Sparse => "sparse",
            Self::Integers => "integers",
        }
    }
}
