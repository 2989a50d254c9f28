//! The codecs, by id.

use varwire_core::copy::Stream;
use varwire_core::{DType, ErrorKind, Result};

use crate::cursor::{Fault, Sink, Source};
use crate::{Workspace, fields, integers, lz4, sparse};

/// How one chunk is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u8)]
pub enum Codec {
    /// As it is.
    None = 0,
    /// An LZ4 block.
    Lz4 = 1,
    /// An LZ4 block of the elements' byte planes.
    Lz4Planes = 2,
    /// Each bit field of the elements by itself, such as the exponents of floats.
    Fields = 3,
    /// The places of the non-zero elements, then those elements.
    Sparse = 4,
    /// Bit-packed offsets from a base, or differences.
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
    pub fn from_id(id: u8) -> Result<Self> {
        let unknown = || {
            ErrorKind::UnknownCode {
                what: "codec",
                code: id.into(),
            }
            .into()
        };
        Self::ALL
            .iter()
            .copied()
            .find(|codec| codec.id() == id)
            .ok_or_else(unknown)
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

    /// The payload's length, or `None` if it does not fit in `out`.
    pub(crate) fn encode(
        self,
        work: &mut Workspace,
        dtype: DType,
        data: &[u8],
        out: &mut [u8],
    ) -> Option<usize> {
        let mut sink = Sink::new(out);
        match self {
            Self::None => sink.put(data),
            Self::Lz4 => lz4::encode(work, data, &mut sink),
            Self::Lz4Planes => lz4::encode_planes(work, dtype, data, &mut sink),
            Self::Fields => fields::encode(work, dtype, data, &mut sink),
            Self::Sparse => sparse::encode(work, dtype, data, &mut sink),
            Self::Integers => integers::encode(work.isa, dtype, data, &mut sink),
        }?;
        Some(sink.len())
    }

    pub(crate) fn decode(
        self,
        work: &mut Workspace,
        payload: &[u8],
        out: &mut [u8],
        streamed: bool,
    ) -> Result<(), Fault> {
        if out.len() > crate::MAX_CHUNK_LEN {
            return Err("it is longer than a chunk can be".into());
        }
        let mut source = Source(payload);
        match self {
            Self::None => {
                let data = source.take(out.len())?;
                Stream::scope(out, streamed, |out| out.write(0, data));
            }
            Self::Lz4 => lz4::decode(source.take_rest(), out)?,
            Self::Lz4Planes => lz4::decode_planes(work, &mut source, out)?,
            Self::Fields => fields::decode(work, &mut source, out, streamed)?,
            Self::Sparse => sparse::decode(work, &mut source, out)?,
            Self::Integers => integers::decode(work.isa, &mut source, out)?,
        }
        if source.0.is_empty() {
            Ok(())
        } else {
            Err("bytes are left over".into())
        }
    }
}
