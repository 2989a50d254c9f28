//! The tensors of a file of frames, which are verified as they are read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use varwire_core::memory::try_zeroed;
use varwire_core::{Description, Error, Limits, Result};
use varwire_frame::StoredChunk;
use varwire_frame::handover::Claim;
use varwire_frame::map::{Fetch, Frames, Map};

use super::source::Source;
use crate::context::Context;
use crate::tensor::{Blocks, Values};
use crate::{Checkpoint, Format, ReadOptions, Tensor};

/// A seal takes 8 bytes for each block of 256 KiB. A tail of twice that share has room for the seal
/// of a compressed model too, and the fixed part covers a few thousand small tensors.
const FILE_LEN_PER_TAIL_BYTE: u64 = 16 << 10;
const MIN_TAIL_LEN: u64 = 32 << 10;
const MAX_TAIL_LEN: u64 = 1 << 20;

/// Goes through the frames of one file.
pub struct FrameLister {
    file: Arc<FrameFile>,
    frames: Frames,
}

/// A file of frames. Its *tail*, where the locator and the seal lie, is read once and kept.
struct FrameFile {
    source: Arc<Source>,
    tail_start: u64,
    tail: OnceLock<Vec<u8>>,
}

/// The values of the variable at `position` in a frame.
struct Framed {
    file: Arc<FrameFile>,
    map: Arc<Map>,
    position: usize,
}

impl FrameLister {
    pub fn new(source: Arc<Source>, limits: Limits) -> Self {
        let tail_len = (MIN_TAIL_LEN + source.len() / FILE_LEN_PER_TAIL_BYTE).min(MAX_TAIL_LEN);
        let file = FrameFile {
            tail_start: source.len().saturating_sub(tail_len),
            tail: OnceLock::new(),
            source,
        };
        Self {
            file: Arc::new(file),
            frames: Frames::new(limits),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.frames.is_at_end(&*self.file)
    }

    pub fn next_checkpoint(&mut self, options: &ReadOptions) -> Result<Checkpoint> {
        let map = Arc::new(self.frames.next_map(&*self.file)?);
        if map.variables().is_empty() {
            // No later read would look at it.
            map.check_seal(&*self.file)?;
        }

        let mut checkpoint = Checkpoint::of_file(map.envelope().clone(), Format::Frame, options);
        checkpoint.is_sealed = map.is_sealed();
        for (position, (name, description)) in map.variables().iter().enumerate() {
            let values = Framed {
                file: self.file.clone(),
                map: map.clone(),
                position,
            };
            let tensor = Tensor::of_values(
                name.clone(),
                description.clone(),
                values,
                options.thread_count,
            );
            checkpoint.push(tensor)?;
        }
        Ok(checkpoint)
    }
}

impl FrameFile {
    fn tail(&self) -> Result<&[u8]> {
        if let Some(tail) = self.tail.get() {
            return Ok(tail);
        }
        let mut tail = try_zeroed(self.source.len() - self.tail_start)?;
        self.source.read_at(self.tail_start, &mut tail)?;
        Ok(self.tail.get_or_init(|| tail))
    }
}

impl Fetch for FrameFile {
    fn byte_len(&self) -> u64 {
        self.source.len()
    }

    fn fetch(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let is_in_head = offset + out.len() as u64 <= self.source.head().len() as u64;
        if is_in_head || offset < self.tail_start {
            return Ok(self.source.read_at(offset, out)?);
        }
        let start = (offset - self.tail_start) as usize;
        out.copy_from_slice(&self.tail()?[start..][..out.len()]);
        Ok(())
    }
}

impl Values for Framed {
    fn window_len(&self) -> usize {
        let block_len = self.map.block_len(self.position);
        self.file.source.window_len().next_multiple_of(block_len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.map
            .read(&*self.file, self.position, offset, out)
            .context(self.file.source.label())
    }

    fn read_stored(&self, offset: u64, out: &mut [u8]) -> Result<Vec<StoredChunk>> {
        self.map
            .read_stored(&*self.file, self.position, offset, out)
            .context(self.file.source.label())
    }

    fn blocks(&self) -> Option<&dyn Blocks> {
        Some(self)
    }

    fn description(&self, _listed: &Description) -> Result<Description> {
        self.map
            .description(&*self.file, self.position)
            .context(self.file.source.label())
    }

    fn check_end(&self) -> Result<()> {
        self.map
            .check_end(&*self.file, self.position)
            .context(self.file.source.label())
    }
}

impl Blocks for Framed {
    fn stored_len(&self, range: &Range<u64>) -> Result<u64> {
        self.map
            .stored_len(&*self.file, self.position, range)
            .context(self.file.source.label())
    }

    fn fetch(&self, range: &Range<u64>, out: &mut [u8]) -> Result<Vec<(usize, Claim)>> {
        self.map
            .fetch_blocks(&*self.file, self.position, range, out)
            .context(self.file.source.label())
    }

    fn locate(&self, error: Error) -> Error {
        error.in_context(self.file.source.label())
    }
}
