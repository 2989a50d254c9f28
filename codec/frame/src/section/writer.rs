//! Writes one section after another, whichever way each is stored.

use varwire_core::{Buffer, DType, Pieces, Result};

use super::chunk_writer::ChunkWriter;
use super::raw::RawWriter;
use super::{Checksums, Encoding};
use crate::{EncodeOptions, StoredChunk};

/// Writes sections from values that may be cut anywhere. Call [`begin`](Self::begin) for each. A
/// section ends by itself with the last of its values, and must not be given more.
#[derive(Debug)]
pub(crate) struct SectionWriter {
    parallel: bool,
    pub(crate) checksums: Checksums,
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
            checksums: Checksums::default(),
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
        if let Some(seal) = &mut self.checksums.seal {
            seal.begin_section(len, encoding);
        }
        self.body = match encoding {
            Encoding::Raw => Body::Raw(RawWriter::new(len, self.checksums.seeds.take())),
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
            Body::Raw(raw) => match &mut self.checksums.seal {
                None => raw.write(values, self.parallel, out),
                Some(seal) => raw.write_with_crc(values, seal.add_raw(values, self.parallel), out),
            },
            Body::Chunks => self.chunks.write(values, &mut self.checksums, out)?,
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
        let Body::Raw(raw) = &mut self.body else {
            return self.write(values, out);
        };
        if values.is_empty() {
            return Ok(());
        }
        if let Some(seal) = &mut self.checksums.seal {
            // One checksum cannot be split into those of several blocks.
            if values.len() > seal.room_in_block() {
                return self.write(values, out);
            }
            seal.add_within_block(values.len(), values_crc);
        }
        raw.write_with_crc(values, values_crc, out);
        Ok(())
    }

    /// Ends the frame, after its last section.
    #[inline]
    pub(crate) fn finish(&mut self, out: &mut Pieces) {
        if let Some(seal) = self.checksums.seal.take() {
            seal.finish(out);
        }
    }

    /// The decoded size that the next chunk must have, if a chunk can come next.
    pub(crate) fn due_chunk_len(&self) -> Option<usize> {
        match self.body {
            Body::Chunks => self.chunks.due_chunk_len(),
            _ => None,
        }
    }

    /// Takes the next chunk, which must have the [due length](Self::due_chunk_len). For a seal, it
    /// must have the checksum of its decoded bytes too.
    pub(crate) fn write_stored(&mut self, chunk: &StoredChunk, out: &mut Pieces) -> Result<()> {
        self.chunks.write_stored(chunk, &mut self.checksums, out)
    }

    /// As [`Encoder::step_len`](varwire_core::Encoder::step_len).
    pub(crate) fn step_len(&self) -> usize {
        self.chunks.step_len()
    }
}
