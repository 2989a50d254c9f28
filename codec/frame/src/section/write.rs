//! Writes sections from values that are cut anywhere.

use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::{Buffer, DType, Pieces, Result};

use super::slabs::Slabs;
use super::trailer_len;
use crate::crc::{CRC_LEN, Seeds, crc_of_values};
use crate::{ALIGNMENT, EncodeOptions, chunk, padding_len, threads};

/// Chunks are compressed into one slab in batches of about this size.
const BATCH_LEN: usize = 4 << 20;

/// About this much stays in a second-level cache.
const CACHED_LEN: usize = 512 << 10;

fn batch_len(chunk_len: usize, thread_count: usize) -> usize {
    chunk_len * (BATCH_LEN / chunk_len).max(thread_count)
}

#[derive(Debug)]
pub(crate) struct SectionWriter {
    pub(crate) options: EncodeOptions,
    pub(crate) seeds: Seeds,
    len: u64,
    missing: u64,
    form: Form,
    /// Values that do not yet make up a chunk, or a batch when threads share the work.
    pending: Vec<u8>,
    slabs: Slabs,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Raw { crc: u32 },
    Chunks { dtype: DType, stored_len: u64 },
}

impl SectionWriter {
    #[inline]
    pub(crate) fn new(options: EncodeOptions) -> Self {
        let (seeds, pending, slabs) = Default::default();
        Self {
            options,
            seeds,
            len: 0,
            missing: 0,
            form: Form::Raw { crc: 0 },
            pending,
            slabs,
        }
    }

    /// Begins a section of `len` bytes. It ends by itself with the last of them.
    #[inline]
    pub(crate) fn begin(&mut self, len: u64, dtype: DType, chunked: bool) {
        (self.len, self.missing) = (len, len);
        self.pending.clear();
        self.form = match len {
            0 => return,
            _ if chunked => Form::Chunks {
                dtype,
                stored_len: 0,
            },
            _ => Form::Raw {
                crc: self.seeds.take(),
            },
        };
    }

    /// Takes the next values, which must not be more than are missing.
    #[inline(always)]
    pub(crate) fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        self.missing -= values.len() as u64;
        let Form::Raw { crc } = &mut self.form else {
            return self.write_chunked(values, out);
        };
        *crc = crc_of_values(*crc, values, self.options.parallel);
        out.push(values);
        if self.missing == 0 {
            let mut trailer = [0; CRC_LEN + ALIGNMENT];
            trailer[..CRC_LEN].copy_from_slice(&crc.to_le_bytes());
            out.push_short(&trailer, trailer_len(self.len));
        }
        Ok(())
    }

    /// As [`Encoder::step_len`](varwire_core::Encoder::step_len).
    pub(crate) fn step_len(&self) -> usize {
        let chunk_len = (self.options.chunk_len as usize).max(1);
        match threads::count(self.options.parallel) {
            1 => CACHED_LEN.next_multiple_of(chunk_len),
            thread_count => batch_len(chunk_len, thread_count),
        }
    }

    fn write_chunked(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        let (chunk_len, thread_count) = (
            self.options.chunk_len as usize,
            threads::count(self.options.parallel),
        );
        let batch_len = batch_len(chunk_len, thread_count);
        let least_len = if thread_count > 1 {
            batch_len
        } else {
            chunk_len
        };
        let mut at = 0;
        while at < values.len() {
            let rest_len = values.len() - at;
            let ready_len = if self.missing == 0 {
                rest_len
            } else {
                rest_len - rest_len % least_len
            };
            if self.pending.is_empty() && ready_len > 0 {
                let len = ready_len.min(batch_len);
                self.write_batch(&values[at..at + len], Some((values, at)), out)?;
                at += len;
                continue;
            }
            let len = rest_len.min(least_len.saturating_sub(self.pending.len()));
            try_reserve(&mut self.pending, len)?;
            self.pending.extend_from_slice(&values[at..at + len]);
            at += len;
            let is_last = self.missing == 0 && at == values.len();
            if self.pending.len() >= least_len || is_last {
                // The pool may differ from call to call, and only whole chunks can go.
                let mut pending = std::mem::take(&mut self.pending);
                let len = pending.len()
                    - if is_last {
                        0
                    } else {
                        pending.len() % chunk_len
                    };
                self.write_batch(&pending[..len], None, out)?;
                pending.drain(..len);
                self.pending = pending;
            }
        }
        if let (0, Form::Chunks { stored_len, .. }) = (self.missing, self.form) {
            out.push_copy(&[0; ALIGNMENT][..padding_len(stored_len)]);
        }
        Ok(())
    }

    /// `origin` is the buffer that `data` lies in and its place there, if it can be shared.
    fn write_batch(
        &mut self,
        data: &[u8],
        origin: Option<(&Buffer, usize)>,
        out: &mut Pieces,
    ) -> Result<()> {
        let Form::Chunks { dtype, stored_len } = &mut self.form else {
            return Ok(());
        };
        let (
            dtype,
            EncodeOptions {
                compression,
                chunk_len,
                parallel,
                ..
            },
        ) = (*dtype, self.options);
        varwire_compress::check_workspace(data.len().min(chunk_len as usize))?;
        let (chunk_len, slab) = (chunk_len as usize, self.slabs.take(data.len())?);
        let slots = data
            .chunks(chunk_len)
            .zip(slab.make_mut()?.chunks_mut(chunk_len));
        let jobs = slots
            .map(|(data, slot)| (data, self.seeds.take(), slot))
            .collect();
        let chunks = threads::map(parallel, jobs, |(data, seed, slot)| {
            chunk::encode(compression, dtype, data, seed, slot)
        });
        for ((header, compressed_len), at) in chunks.into_iter().zip((0..).step_by(chunk_len)) {
            let decoded_len = chunk_len.min(data.len() - at);
            let len = compressed_len.unwrap_or(decoded_len);
            *stored_len += (header.len() + len) as u64;
            check_headroom(
                ITEM_LEN
                    + if len < decoded_len / 4 {
                        2 * len as u64
                    } else {
                        0
                    },
            )?;
            out.push_copy(&header);
            match (compressed_len, origin) {
                // A small payload must not keep its whole slab alive.
                (Some(_), _) if len < decoded_len / 4 => out.push_copy(&slab[at..at + len]),
                (Some(_), _) => out.push(&slab.slice(at..at + len)),
                (None, Some((values, start))) => {
                    out.push(&values.slice(start + at..start + at + len))
                }
                (None, None) => out.push_copy(&data[at..at + len]),
            }
        }
        Ok(())
    }
}
