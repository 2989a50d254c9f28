//! Works out the new words of one tensor from its patch, without writing them.

use crc32fast::Hasher;
use varwire_core::memory::try_reserve;
use varwire_core::{Changes, Readable, Result};

use crate::block::{BLOCK_LEN, load_word, store_word};
use crate::checksum::CrcChange;
use crate::coded::find_blocks;
use crate::pairing::{State, check_result, state_of};

/// New words and their places. They are values and not differences, so storing them twice is harmless.
#[derive(Debug)]
pub(crate) struct Stores {
    word_len: usize,
    pub(crate) offsets: Vec<u64>,
    words: Vec<u32>,
}

impl Stores {
    /// Reads all of `base` once. If the patch is due, the stores are known to give its result.
    pub(crate) fn prepare(
        base: &impl Readable,
        changes: &Changes,
        coded: &[u8],
    ) -> Result<(State, Self)> {
        let word_len = changes.tensor().dtype().word_len();
        let mut blocks = find_blocks(changes, coded)?.into_iter().peekable();
        let mut stores = Self {
            word_len,
            offsets: Vec::new(),
            words: Vec::new(),
        };
        try_reserve(&mut stores.offsets, changes.count() as usize)?;
        try_reserve(&mut stores.words, changes.count() as usize)?;

        let mut crc = Hasher::new();
        let mut crc_change = CrcChange::new(base.byte_len());
        let mut scratch = Vec::new();
        let mut block_changes = Vec::new();
        for start in (0..base.byte_len()).step_by(BLOCK_LEN as usize) {
            let bytes = base.view(start..base.byte_len().min(start + BLOCK_LEN), &mut scratch)?;
            crc.update(bytes);
            let Some(block) = blocks.next_if(|block| block.range.start == start) else {
                continue;
            };

            block.decode_from(coded, &mut block_changes)?;
            for change in &block_changes {
                let offset = change.offset(word_len);
                let old = load_word(&bytes[offset..], word_len);
                let new = change.applied_to(old, word_len);
                crc_change.flip(start + offset as u64, old ^ new);
                stores.offsets.push(start + offset as u64);
                stores.words.push(new);
            }
        }

        let crc = crc.finalize();
        let state = state_of(crc, changes)?;
        if state == State::Due {
            check_result(crc ^ crc_change.value(), changes)?;
        }
        Ok((state, stores))
    }

    pub(crate) fn write(&self, tensor: &mut [u8]) {
        for (&offset, &word) in self.offsets.iter().zip(&self.words) {
            store_word(word, &mut tensor[offset as usize..], self.word_len);
        }
    }
}
