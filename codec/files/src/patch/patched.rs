//! The values of a tensor with a patch applied, which are worked out as they are read.

use crc32fast::Hasher;
use varwire_core::memory::try_zeroed;
use varwire_core::{Changes, Result};
use varwire_patch::internal::{
    BLOCK_LEN, Block, Change, State, check_result, find_blocks_in, state_of,
};

use crate::Tensor;
use crate::tensor::Values;

pub(super) struct Patched {
    base: Tensor,
    patch: Tensor,
    blocks: Vec<Block>,
    word_len: usize,
}

impl Patched {
    /// Reads all of `base` once. If the patch is due, these values are known to be its result.
    pub(super) fn check(base: &Tensor, patch: &Tensor, changes: &Changes) -> Result<(State, Self)> {
        let patched = Self {
            base: base.clone(),
            patch: patch.clone(),
            blocks: blocks_of(patch, changes)?,
            word_len: base.dtype().word_len(),
        };

        let mut base_crc = Hasher::new();
        let mut new_crc = Hasher::new();
        let window_len = patched.window_len();
        let mut scratch = try_zeroed(base.byte_len().min(window_len as u64))?;
        for start in (0..base.byte_len()).step_by(window_len) {
            let len = (base.byte_len() - start).min(window_len as u64);
            let window = &mut scratch[..len as usize];
            base.read_at(start, window)?;
            base_crc.update(window);
            patched.change(start, window)?;
            new_crc.update(window);
        }

        let state = state_of(base_crc.finalize(), changes)?;
        if state == State::Due {
            check_result(new_crc.finalize(), changes)?;
        }
        Ok((state, patched))
    }

    /// Applies the changes to `window`, which holds whole words of the base from `start`.
    fn change(&self, start: u64, window: &mut [u8]) -> Result<()> {
        let range = start..start + window.len() as u64;
        let first = self
            .blocks
            .partition_point(|block| block.range.end <= start);
        for block in self.blocks[first..]
            .iter()
            .take_while(|block| block.range.start < range.end)
        {
            for change in read_changes(&self.patch, block)? {
                let offset = block.range.start + change.offset(self.word_len) as u64;
                if range.contains(&offset) {
                    change.apply(&mut window[(offset - start) as usize..], self.word_len);
                }
            }
        }
        Ok(())
    }
}

impl Values for Patched {
    fn window_len(&self) -> usize {
        self.base.window_len().next_multiple_of(BLOCK_LEN as usize)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let word_len = self.word_len as u64;
        let start = offset - offset % word_len;
        let len = (offset + out.len() as u64).next_multiple_of(word_len) - start;
        if len == out.len() as u64 {
            self.base.read_at(start, out)?;
            return self.change(start, out);
        }

        // A difference carries from one byte of a word to the next, so whole words are read.
        let mut words = try_zeroed(len)?;
        self.read(start, &mut words)?;
        out.copy_from_slice(&words[(offset - start) as usize..][..out.len()]);
        Ok(())
    }
}

/// Checks that the values of `patch` are valid, which needs no base.
pub(crate) fn check_coding(patch: &Tensor, changes: &Changes) -> Result<()> {
    for block in blocks_of(patch, changes)? {
        read_changes(patch, &block)?;
    }
    Ok(())
}

fn blocks_of(patch: &Tensor, changes: &Changes) -> Result<Vec<Block>> {
    find_blocks_in(changes, patch.byte_len(), |offset, out| {
        patch.read_at(offset, out)
    })
}

fn read_changes(patch: &Tensor, block: &Block) -> Result<Vec<Change>> {
    let mut body = try_zeroed(block.body.end - block.body.start)?;
    patch.read_at(block.body.start, &mut body)?;
    let mut changes = Vec::new();
    block.decode(&body, &mut changes)?;
    Ok(changes)
}
