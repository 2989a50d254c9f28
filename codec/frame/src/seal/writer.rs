//! Builds the seal while the sections are written.

use bytes::BufMut;
use varwire_core::memory::try_with_capacity;
use varwire_core::{Pieces, Result};

use super::{Locator, Seal};
use crate::chunk::ChunkHeader;
use crate::crc::{CRC_LEN, add_seed, crc};
use crate::padding::{ALIGNMENT, padding_len};
use crate::section::{Encoding, RAW_BLOCK_LEN};
use crate::threads;

/// Takes note of each block of one frame, in order.
#[derive(Debug)]
pub(crate) struct SealWriter {
    /// The entries so far, as they will be written.
    bytes: Vec<u8>,
    header_crc: u32,
    /// The size of the frame so far, without the padding of the current section.
    frame_len: u64,
    /// How many bytes of the current raw section are still to come.
    missing_len: u64,
    /// The size and the checksum of the raw block that is not complete yet.
    block_len: usize,
    block_crc: u32,
}

impl SealWriter {
    /// Takes all the memory that it will need, so that nothing can fail in the middle of a frame.
    pub(crate) fn new(block_count: u64) -> Result<Self> {
        let len = usize::try_from(Seal::encoded_len(block_count)).unwrap_or(usize::MAX);
        Ok(Self {
            bytes: try_with_capacity(len)?,
            header_crc: 0,
            frame_len: 0,
            missing_len: 0,
            block_len: 0,
            block_crc: 0,
        })
    }

    /// Takes note of the frame's prefix and header.
    pub(crate) fn add_front(&mut self, front_len: usize, header_crc: u32) {
        self.frame_len = front_len as u64;
        self.header_crc = header_crc;
    }

    /// Begins a section that is not empty.
    pub(crate) fn begin_section(&mut self, len: u64, encoding: Encoding) {
        self.end_section();
        if encoding == Encoding::Raw {
            self.frame_len += len + CRC_LEN as u64;
            self.missing_len = len;
        }
    }

    pub(crate) fn add_chunk(&mut self, header: &ChunkHeader, decoded_crc: u32) {
        self.frame_len += header.encoded_len();
        self.add_entry(header.stored_len, decoded_crc);
    }

    /// Takes the next data of a raw section, and returns their unseeded checksum. The section's own
    /// checksum follows from that, so a seal costs no second pass.
    pub(crate) fn add_raw(&mut self, data: &[u8], parallel: bool) -> u32 {
        let (first, rest) = data.split_at(data.len().min(self.room_in_block()));
        let mut parts = vec![first];
        parts.extend(rest.chunks(RAW_BLOCK_LEN));
        let checksummed = threads::map(parallel, parts, |part| (part.len(), crc(0, part)));

        let mut data_crc = 0;
        for (len, part_crc) in checksummed {
            self.add_within_block(len, part_crc);
            data_crc = add_seed(data_crc, part_crc, len);
        }
        data_crc
    }

    /// How many more bytes the current raw block can take.
    pub(crate) fn room_in_block(&self) -> usize {
        RAW_BLOCK_LEN - self.block_len
    }

    /// Takes the next `len` bytes of a raw section by their unseeded checksum. They must fit in the
    /// current block.
    pub(crate) fn add_within_block(&mut self, len: usize, data_crc: u32) {
        debug_assert!((1..=self.room_in_block()).contains(&len));
        self.block_crc = add_seed(self.block_crc, data_crc, len);
        self.block_len += len;
        self.missing_len -= len as u64;
        if self.block_len == RAW_BLOCK_LEN || self.missing_len == 0 {
            self.add_entry(self.block_len, self.block_crc);
            self.block_len = 0;
            self.block_crc = 0;
        }
    }

    /// Appends the seal, once every section is complete.
    pub(crate) fn finish(mut self, out: &mut Pieces) {
        self.end_section();
        let unpadded_len = self.bytes.len() + Locator::LEN;
        self.bytes.put_bytes(0, padding_len(unpadded_len as u64));

        let locator = Locator {
            frame_len: self.frame_len + (self.bytes.len() + Locator::LEN) as u64,
            header_crc: self.header_crc,
            table_crc: crc(0, &self.bytes),
        };
        locator.encode(&mut self.bytes);
        out.push(&self.bytes.into());
    }

    fn end_section(&mut self) {
        debug_assert_eq!(self.missing_len, 0);
        self.frame_len = self.frame_len.next_multiple_of(ALIGNMENT as u64);
    }

    fn add_entry(&mut self, stored_len: usize, decoded_crc: u32) {
        self.bytes.put_u32_le(stored_len as u32);
        self.bytes.put_u32_le(decoded_crc);
    }
}
