//! Goes through a tensor that need not fit in memory.

use varwire_core::{Buffer, Result};
use varwire_frame::StoredChunk;

use super::Tensor;

/// A run of a tensor's values. It can begin and end inside an element.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Window {
    /// Where it begins among the bytes of the values.
    pub start: u64,
    /// The bytes.
    pub values: Buffer,
    /// If they came from a compressed frame, the verified chunks that they were stored in.
    #[doc(hidden)]
    pub chunks: Vec<StoredChunk>,
}

pub(super) struct Windows<'a> {
    tensor: &'a Tensor,
    /// Where the next window begins, or `None` after the end or an error.
    start: Option<u64>,
    /// The memory of the latest window.
    spare: Buffer,
}

impl<'a> Windows<'a> {
    pub(super) fn new(tensor: &'a Tensor) -> Self {
        Self {
            tensor,
            start: Some(0),
            spare: Buffer::default(),
        }
    }

    fn read(&mut self, start: u64) -> Result<Option<Window>> {
        let values = &self.tensor.values;
        let len = (self.tensor.byte_len() - start).min(values.window_len() as u64) as usize;
        if len == 0 {
            values.check_end()?;
            return Ok(None);
        }

        let mut chunks = Vec::new();
        if let Some(all) = values.in_memory() {
            self.spare = all.slice(start as usize..start as usize + len);
        } else {
            if !self.spare.refit(len) {
                self.spare = Buffer::zeroed(len as u64)?;
            }
            chunks = values.read_stored(start, self.spare.make_mut()?)?;
        }
        self.start = Some(start + len as u64);
        Ok(Some(Window {
            start,
            values: self.spare.clone(),
            chunks,
        }))
    }
}

impl Iterator for Windows<'_> {
    type Item = Result<Window>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.start.take()?;
        self.tensor.named(self.read(start)).transpose()
    }
}
