//! The last bytes of a sealed frame, which lead back to its start.

use bytes::{Buf, BufMut};
use varwire_core::{Error, Result};

use crate::crc::{self, CRC_LEN, crc};

const MAGIC: [u8; 4] = *b"\x89VWS";

/// The size of the fields that the locator's own checksum covers.
const COVERED_LEN: usize = Locator::LEN - CRC_LEN;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Locator {
    /// The size of the whole frame, up to the end of this locator.
    pub(crate) frame_len: u64,
    /// As in the frame's prefix.
    pub(crate) header_crc: u32,
    /// The checksum of the seal's entries and padding.
    pub(crate) table_crc: u32,
}

impl Locator {
    pub(crate) const LEN: usize = 24;

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u64_le(self.frame_len);
        out.put_u32_le(self.header_crc);
        out.put_u32_le(self.table_crc);
        out.put_slice(&MAGIC);
        out.put_u32_le(crc(0, &out[start..]));
    }

    /// Checks and reads the [`LEN`](Self::LEN) bytes that lie at `offset`.
    pub(crate) fn decode(bytes: &[u8], offset: u64) -> Result<Self> {
        let (mut fields, mut stored_crc) = bytes.split_at(COVERED_LEN);
        let crc_offset = offset + COVERED_LEN as u64;
        let computed = crc(0, fields);
        crc::check(computed, stored_crc.get_u32_le(), "the seal", crc_offset)?;

        let locator = Self {
            frame_len: fields.get_u64_le(),
            header_crc: fields.get_u32_le(),
            table_crc: fields.get_u32_le(),
        };
        if fields != MAGIC {
            return Err(Error::malformed("the seal's magic is wrong").at(offset));
        }
        Ok(locator)
    }
}
