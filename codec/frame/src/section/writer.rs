//! Writes one section after another, whichever way each is stored.

use varwire_core::{Buffer, DType, Pieces, Result};

use super::Encoding;
use super::chunk_writer::ChunkWriter;
use super::raw::RawWriter;
use crate::crc::Seeds;
use crate::{EncodeOptions, StoredChunk};

/// Writes sections from values that may be cut anywhere. Call [`begin`](Self::begin) for each. A
/// section ends by itself with the last of its values, and must not be given more.
#[derive(Debug)]
pub(crate) struct SectionWriter {
    parallel: bool,
    /// The seeds of the current frame's checksums.
    pub(crate) seeds: Seeds,
    body: Body,
    /// It outlasts a section, so that its memory is used again.
    chunks: ChunkWriter,
}

/// The writer of the current section's bytes.
#[derive(Debug)]
enum Body {
    /// An empty section takes no bytes at all.
    Empty,
    Raw(RawWriter),
    Chunks,
}

impl SectionWriter {
    #[inline]
    pub(crate) fn new(options: &EncodeOptions) -> Self {
        Self {
            parallel: options.parallel,
            seeds: Seeds::default(),
            body: Body::Empty,
            chunks: ChunkWriter::new(options),
        }
    }

    /// Begins a section of `len` bytes. The dtype helps to choose a codec.
    #[inline]
    pub(crate) fn begin(&mut self, len: u64, dtype: DType, encoding: Encoding) {
        if len == 0 {
            self.body = Body::Empty;
            return;
        }
        self.body = match encoding {
            Encoding::Raw => Body::Raw(RawWriter::new(len, self.seeds.take())),
            Encoding::Chunks => {
                self.chunks.begin(len, dtype);
                Body::Chunks
            }
        };
    }

    /// Abandons the current section.
    #[inline]
    pub(crate) fn abandon(&mut self) {
        self.body = Body::Empty;
    }

    /// Takes the next values.
    #[inline(always)]
    pub(crate) fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        match &mut self.body {
            Body::Empty => debug_assert!(false, "an empty section was given values"),
            Body::Raw(raw) => raw.write(values, self.parallel, out),
            Body::Chunks => self.chunks.write(values, &mut self.seeds, out)?,
        }
        Ok(())
    }

    /// Takes the next values and their unseeded checksum, which only a raw section needs.
    pub(crate) fn write_with_crc(
        &mut self,
        values: &Buffer,
        values_crc: u32,
        out: &mut Pieces,
    ) -> Result<()> {
        if let Body::Raw(raw) = &mut self.body
            && !values.is_empty()
        {
            raw.write_with_crc(values, values_crc, out);
            return Ok(());
        }
        self.write(values, out)
    }

    /// The decoded size that the next chunk must have, if a chunk can come next.
    pub(crate) fn due_chunk_len(&self) -> Option<usize> {
        match self.body {
            Body::Chunks => self.chunks.due_chunk_len(),
            _ => None,
        }
    }

    /// Takes the next chunk, which must have the [due length](Self::due_chunk_len).
    pub(crate) fn write_stored(&mut self, chunk: &StoredChunk, out: &mut Pieces) -> Result<()> {
        self.chunks.write_stored(chunk, &mut self.seeds, out)
    }

    /// As [`Encoder::step_len`](varwire_core::Encoder::step_len).
    pub(crate) fn step_len(&self) -> usize {
        self.chunks.step_len()
    }
}
