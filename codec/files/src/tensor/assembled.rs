//! The values of a global tensor, which are put together from those of its shards.

use varwire_core::{Description, Result};
use varwire_shard::Assembly;

use super::{Tensor, Values};

/// The most that one read holds in all its buffers.
const MAX_WORKING_LEN: usize = 32 << 20;

const MIN_WINDOW_LEN: usize = 4 << 10;

pub(super) struct Assembled {
    assembly: Assembly,
    shards: Vec<Tensor>,
    window_len: usize,
}

impl Assembled {
    pub(super) fn new(shards: &[Tensor]) -> Result<Self> {
        let assembly = Assembly::new(shards.iter().map(|shard| &shard.listed))?;

        // Shards of columns each give a window an equal share. Since a shard is verified in whole
        // blocks, a small share would have each block read many times.
        let wanted_len = shards[0].window_len().saturating_mul(shards.len());
        let affordable_len = MAX_WORKING_LEN / assembly.buffer_count() as usize;
        Ok(Self {
            assembly,
            shards: shards.to_vec(),
            window_len: wanted_len.min(affordable_len).max(MIN_WINDOW_LEN),
        })
    }

    pub(super) fn global(&self) -> &Description {
        self.assembly.description()
    }
}

impl Values for Assembled {
    fn window_len(&self) -> usize {
        self.window_len
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.assembly
            .read(offset, out, |index, shard_offset, part| {
                self.shards[index].read_at(shard_offset, part)
            })
    }

    fn check_end(&self) -> Result<()> {
        self.shards.iter().try_for_each(Tensor::check_end)
    }
}
