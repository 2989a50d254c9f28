//! The checksum that a newer brpc peer can put in a frame's meta. Paddle and varwire never send it.
//!
//! It is a CRC-32C of the header, and of the attachment too if the meta says so.

use varwire_core::{Error, ErrorKind, Result};

// The values of the field `checksum_type`.
const TYPE_NONE: i32 = 0;
const TYPE_CRC32C: i32 = 1;

// brpc stores a CRC *masked*: rotated right by this many bits, and with this number added.
const MASK_ROTATION: u32 = 15;
const MASK_ADDEND: u32 = 0xA282_EAD8;

/// A checksum that a peer has sent, and the CRC of the bytes that have arrived so far.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checksum {
    /// The masked CRC that the peer computed.
    stored: u32,
    running_crc: u32,
    pub(super) covers_attachment: bool,
    /// Where the meta starts in the input. A mismatch is reported there.
    meta_offset: u64,
}

/// The fields of a meta that make up its checksum, as they were read.
#[derive(Default)]
pub(super) struct ChecksumFields<'a> {
    pub(super) type_code: i32,
    pub(super) value: &'a [u8],
    pub(super) covers_attachment: bool,
}

impl Checksum {
    /// The checksum that `fields` stand for, or `None` if the peer sent none.
    pub(super) fn new(fields: ChecksumFields<'_>, meta_offset: u64) -> Result<Option<Self>> {
        if fields.type_code == TYPE_NONE {
            return Ok(None);
        }
        if fields.type_code != TYPE_CRC32C {
            let what = "checksum type";
            let code = fields.type_code.into();
            return Err(ErrorKind::UnknownCode { what, code }.into());
        }
        let Ok(stored) = <[u8; 4]>::try_from(fields.value) else {
            let reason = format!("a CRC-32C of {} bytes, not 4", fields.value.len());
            return Err(Error::malformed(reason));
        };

        Ok(Some(Self {
            stored: u32::from_be_bytes(stored),
            running_crc: 0,
            covers_attachment: fields.covers_attachment,
            meta_offset,
        }))
    }

    /// Adds the next bytes that the checksum covers.
    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.running_crc = crc32c::crc32c_append(self.running_crc, bytes);
    }

    /// Fails unless the bytes were those that the peer sent.
    pub(super) fn verify(self) -> Result<()> {
        let rotated = self.running_crc.rotate_right(MASK_ROTATION);
        if rotated.wrapping_add(MASK_ADDEND) == self.stored {
            return Ok(());
        }

        let what = if self.covers_attachment {
            "the header and the attachment"
        } else {
            "the header"
        };
        Err(Error::from(ErrorKind::Checksum { what }).at(self.meta_offset))
    }
}
