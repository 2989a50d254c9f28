//! Reads and verifies some of the blocks of one section.

use std::cell::Cell;
use std::ops::Range;
use std::thread::LocalKey;

use varwire_core::memory::{try_reserve, try_with_capacity, try_zeroed};
use varwire_core::{Error, Result};

use super::places::{Block, Place};
use super::{Fetch, fetch_new};
use crate::StoredChunk;
use crate::chunk::{ChunkHeader, IncomingChunk};
use crate::crc::{CRC_LEN, add_seed, crc};
use crate::handover::Claim;
use crate::padding::{ALIGNMENT, check_padding};
use crate::seal::not_as_sealed;
use crate::section::{Encoding, RAW_BLOCK_LEN, Section, check_trailer};

/// A thread keeps its scratch memory between reads up to this size.
const MAX_KEPT_LEN: usize = 8 << 20;

thread_local! {
    /// Holds blocks as they were fetched.
    static FETCHED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    /// Holds a decoded chunk of which only a part is wanted.
    static DECODED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(super) struct BlockReader<'a> {
    pub(super) source: &'a dyn Fetch,
    pub(super) section: &'a Section,
    pub(super) place: &'a Place,
}

/// The blocks that hold some range of a section's decoded bytes. There is at least one.
struct Cover<'a> {
    /// The number of the first within its section.
    first: u64,
    blocks: &'a [Block],
    /// Where they lie in the source.
    span: Range<u64>,
}

impl BlockReader<'_> {
    /// Fills `out` with the verified bytes from `offset`.
    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let cover = self.cover(offset, out.len())?;
        let fetched_len = (cover.span.end - cover.span.start) as usize;

        // Whole raw blocks are fetched straight into their place.
        if self.section.encoding == Encoding::Raw && fetched_len == out.len() {
            self.source.fetch(cover.span.start, out)?;
            return check_raw(&cover, out);
        }

        with_scratch(&FETCHED, fetched_len, |fetched| {
            self.source.fetch(cover.span.start, fetched)?;
            let skipped_len = (offset % self.section.block_len as u64) as usize;
            if self.section.encoding == Encoding::Chunks {
                return self.decode_chunks(&cover, fetched, skipped_len, out);
            }
            check_raw(&cover, fetched)?;
            out.copy_from_slice(&fetched[skipped_len..][..out.len()]);
            Ok(())
        })
    }

    /// Like [`read`](Self::read), for whole blocks. If they are chunks, those are returned.
    pub(super) fn read_stored(&self, offset: u64, out: &mut [u8]) -> Result<Vec<StoredChunk>> {
        debug_assert!(offset.is_multiple_of(self.section.block_len as u64));
        if self.section.encoding == Encoding::Raw || out.is_empty() {
            self.read(offset, out)?;
            return Ok(Vec::new());
        }

        let cover = self.cover(offset, out.len())?;
        let fetched_len = cover.span.end - cover.span.start;
        let mut fetched = fetch_new(self.source, cover.span.start, fetched_len)?.to_bytes();
        self.decode_chunks(&cover, &fetched, 0, out)?;

        let mut chunks = try_with_capacity(cover.blocks.len())?;
        let decoded_chunks = out.chunks(self.section.block_len);
        for ((index, block), decoded) in (cover.first..).zip(cover.blocks).zip(decoded_chunks) {
            let bytes = fetched.split_to(block.len());
            let chunk = self.parse_chunk(index, block, &bytes)?;
            let stored = chunk.into_stored(bytes.slice(ChunkHeader::LEN..))?;
            let decoded_crc = block.crc.unwrap_or_else(|| crc(0, decoded));
            chunks.push(stored.with_decoded_crc(decoded_crc));
        }
        Ok(chunks)
    }

    /// The size in the source of the whole blocks that decode to `range`.
    pub(super) fn stored_len(&self, range: &Range<u64>) -> Result<u64> {
        let cover = self.cover(range.start, (range.end - range.start) as usize)?;
        Ok(cover.span.end - cover.span.start)
    }

    /// Fetches those blocks into `out`, unchecked. Returns each one's claim, with the offset in
    /// `out` of its payload.
    pub(super) fn fetch_blocks(
        &self,
        range: &Range<u64>,
        out: &mut [u8],
    ) -> Result<Vec<(usize, Claim)>> {
        debug_assert!(range.start.is_multiple_of(self.section.block_len as u64));
        let cover = self.cover(range.start, (range.end - range.start) as usize)?;
        self.source.fetch(cover.span.start, out)?;

        let mut claims = try_with_capacity(cover.blocks.len())?;
        for (index, block) in (cover.first..).zip(cover.blocks) {
            let start = (block.span.start - cover.span.start) as usize;
            let bytes = &out[start..][..block.len()];
            if self.section.encoding == Encoding::Raw {
                claims.push((start, Claim::of_raw(bytes, block.crc, block.span.start)));
                continue;
            }
            let chunk = self.parse_chunk(index, block, bytes)?;
            let mut claim = chunk.claim(bytes[ChunkHeader::LEN]);
            claim.decoded_crc = block.crc;
            claims.push((start + ChunkHeader::LEN, claim));
        }
        Ok(claims)
    }

    /// Checks what follows the blocks.
    pub(super) fn check_end(&self) -> Result<()> {
        self.check_trailer(self.blocks()?)
    }

    fn cover(&self, offset: u64, len: usize) -> Result<Cover<'_>> {
        debug_assert!(len > 0 && offset + len as u64 <= self.section.len);
        let block_len = self.section.block_len as u64;
        let first = offset / block_len;
        let end = (offset + len as u64).div_ceil(block_len);
        let blocks = &self.blocks()?[first as usize..end as usize];
        Ok(Cover {
            first,
            blocks,
            span: blocks[0].span.start..blocks[blocks.len() - 1].span.end,
        })
    }

    fn blocks(&self) -> Result<&[Block]> {
        let blocks = self.place.blocks.get(|| self.scan_raw())?;
        Ok(blocks)
    }

    /// A raw section without a seal has a single checksum. This reads it all to verify that, and
    /// notes each block's checksum on the way, so that later reads can be verified too.
    fn scan_raw(&self) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        let mut start = self.place.blocks_span.start;
        for index in 0..self.section.block_count() {
            let len = self.section.len_of_block(index);
            let block_crc = with_scratch(&FETCHED, len, |bytes| {
                self.source.fetch(start, bytes)?;
                Ok(crc(0, bytes))
            })?;
            try_reserve(&mut blocks, 1)?;
            blocks.push(Block {
                span: start..start + len as u64,
                crc: Some(block_crc),
            });
            start += len as u64;
        }
        self.check_trailer(&blocks)?;
        Ok(blocks)
    }

    fn check_trailer(&self, blocks: &[Block]) -> Result<()> {
        if self.place.trailer_len == 0 {
            return Ok(());
        }
        let offset = self.place.blocks_span.end;
        let trailer = &mut [0; CRC_LEN + ALIGNMENT][..self.place.trailer_len];
        self.source.fetch(offset, trailer)?;
        match self.section.encoding {
            Encoding::Raw => {
                check_trailer(trailer, self.join_crcs(self.place.seed, blocks), offset)
            }
            Encoding::Chunks => check_padding(trailer, offset),
        }
    }

    /// The checksum of the blocks' decoded bytes, continued from `seed`.
    fn join_crcs(&self, seed: u32, blocks: &[Block]) -> Option<u32> {
        let mut joined = seed;
        for (index, block) in (0..).zip(blocks) {
            joined = add_seed(joined, block.crc?, self.section.len_of_block(index));
        }
        Some(joined)
    }

    /// Decodes the fetched chunks into `out`, which starts `skipped_len` bytes into the first.
    fn decode_chunks(
        &self,
        cover: &Cover<'_>,
        mut fetched: &[u8],
        mut skipped_len: usize,
        mut out: &mut [u8],
    ) -> Result<()> {
        for (index, block) in (cover.first..).zip(cover.blocks) {
            let bytes;
            (bytes, fetched) = fetched.split_at(block.len());
            let decoded_len = self.section.len_of_block(index);
            let wanted_len = out.len().min(decoded_len - skipped_len);
            let wanted;
            (wanted, out) = out.split_at_mut(wanted_len);

            if wanted_len == decoded_len {
                self.decode_chunk(index, block, bytes, wanted)?;
            } else {
                with_scratch(&DECODED, decoded_len, |decoded| {
                    self.decode_chunk(index, block, bytes, decoded)?;
                    wanted.copy_from_slice(&decoded[skipped_len..][..wanted_len]);
                    Ok(())
                })?;
            }
            skipped_len = 0;
        }
        Ok(())
    }

    fn decode_chunk(&self, index: u64, block: &Block, bytes: &[u8], out: &mut [u8]) -> Result<()> {
        let chunk = self.parse_chunk(index, block, bytes)?;
        // The decoded bytes are about to be checksummed, so they should stay in the cache.
        let streamed = false;
        chunk.decode(&bytes[ChunkHeader::LEN..], out, streamed)?;
        block.check(out)
    }

    /// Reads the header at the start of `bytes`, which are all of `block`.
    fn parse_chunk(&self, index: u64, block: &Block, bytes: &[u8]) -> Result<IncomingChunk> {
        let offset = block.span.start;
        let header_bytes = std::array::from_fn(|position| bytes[position]);
        let header = ChunkHeader::decode(&header_bytes, self.section.len_of_block(index), offset)?;
        if header.encoded_len() != bytes.len() as u64 {
            return Err(Error::malformed("a chunk does not have its listed size").at(offset));
        }
        Ok(IncomingChunk {
            header,
            seed: self.place.seed.wrapping_add(index as u32),
            offset,
            skip_checksum: false,
        })
    }
}

impl Block {
    /// Its size in the source.
    fn len(&self) -> usize {
        (self.span.end - self.span.start) as usize
    }

    fn check(&self, decoded: &[u8]) -> Result<()> {
        if self.crc.is_some_and(|listed| listed != crc(0, decoded)) {
            return Err(not_as_sealed().at(self.span.start));
        }
        Ok(())
    }
}

/// Verifies `data`, which are the raw blocks of `cover`.
fn check_raw(cover: &Cover<'_>, data: &[u8]) -> Result<()> {
    for (block, bytes) in cover.blocks.iter().zip(data.chunks(RAW_BLOCK_LEN)) {
        debug_assert!(block.crc.is_some());
        block.check(bytes)?;
    }
    Ok(())
}

/// Lends `work` `len` unspecified bytes of the memory that this thread keeps in `kept`.
fn with_scratch<T>(
    kept: &'static LocalKey<Cell<Vec<u8>>>,
    len: usize,
    work: impl FnOnce(&mut [u8]) -> Result<T>,
) -> Result<T> {
    let mut scratch = kept.take();
    if scratch.len() < len {
        // Fetches differ a little in size, and each should not need new memory.
        scratch = try_zeroed(len as u64 + len as u64 / 8)?;
    }
    let outcome = work(&mut scratch[..len]);
    if scratch.len() <= MAX_KEPT_LEN {
        kept.set(scratch);
    }
    outcome
}
