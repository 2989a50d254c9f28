//! Encodes messages into one output.

use std::io::Write;

use varwire_core::{Buffer, Encoder, Outline, Pieces, Result};
use varwire_frame::handover::RAW_BLOCK_LEN;
use varwire_frame::{self as frame, Codec, Compression, StoredChunk};

use super::blocks::Blocks;
use super::output::Output;
use crate::context::Context;
use crate::{Format, Sealing, WriteOptions};

/// Takes the values of each message in the order of its outline.
pub struct FileWriter {
    output: Output,
    encoder: AnyEncoder,
    compression: Compression,
    blocks: Blocks,
}

/// What may spare a frame's encoder some work on values.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// Either none, or the values as a frame stored them.
    pub chunks: &'a [StoredChunk],
    /// Either none, or the checksum of each [`RAW_BLOCK_LEN`] bytes.
    pub block_crcs: &'a [u32],
}

/// Only the frame's encoder takes stored chunks.
enum AnyEncoder {
    Frame(Box<frame::Encoder>),
    Other(Box<dyn Encoder>),
}

impl FileWriter {
    pub fn new(output: Output, format: Format, options: &WriteOptions) -> Result<Self> {
        let encoder = if format == Format::Frame {
            let mut frame_options = options.frame_options();
            frame_options.sealed |=
                options.sealing == Sealing::RegularFiles && output.file_path().is_some();
            AnyEncoder::Frame(Box::new(frame::Encoder::with_options(frame_options)))
        } else {
            AnyEncoder::Other(options.encoder(format)?)
        };
        Ok(Self {
            output,
            encoder,
            compression: options.compression,
            blocks: Blocks::default(),
        })
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    pub fn into_output(self) -> Output {
        self.output
    }

    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        if self.compression == Compression::None {
            let lens = outline
                .variables()
                .map(|(_, description)| description.byte_len());
            self.blocks
                .expect(lens.fold(0, u64::saturating_add), &self.output);
        }
        let outcome = self
            .encoder
            .as_dyn()
            .start(outline, &mut self.blocks.pieces);
        outcome.in_writing(self.output.label())
    }

    /// Takes the next values.
    pub fn write(&mut self, values: &Buffer, known: Known<'_>) -> Result<()> {
        let outcome = if !known.block_crcs.is_empty() {
            self.encode_with_crcs(values, known.block_crcs)
        } else if !known.chunks.is_empty() {
            self.copy_chunks(values, known.chunks)
        } else {
            self.encode(values)
        };
        outcome.in_writing(self.output.label())?;

        // Pieces share long values instead of copying them, and would keep their whole window alive.
        if Pieces::shares(values.len()) {
            self.blocks.stop_sharing();
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let outcome = self.encoder.as_dyn().finish(&mut self.blocks.pieces);
        outcome.in_writing(self.output.label())?;
        let outcome = self.blocks.write_all(&mut self.output);
        outcome.in_writing(self.output.label())?;
        self.output.flush().in_writing(self.output.label())
    }

    /// Encodes in steps that stay in the cache until the kernel has copied them.
    fn encode(&mut self, values: &Buffer) -> Result<()> {
        let step_len = self.encoder.as_dyn().step_len();
        for start in (0..values.len()).step_by(step_len) {
            let step = values.slice(start..values.len().min(start + step_len));
            self.encoder
                .as_dyn()
                .write(&step, &mut self.blocks.pieces)?;
            self.blocks.write_whole_blocks(&mut self.output)?;
        }
        Ok(())
    }

    fn encode_with_crcs(&mut self, values: &Buffer, crcs: &[u32]) -> Result<()> {
        let AnyEncoder::Frame(encoder) = &mut self.encoder else {
            return self.encode(values);
        };
        for (start, &crc) in (0..values.len()).step_by(RAW_BLOCK_LEN).zip(crcs) {
            let block = values.slice(start..values.len().min(start + RAW_BLOCK_LEN));
            encoder.write_with_crc(&block, crc, &mut self.blocks.pieces)?;
        }
        Ok(self.blocks.write_whole_blocks(&mut self.output)?)
    }

    /// Keeps each chunk that is as the encoder would make it, and encodes the values of the others.
    fn copy_chunks(&mut self, values: &Buffer, chunks: &[StoredChunk]) -> Result<()> {
        let mut start = 0;
        for chunk in chunks {
            let end = start + chunk.decoded_len();
            if let AnyEncoder::Frame(encoder) = &mut self.encoder
                && encoder.due_chunk_len() == Some(chunk.decoded_len())
                && is_made_by(chunk.codec(), self.compression)
            {
                encoder.write_stored(chunk, &mut self.blocks.pieces)?;
            } else {
                self.encode(&values.slice(start..end))?;
            }
            start = end;
        }
        debug_assert_eq!(start, values.len());
        Ok(self.blocks.write_whole_blocks(&mut self.output)?)
    }
}

impl AnyEncoder {
    fn as_dyn(&mut self) -> &mut dyn Encoder {
        match self {
            Self::Frame(encoder) => encoder,
            Self::Other(encoder) => encoder,
        }
    }
}

/// Whether a chunk of this codec is one that `compression` asks for. `Auto` seldom picks LZ4, so
/// such a chunk would likely shrink further.
fn is_made_by(codec: Codec, compression: Compression) -> bool {
    match codec {
        Codec::None => false,
        Codec::Lz4 | Codec::Lz4Planes => compression == Compression::Lz4,
        _ => compression == Compression::Auto,
    }
}
