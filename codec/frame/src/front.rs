//! The front of a frame: its prefix, its header, and the padding after them.

use varwire_core::format::{Cursor, Gather};
use varwire_core::throttle::Throttle;
use varwire_core::{Error, ErrorKind, Limits, Pieces, Result};

use crate::contents::Contents;
use crate::crc::Seeds;
use crate::header;
use crate::padding::{ALIGNMENT, check_padding};
use crate::prefix::{CrcCache, Prefix};

/// Writes fronts.
#[derive(Debug, Default)]
pub(crate) struct FrontWriter {
    crc_cache: CrcCache,
}

impl FrontWriter {
    /// Writes the front around `header`, and returns its prefix.
    ///
    /// It also makes room for `following_len` more bytes, so that a frame of small variables is one
    /// allocation.
    #[inline]
    pub(crate) fn write(
        &mut self,
        header: &[u8],
        is_sealed: bool,
        following_len: u64,
        out: &mut Pieces,
    ) -> Prefix {
        let prefix = Prefix::of(header, is_sealed, &mut self.crc_cache);
        // `push_short` needs room for the longest padding, here and after the last section.
        let front_len = Prefix::LEN + header.len() + 2 * ALIGNMENT;
        let merged = out.reserve(front_len as u64 + following_len);
        merged.extend_from_slice(&prefix.encode());
        merged.extend_from_slice(header);
        out.push_short(&[0; ALIGNMENT], prefix.padding_len());
        prefix
    }
}

/// Reads one front after another, from input that may be cut anywhere.
#[derive(Debug, Default)]
pub(crate) struct FrontReader {
    gather: Gather,
    /// The offset of the current frame in the stream.
    start: u64,
    /// The current frame's prefix, while its header is awaited.
    prefix: Option<Prefix>,
    crc_cache: CrcCache,
}

impl FrontReader {
    /// Consumes what `input` has of a front. Once that is complete, it fills in `contents` and
    /// returns the seeds of the frame's checksums. Until then it returns `None`.
    #[inline]
    pub(crate) fn read(
        &mut self,
        input: &mut Cursor,
        limits: &Limits,
        throttle: &mut Throttle,
        contents: &mut Contents,
    ) -> Result<Option<Seeds>> {
        if self.prefix.is_none() {
            self.prefix = self.read_prefix(input, limits)?;
        }
        let Some(prefix) = self.prefix else {
            return Ok(None);
        };
        let padded_len = prefix.padded_header_len();

        // Under a memory budget, the header waits until there is room for what it will become.
        if throttle.is_metering() {
            let parsed_len =
                |padded: &[u8]| header::parsed_len(&padded[..prefix.header_len], limits);
            let admitted =
                throttle.admit_header(&mut self.gather, input, padded_len, 0, parsed_len)?;
            if admitted.is_none() {
                return Ok(None);
            }
        }

        let start = self.start;
        let outcome = self.gather.with(input, padded_len, |padded| {
            let (header, padding) = padded.split_at(prefix.header_len);
            let header_offset = start + Prefix::LEN as u64;
            prefix.check_header(header, start)?;
            header::read(header, limits, contents).map_err(|error| error.at(header_offset))?;
            check_padding(padding, header_offset + header.len() as u64)
        })?;
        let Some(outcome) = outcome else {
            return Ok(None);
        };
        outcome?;
        contents.frame_start = start;
        contents.header_crc = prefix.header_crc;
        contents.is_sealed = prefix.is_sealed;
        self.prefix = None;
        Ok(Some(Seeds::new(prefix.header_crc)))
    }

    /// Whether no byte of a front has arrived.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.prefix.is_none() && self.gather.held().is_empty()
    }

    /// How many more bytes complete the prefix, or after that the header and its padding.
    pub(crate) fn missing_len(&self) -> u64 {
        let awaited_len = match self.prefix {
            None => Prefix::LEN,
            Some(prefix) => prefix.padded_header_len(),
        };
        (awaited_len - self.gather.held().len()) as u64
    }

    /// The error of input that ends here.
    pub(crate) fn truncated(&self) -> Error {
        let missing = self.missing_len();
        ErrorKind::Truncated { missing }.into()
    }

    #[inline]
    fn read_prefix(&mut self, input: &mut Cursor, limits: &Limits) -> Result<Option<Prefix>> {
        if self.is_idle() {
            self.start = input.position();
        }
        let Some(bytes) = self.gather.take_array(input)? else {
            Prefix::check_start(self.gather.held(), self.start)?;
            return Ok(None);
        };
        let prefix = Prefix::decode(&bytes, self.start, limits, &mut self.crc_cache)?;
        Ok(Some(prefix))
    }
}
