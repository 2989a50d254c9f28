//! brpc's own checksum: a masked CRC-32C of the header, and of the attachment if the meta says so.

use varwire_core::{Error, ErrorKind, Result};

/// The values of `checksum_type`.
const NONE: i32 = 0;
const CRC32C: i32 = 1;

/// brpc stores a CRC rotated by 15 bits and with this added.
const MASK_OFFSET: u32 = 0xA282_EAD8;

/// A checksum that a peer has sent, and the CRC of what it covers so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checksum {
    stored: u32,
    crc: u32,
    pub(super) covers_attachment: bool,
    /// Of the meta, which holds it.
    offset: u64,
}

/// The fields of a meta that make up its checksum.
#[derive(Default)]
pub(super) struct ChecksumFields<'a> {
    pub(super) kind: i32,
    pub(super) value: &'a [u8],
    pub(super) covers_attachment: bool,
}

impl Checksum {
    /// The checksum in the meta at `offset`, if it has one.
    pub(super) fn new(fields: ChecksumFields<'_>, offset: u64) -> Result<Option<Self>> {
        let ChecksumFields {
            kind,
            value,
            covers_attachment,
        } = fields;
        match (kind, <[u8; 4]>::try_from(value)) {
            (NONE, _) => Ok(None),
            (CRC32C, Ok(value)) => Ok(Some(Self {
                stored: u32::from_be_bytes(value),
                crc: 0,
                covers_attachment,
                offset,
            })),
            (CRC32C, Err(_)) => Err(Error::malformed(format_args!(
                "a CRC-32C of {} bytes, not 4",
                value.len()
            ))),
            _ => Err(ErrorKind::UnknownCode {
                what: "checksum type",
                code: kind.into(),
            }
            .into()),
        }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.crc = crc32c::crc32c_append(self.crc, bytes);
    }

    /// Fails unless the bytes were those that the peer summed.
    pub(super) fn verify(self) -> Result<()> {
        if self.crc.rotate_right(15).wrapping_add(MASK_OFFSET) == self.stored {
            return Ok(());
        }
        let what = if self.covers_attachment {
            "the header and the attachment"
        } else {
            "the header"
        };
        Err(Error::from(ErrorKind::Checksum { what }).at(self.offset))
    }
}
