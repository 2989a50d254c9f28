//! The front of a frame: the prefix, the header and its padding.

use bytes::{Buf, Bytes};
use varwire_core::format::Gather;
use varwire_core::throttle::Throttle;
use varwire_core::{Envelope, Error, ErrorKind, Limits, Pieces, Result, check_limit};

use crate::crc::{self, Seeds, crc};
use crate::header::{self, Contents};
use crate::{ALIGNMENT, MAGIC, check_padding, padding_len};

const VERSION: u16 = 1;
const PREFIX_LEN: usize = 24;
const PREFIX_CRC_OFFSET: usize = 16;
const HEADER_CRC_OFFSET: usize = 20;

/// Writes the front around `header`, with room for `merged_len` more bytes.
#[inline]
pub(crate) fn write(
    header: &[u8],
    merged_len: u64,
    last: &mut LastPrefix,
    out: &mut Pieces,
) -> Seeds {
    let start = u128::from(u32::from_le_bytes(MAGIC))
        | u128::from(VERSION) << 32
        | (header.len() as u128) << 64;
    let prefix_crc = last.crc_of(start);
    let header_crc = crc(prefix_crc, header);
    let len = (PREFIX_LEN + header.len()) as u64;
    let merged = out.reserve(len + 2 * ALIGNMENT as u64 + merged_len);
    merged.extend_from_slice(&start.to_le_bytes());
    merged.extend_from_slice(&(u64::from(prefix_crc) | u64::from(header_crc) << 32).to_le_bytes());
    merged.extend_from_slice(header);
    out.push_short(&[0; ALIGNMENT], padding_len(len));
    Seeds::new(header_crc)
}

/// The start of the latest prefix and its CRC. Messages in a stream tend to repeat it.
#[derive(Debug, Default)]
pub(crate) struct LastPrefix(Option<(u128, u32)>);

impl LastPrefix {
    #[inline]
    fn crc_of(&mut self, start: u128) -> u32 {
        match self.0 {
            Some((last, crc)) if last == start => crc,
            _ => self.0.insert((start, crc(0, &start.to_le_bytes()))).1,
        }
    }
}

/// Reads fronts that may be cut anywhere.
#[derive(Debug, Default)]
pub(crate) struct FrontReader {
    gather: Gather,
    prefix: Option<Prefix>,
    last: LastPrefix,
}

#[derive(Clone, Copy, Debug)]
struct Prefix {
    header_len: usize,
    prefix_crc: u32,
    header_crc: u32,
}

impl FrontReader {
    /// Once the front of the frame at `start` has arrived, fills `envelope` and `contents` from it.
    #[inline]
    pub(crate) fn read(
        &mut self,
        input: &mut Bytes,
        start: u64,
        limits: &Limits,
        throttle: &mut Throttle,
        envelope: &mut Envelope,
        contents: &mut Contents,
    ) -> Result<Option<Seeds>> {
        let prefix = match self.prefix {
            Some(prefix) => prefix,
            None => match self.gather.take_array(input)? {
                Some(prefix) => {
                    *self
                        .prefix
                        .insert(Prefix::read(&prefix, start, limits, &mut self.last)?)
                }
                None => return check_magic(self.gather.held(), start).map(|()| None),
            },
        };
        if throttle.is_metering() {
            let len = prefix.padded_len();
            let parsed_len =
                |padded: &[u8]| header::parsed_len(&padded[..prefix.header_len], limits);
            if throttle
                .admit_header(&mut self.gather, input, len, 0, parsed_len)?
                .is_none()
            {
                return Ok(None);
            }
        }
        let read = |padded: &[u8]| {
            let (header, padding) = padded.split_at(prefix.header_len);
            let (computed, offset) = (crc(prefix.prefix_crc, header), start + PREFIX_LEN as u64);
            crc::check(
                computed,
                prefix.header_crc,
                "the header",
                start + HEADER_CRC_OFFSET as u64,
            )?;
            header::read(header, limits, envelope, contents).map_err(|error| error.at(offset))?;
            check_padding(padding, offset + header.len() as u64)
        };
        let Some(result) = self.gather.with(input, prefix.padded_len(), read)? else {
            return Ok(None);
        };
        self.prefix = None;
        result.map(|()| Some(Seeds::new(prefix.header_crc)))
    }

    /// Whether no byte of a front has arrived.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.prefix.is_none() && self.gather.held().is_empty()
    }

    /// The error of input that ends here.
    pub(crate) fn truncated(&self) -> Error {
        let len = self.prefix.map_or(PREFIX_LEN, |prefix| prefix.padded_len());
        ErrorKind::Truncated {
            missing: (len - self.gather.held().len()) as u64,
        }
        .into()
    }
}

impl Prefix {
    #[inline]
    fn read(
        prefix: &[u8; PREFIX_LEN],
        start: u64,
        limits: &Limits,
        last: &mut LastPrefix,
    ) -> Result<Self> {
        check_magic(prefix, start)?;
        let mut fields = &prefix[MAGIC.len()..];
        let (version, required_flags, _optional_flags) =
            (fields.get_u16_le(), fields.get_u8(), fields.get_u8());
        let (header_len, prefix_crc, header_crc) = (
            fields.get_u64_le(),
            fields.get_u32_le(),
            fields.get_u32_le(),
        );
        let computed = last.crc_of((&prefix[..PREFIX_CRC_OFFSET]).get_u128_le());
        crc::check(
            computed,
            prefix_crc,
            "the prefix",
            start + PREFIX_CRC_OFFSET as u64,
        )?;
        let unknown =
            |what, code, at| Err(Error::from(ErrorKind::UnknownCode { what, code }).at(start + at));
        if version != VERSION {
            return unknown("frame version", version.into(), 4);
        }
        if required_flags != 0 {
            return unknown("required flag", 1 << required_flags.trailing_zeros(), 6);
        }
        check_limit!(limits, max_header_len, header_len).map_err(|error| error.at(start + 8))?;
        if header_len > crate::flat::MAX_LEN {
            return Err(
                Error::malformed(format_args!("no header has {header_len} bytes")).at(start + 8),
            );
        }
        Ok(Self {
            header_len: header_len as usize,
            prefix_crc,
            header_crc,
        })
    }

    #[inline]
    fn padded_len(&self) -> usize {
        self.header_len + padding_len((PREFIX_LEN + self.header_len) as u64)
    }
}

/// Checks as much of the magic as has arrived, so that a stranger is turned away at once.
#[inline]
fn check_magic(bytes: &[u8], start: u64) -> Result<()> {
    if bytes
        .iter()
        .zip(MAGIC)
        .all(|(&found, expected)| found == expected)
    {
        return Ok(());
    }
    Err(Error::malformed("not a varwire frame: its magic is wrong").at(start))
}
