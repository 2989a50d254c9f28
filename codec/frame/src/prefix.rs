//! The 24 bytes that a frame starts with. See "The prefix" in `format-spec/frame.md`.

use bytes::{Buf, BufMut};
use varwire_core::format::{check_limit, check_magic};
use varwire_core::{Error, ErrorKind, Limits, Result};

use crate::crc::{self, crc};
use crate::padding::padding_len;
use crate::{MAGIC, header};

const VERSION: u16 = 1;

/// The required flag of a frame that ends with a seal.
const SEALED: u8 = 1;

// Where each field lies.
const VERSION_OFFSET: u64 = 4;
const REQUIRED_FLAGS_OFFSET: u64 = 6;
const HEADER_LEN_OFFSET: u64 = 8;
const PREFIX_CRC_OFFSET: u64 = 16;
const HEADER_CRC_OFFSET: u64 = 20;

/// The fields that the prefix's own checksum covers.
type Covered = [u8; PREFIX_CRC_OFFSET as usize];

/// What a valid prefix says about the header that follows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    pub(crate) header_len: usize,
    pub(crate) is_sealed: bool,
    prefix_crc: u32,
    pub(crate) header_crc: u32,
}

impl Prefix {
    pub(crate) const LEN: usize = 24;

    /// The prefix that belongs before `header`.
    #[inline]
    pub(crate) fn of(header: &[u8], is_sealed: bool, cache: &mut CrcCache) -> Self {
        let prefix_crc = cache.crc_of(covered_fields(header.len(), is_sealed));
        Self {
            header_len: header.len(),
            is_sealed,
            prefix_crc,
            header_crc: crc(prefix_crc, header),
        }
    }

    #[inline]
    pub(crate) fn encode(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let mut fields = &mut bytes[..];
        fields.put_slice(&covered_fields(self.header_len, self.is_sealed));
        fields.put_u32_le(self.prefix_crc);
        fields.put_u32_le(self.header_crc);
        bytes
    }

    /// Checks and reads the prefix of the frame that begins at the offset `start`.
    #[inline]
    pub(crate) fn decode(
        bytes: &[u8; Self::LEN],
        start: u64,
        limits: &Limits,
        cache: &mut CrcCache,
    ) -> Result<Self> {
        Self::check_start(bytes, start)?;
        let mut fields = &bytes[MAGIC.len()..];
        let version = fields.get_u16_le();
        let required_flags = fields.get_u8();
        let _optional_flags = fields.get_u8();
        let header_len = fields.get_u64_le();
        let prefix_crc = fields.get_u32_le();
        let header_crc = fields.get_u32_le();

        // The checksum comes first, so that damage is not reported as a newer format.
        let computed = cache.crc_of(std::array::from_fn(|index| bytes[index]));
        crc::check(
            computed,
            prefix_crc,
            "the prefix",
            start + PREFIX_CRC_OFFSET,
        )?;

        if version != VERSION {
            return Err(unknown("frame version", version.into()).at(start + VERSION_OFFSET));
        }
        let unknown_flags = required_flags & !SEALED;
        if unknown_flags != 0 {
            let lowest_flag = 1 << unknown_flags.trailing_zeros();
            return Err(unknown("required flag", lowest_flag).at(start + REQUIRED_FLAGS_OFFSET));
        }
        check_header_len(header_len, limits)
            .map_err(|error| error.at(start + HEADER_LEN_OFFSET))?;
        Ok(Self {
            header_len: header_len as usize,
            is_sealed: required_flags & SEALED != 0,
            prefix_crc,
            header_crc,
        })
    }

    /// Checks the part of a prefix that has arrived, so that input of another format fails at once.
    #[inline]
    pub(crate) fn check_start(arrived: &[u8], start: u64) -> Result<()> {
        check_magic(arrived, &MAGIC, "not a varwire frame: its magic is wrong")
            .map_err(|error| error.at(start))
    }

    /// Checks the header of the frame that begins at the offset `start` against its checksum.
    #[inline]
    pub(crate) fn check_header(&self, header: &[u8], start: u64) -> Result<()> {
        let computed = crc(self.prefix_crc, header);
        crc::check(
            computed,
            self.header_crc,
            "the header",
            start + HEADER_CRC_OFFSET,
        )
    }

    /// The size of the padding that follows the header.
    #[inline]
    pub(crate) fn padding_len(&self) -> usize {
        padding_len((Self::LEN + self.header_len) as u64)
    }

    /// The size of the header with its padding.
    #[inline]
    pub(crate) fn padded_header_len(&self) -> usize {
        self.header_len + self.padding_len()
    }
}

/// Remembers the checksum of the latest prefix. Messages in a stream tend to have headers of one
/// length, and for a small message this checksum is a noticeable part of the work.
#[derive(Debug, Default)]
pub(crate) struct CrcCache {
    latest: Option<(Covered, u32)>,
}

impl CrcCache {
    #[inline]
    fn crc_of(&mut self, covered: Covered) -> u32 {
        if let Some((latest_covered, latest_crc)) = self.latest
            && latest_covered == covered
        {
            return latest_crc;
        }
        let prefix_crc = crc(0, &covered);
        self.latest = Some((covered, prefix_crc));
        prefix_crc
    }
}

#[inline]
fn covered_fields(header_len: usize, is_sealed: bool) -> Covered {
    let mut covered = Covered::default();
    let mut fields = &mut covered[..];
    fields.put_slice(&MAGIC);
    fields.put_u16_le(VERSION);
    fields.put_u8(if is_sealed { SEALED } else { 0 });
    fields.put_u8(0); // optional flags
    fields.put_u64_le(header_len as u64);
    covered
}

#[inline]
fn check_header_len(header_len: u64, limits: &Limits) -> Result<()> {
    check_limit!(limits, max_header_len, header_len)?;
    if header_len > header::MAX_LEN {
        let reason = format!("no header has {header_len} bytes");
        return Err(Error::malformed(reason));
    }
    Ok(())
}

fn unknown(what: &'static str, code: i64) -> Error {
    ErrorKind::UnknownCode { what, code }.into()
}
