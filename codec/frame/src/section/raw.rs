//! A raw section: the data as they are, then a *trailer* of their checksum and padding.

use bytes::{Buf, Bytes};
use varwire_core::copy::copy_values;
use varwire_core::{Buffer, Pieces, Result};

use super::Step;
use super::context::Context;
use crate::DeferredChecksum;
use crate::crc::{self, CRC_LEN, add_seed, copy_and_crc, crc_of_values, remove_seed};
use crate::padding::{ALIGNMENT, check_padding, padding_len};

/// The size of the trailer that follows `len` bytes of data. An empty section has none.
#[inline]
pub(crate) fn trailer_len(len: u64) -> usize {
    if len == 0 {
        return 0;
    }
    CRC_LEN + padding_len(len + CRC_LEN as u64)
}

/// Checks the trailer that lies at `offset`. `computed` is the seeded checksum of the data, or
/// `None` if that is not to be checked.
#[inline(always)]
pub(crate) fn check_trailer(mut trailer: &[u8], computed: Option<u32>, offset: u64) -> Result<()> {
    let stored_crc = trailer.get_u32_le();
    if let Some(computed) = computed {
        crc::check(computed, stored_crc, "the section", offset)?;
    }
    check_padding(trailer, offset + CRC_LEN as u64)
}

/// Writes one raw section, which must not be empty.
#[derive(Debug)]
pub(super) struct RawWriter {
    len: u64,
    missing_len: u64,
    /// The checksum of the data so far.
    crc: u32,
}

impl RawWriter {
    #[inline]
    pub(super) fn new(len: u64, seed: u32) -> Self {
        Self {
            len,
            missing_len: len,
            crc: seed,
        }
    }

    /// Appends the next data, and after the last of them the trailer.
    #[inline(always)]
    pub(super) fn write(&mut self, data: &Buffer, parallel: bool, out: &mut Pieces) {
        self.crc = crc_of_values(self.crc, data, parallel);
        self.append(data, out);
    }

    /// Like [`write`](Self::write), for data whose unseeded checksum is known.
    pub(super) fn write_with_crc(&mut self, data: &Buffer, data_crc: u32, out: &mut Pieces) {
        self.crc = add_seed(self.crc, data_crc, data.len());
        self.append(data, out);
    }

    #[inline(always)]
    fn append(&mut self, data: &Buffer, out: &mut Pieces) {
        debug_assert!((1..=self.missing_len).contains(&(data.len() as u64)));
        self.missing_len -= data.len() as u64;
        out.push(data);
        if self.missing_len == 0 {
            let mut trailer = [0; CRC_LEN + ALIGNMENT];
            trailer[..CRC_LEN].copy_from_slice(&self.crc.to_le_bytes());
            out.push_short(&trailer, trailer_len(self.len));
        }
    }
}

/// Reads one raw section, which must not be empty, from input that may be cut anywhere.
#[derive(Debug)]
pub(super) struct RawReader {
    len: u64,
    missing_len: u64,
    /// Where the trailer lies in the stream.
    trailer_offset: u64,
    seed: u32,
    check: Check,
}

/// How far the data have been checked.
#[derive(Clone, Copy, Debug)]
enum Check {
    /// The seeded checksum of the data so far.
    Running(u32),
    Skipped,
    /// The caller will check them, once the trailer has been read.
    Deferred,
    /// That has happened, and this is the trailer's checksum.
    Claimed(u32),
}

impl RawReader {
    /// A reader of the `len` bytes of data that begin at the offset `start`.
    #[inline]
    pub(super) fn new(len: u64, start: u64, context: &mut Context) -> Self {
        debug_assert!(len > 0);
        let seed = context.seeds.take();
        let check = if context.options.skip_checksums {
            Check::Skipped
        } else {
            Check::Running(seed)
        };
        Self {
            len,
            missing_len: len,
            trailer_offset: start + len,
            seed,
            check,
        }
    }

    /// How many bytes of the data have yet to be consumed.
    #[inline]
    pub(super) fn missing_len(&self) -> u64 {
        self.missing_len
    }

    /// The size of what is left of the data, and of the whole trailer.
    pub(super) fn awaited_len(&self) -> u64 {
        self.missing_len + trailer_len(self.len) as u64
    }

    /// The next data as a slice of `input`, or the end once the trailer has passed its check.
    #[inline]
    pub(super) fn next(&mut self, input: &mut Bytes, context: &mut Context) -> Result<Step> {
        if self.missing_len == 0 {
            return self.read_trailer(input, context);
        }
        if input.is_empty() {
            return Ok(Step::NeedsInput);
        }
        let len = self.missing_len.min(input.len() as u64);
        let data = input.split_to(len as usize);
        self.accept(&data, context);
        Ok(Step::Data(data))
    }

    /// Copies the next data to the start of `window`, and returns how many bytes that is.
    #[inline]
    pub(super) fn fill(
        &mut self,
        input: &mut Bytes,
        window: &mut [u8],
        context: &Context,
    ) -> usize {
        let room_len = input.len().min(window.len());
        let len = self.missing_len.min(room_len as u64) as usize;
        let to = &mut window[..len];
        let from = &input[..len];
        match &mut self.check {
            Check::Running(crc) => {
                *crc = copy_and_crc(*crc, to, from, self.len, context.options.parallel)
            }
            _ => copy_values(to, from, self.len),
        }
        self.missing_len -= len as u64;
        input.advance(len);
        len
    }

    /// Accounts for the next data, which the caller has taken from the input itself.
    #[inline(always)]
    pub(super) fn accept(&mut self, data: &[u8], context: &Context) {
        debug_assert!(data.len() as u64 <= self.missing_len);
        if let Check::Running(crc) = &mut self.check {
            *crc = crc_of_values(*crc, data, context.options.parallel);
        }
        self.missing_len -= data.len() as u64;
    }

    /// Checks the trailer, once all of the data have been accepted.
    #[inline(always)]
    pub(super) fn check_trailer(&self, trailer: &[u8]) -> Result<()> {
        debug_assert_eq!(self.missing_len, 0);
        let computed = match self.check {
            Check::Running(crc) => Some(crc),
            _ => None,
        };
        check_trailer(trailer, computed, self.trailer_offset)
    }

    /// The unseeded checksum of all the data, if they were checked or the caller is going to.
    pub(super) fn values_crc(&self) -> Option<u32> {
        debug_assert_eq!(self.missing_len, 0);
        let (Check::Running(crc) | Check::Claimed(crc)) = self.check else {
            return None;
        };
        Some(remove_seed(self.seed, crc, self.len as usize))
    }

    /// Leaves the check to the caller, unless there is none or it has begun.
    pub(super) fn defer_check(&mut self) {
        if matches!(self.check, Check::Running(_)) && self.missing_len == self.len {
            self.check = Check::Deferred;
        }
    }

    /// The check that was left to the caller, once the section has ended.
    pub(super) fn deferred_checksum(&self) -> Option<DeferredChecksum> {
        let Check::Claimed(_) = self.check else {
            return None;
        };
        Some(DeferredChecksum {
            crc: self.values_crc()?,
            offset: self.trailer_offset,
            call_id: None,
        })
    }

    #[inline]
    fn read_trailer(&mut self, input: &mut Bytes, context: &mut Context) -> Result<Step> {
        let len = trailer_len(self.len);
        let check = |mut trailer: &[u8]| self.check_trailer(trailer).map(|()| trailer.get_u32_le());
        let Some(outcome) = context.gather.with(input, len, check)? else {
            return Ok(Step::NeedsInput);
        };
        let stored_crc = outcome?;
        if let Check::Deferred = self.check {
            self.check = Check::Claimed(stored_crc);
        }
        Ok(Step::End)
    }
}
