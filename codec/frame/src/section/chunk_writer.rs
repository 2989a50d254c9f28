//! Writes a section in chunks: a header and a payload for each, and padding after the last.

use varwire_compress::{Codec, Compression};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::{Buffer, DType, Pieces, Result};

use super::Checksums;
use super::slabs::Slabs;
use crate::chunk::ChunkHeader;
use crate::crc::crc;
use crate::padding::{ALIGNMENT, padding_len};
use crate::{EncodeOptions, StoredChunk, threads};

/// Chunks are compressed into one slab in batches of about this size.
const BATCH_LEN: usize = 4 << 20;

/// About this much stays in a second-level cache.
const CACHED_LEN: usize = 512 << 10;

/// A payload that is this many times smaller than its values is copied out of its slab, so that it
/// does not keep the whole slab alive.
const COPIED_RATIO: usize = 4;

/// Writes one section after another, from values that may be cut anywhere.
#[derive(Debug)]
pub(super) struct ChunkWriter {
    compression: Compression,
    chunk_len: usize,
    parallel: bool,
    dtype: DType,
    /// How many bytes of the section's values the caller has yet to give.
    missing_len: u64,
    /// The size of the section's chunks so far, with their headers.
    stored_len: u64,
    /// Values that do not yet make up a chunk, or a batch when threads share the work.
    pending: Vec<u8>,
    slabs: Slabs,
}

/// A chunk for some thread to compress.
struct Job<'a> {
    values: &'a [u8],
    seed: u32,
    /// The part of a slab where the payload goes. It is as long as the values.
    slot: &'a mut [u8],
}

impl ChunkWriter {
    #[inline]
    pub(super) fn new(options: &EncodeOptions) -> Self {
        Self {
            compression: options.compression,
            chunk_len: options.chunk_len as usize,
            parallel: options.parallel,
            dtype: DType::U8,
            missing_len: 0,
            stored_len: 0,
            pending: Vec::new(),
            slabs: Slabs::default(),
        }
    }

    /// Begins a section of `len` bytes. It ends by itself with the last of them.
    pub(super) fn begin(&mut self, len: u64, dtype: DType) {
        self.dtype = dtype;
        self.missing_len = len;
        self.stored_len = 0;
        self.pending.clear();
    }

    /// As [`Encoder::step_len`](varwire_core::Encoder::step_len).
    pub(super) fn step_len(&self) -> usize {
        // This can be asked before `start` has refused a chunk length of 0.
        if self.chunk_len == 0 {
            return CACHED_LEN;
        }
        if threads::count(self.parallel) > 1 {
            return self.batch_len();
        }
        CACHED_LEN.next_multiple_of(self.chunk_len)
    }

    /// The decoded size of the chunk that is due, unless the values so far end within a chunk.
    pub(super) fn due_chunk_len(&self) -> Option<usize> {
        if self.missing_len == 0 || !self.pending.len().is_multiple_of(self.chunk_len) {
            return None;
        }
        Some(self.missing_len.min(self.chunk_len as u64) as usize)
    }

    /// Takes the next values, and compresses as many as make up whole chunks.
    pub(super) fn write(
        &mut self,
        values: &Buffer,
        checksums: &mut Checksums,
        out: &mut Pieces,
    ) -> Result<()> {
        debug_assert!((1..=self.missing_len).contains(&(values.len() as u64)));
        self.missing_len -= values.len() as u64;
        let is_last = self.missing_len == 0;

        // One thread compresses each chunk as soon as it is whole. Several wait for a batch.
        let batch_len = self.batch_len();
        let has_threads = threads::count(self.parallel) > 1;
        let awaited_len = if has_threads {
            batch_len
        } else {
            self.chunk_len
        };

        let mut taken_len = 0;
        while taken_len < values.len() {
            let rest = &values[taken_len..];
            let mut ready_len = rest.len();
            if !is_last {
                ready_len -= rest.len() % awaited_len;
            }
            if self.pending.is_empty() && ready_len > 0 {
                // These values are compressed where they lie.
                let batch = values.slice(taken_len..taken_len + ready_len.min(batch_len));
                self.write_batch(&batch, Some(&batch), checksums, out)?;
                taken_len += batch.len();
            } else {
                let room_len = awaited_len.saturating_sub(self.pending.len());
                let part = &rest[..rest.len().min(room_len)];
                try_reserve(&mut self.pending, part.len())?;
                self.pending.extend_from_slice(part);
                taken_len += part.len();
                if self.pending.len() >= awaited_len {
                    // The pool of threads can differ from call to call, and with it `awaited_len`,
                    // so the pending values need not be whole chunks.
                    let whole_len = self.pending.len() - self.pending.len() % self.chunk_len;
                    self.write_pending(whole_len, checksums, out)?;
                }
            }
        }

        if is_last {
            self.write_pending(self.pending.len(), checksums, out)?;
            self.write_padding(out);
        }
        Ok(())
    }

    /// Takes the next chunk, which must have the [due length](Self::due_chunk_len).
    pub(super) fn write_stored(
        &mut self,
        chunk: &StoredChunk,
        checksums: &mut Checksums,
        out: &mut Pieces,
    ) -> Result<()> {
        debug_assert_eq!(self.due_chunk_len(), Some(chunk.decoded_len()));
        self.write_pending(self.pending.len(), checksums, out)?;
        Pieces::check_headroom(ITEM_LEN + Pieces::merged_len(chunk.payload().len() as u64))?;

        let header = ChunkHeader::of_stored(chunk, checksums.seeds.take());
        if let Some(seal) = &mut checksums.seal
            && let Some(decoded_crc) = chunk.decoded_crc()
        {
            seal.add_chunk(&header, decoded_crc);
        }
        out.push_copy(&header.encode());
        out.push(&chunk.payload().clone().into());
        self.stored_len += header.encoded_len();
        self.missing_len -= chunk.decoded_len() as u64;
        if self.missing_len == 0 {
            self.write_padding(out);
        }
        Ok(())
    }

    /// A whole number of chunks, with at least one for each thread.
    fn batch_len(&self) -> usize {
        let chunk_count = (BATCH_LEN / self.chunk_len).max(threads::count(self.parallel));
        chunk_count * self.chunk_len
    }

    /// Compresses and writes the first `len` bytes of the pending values.
    fn write_pending(
        &mut self,
        len: usize,
        checksums: &mut Checksums,
        out: &mut Pieces,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        // They are moved out of `self` for the call, and back so that their memory is used again.
        let mut pending = std::mem::take(&mut self.pending);
        self.write_batch(&pending[..len], None, checksums, out)?;
        pending.drain(..len);
        self.pending = pending;
        Ok(())
    }

    /// Compresses and writes `values`. If they are a buffer, that is `shared`, and the chunks that
    /// do not shrink are written as slices of it.
    fn write_batch(
        &mut self,
        values: &[u8],
        shared: Option<&Buffer>,
        checksums: &mut Checksums,
        out: &mut Pieces,
    ) -> Result<()> {
        varwire_compress::check_workspace(values.len().min(self.chunk_len))?;
        let slab = self.slabs.take(values.len())?;

        let slots = slab.make_mut()?.chunks_mut(self.chunk_len);
        let mut jobs = Vec::with_capacity(slots.len());
        for (values, slot) in values.chunks(self.chunk_len).zip(slots) {
            let seed = checksums.seeds.take();
            jobs.push(Job { values, seed, slot });
        }
        let is_sealed = checksums.seal.is_some();
        let compressed = threads::map(self.parallel, jobs, |job| {
            let values = job.values;
            let header = job.compress(self.compression, self.dtype);
            // The codec has just brought the values into the cache.
            let decoded_crc = if is_sealed { crc(0, values) } else { 0 };
            (header, decoded_crc)
        });

        for (index, (header, decoded_crc)) in compressed.into_iter().enumerate() {
            if let Some(seal) = &mut checksums.seal {
                seal.add_chunk(&header, decoded_crc);
            }

            // A chunk has the same place in the slab as in the values.
            let start = index * self.chunk_len;
            let payload = start..start + header.stored_len;
            let is_small = header.stored_len < header.decoded_len / COPIED_RATIO;
            let copied_len = if is_small { header.stored_len } else { 0 };
            check_headroom(ITEM_LEN + 2 * copied_len as u64)?;

            out.push_copy(&header.encode());
            if header.is_uncompressed() {
                match shared {
                    Some(buffer) => out.push(&buffer.slice(payload)),
                    None => out.push_copy(&values[payload]),
                }
            } else if is_small {
                out.push_copy(&slab[payload]);
            } else {
                out.push(&slab.slice(payload));
            }
            self.stored_len += header.encoded_len();
        }
        Ok(())
    }

    fn write_padding(&self, out: &mut Pieces) {
        out.push_copy(&[0; ALIGNMENT][..padding_len(self.stored_len)]);
    }
}

impl Job<'_> {
    /// Compresses the values into the slot, unless no codec makes them shorter.
    fn compress(self, compression: Compression, dtype: DType) -> ChunkHeader {
        let compressed = varwire_compress::compress(compression, dtype, self.values, self.slot);
        let (codec, payload) = match compressed {
            Some((codec, len)) => (codec, &self.slot[..len]),
            None => (Codec::None, self.values),
        };
        ChunkHeader::new(codec, payload, self.values.len(), self.seed)
    }
}
