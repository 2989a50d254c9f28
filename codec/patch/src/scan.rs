//! Finds the words in which two versions of a tensor differ, and the checksums of both.

use crc32fast::Hasher;
use varwire_core::memory::try_reserve;
use varwire_core::{Description, Result};

use crate::block::{Change, load_word, word_mask};
use crate::checksum::CrcChange;
use crate::compare::{Differences, LINE_LEN, MAX_LINE_COUNT};

/// Comparing, checksumming and listing take turns in tiles of this size.
const TILE_LEN: usize = MAX_LINE_COUNT * LINE_LEN;

/// Goes through both versions from first to last, a block at a time.
pub(crate) struct Scanner {
    word_len: usize,
    /// Where the next block starts.
    pub(crate) block_start: u64,
    new_crc: Hasher,
    crc_change: CrcChange,
    /// Those of the latest block.
    changes: Vec<Change>,
    /// Those of the latest tile.
    differences: Differences,
}

impl Scanner {
    pub(crate) fn new(tensor: &Description) -> Self {
        Self {
            word_len: tensor.dtype().word_len(),
            block_start: 0,
            new_crc: Hasher::new(),
            crc_change: CrcChange::new(tensor.byte_len()),
            changes: Vec::new(),
            differences: Differences::NONE,
        }
    }

    /// The changes in the next block.
    pub(crate) fn scan(&mut self, base: &[u8], new: &[u8]) -> Result<&[Change]> {
        self.changes.clear();
        for start in (0..new.len()).step_by(TILE_LEN) {
            let tile = start..new.len().min(start + TILE_LEN);
            self.differences
                .find(&base[tile.clone()], &new[tile.clone()]);
            self.new_crc.update(&new[tile]);
            try_reserve(&mut self.changes, TILE_LEN)?;
            self.list_changes(start, base, new);
        }
        self.block_start += new.len() as u64;
        Ok(&self.changes)
    }

    /// After the last block, the checksums of the base and of the new values. The first follows from
    /// the second and the changes, so it would be wrong if one had been missed.
    pub(crate) fn crcs(&self) -> [u32; 2] {
        let new_crc = self.new_crc.clone().finalize();
        [new_crc ^ self.crc_change.value(), new_crc]
    }

    /// Lists the changes that were found in the tile that starts at `start` in these blocks.
    #[inline]
    fn list_changes(&mut self, start: usize, base: &[u8], new: &[u8]) {
        let word_len = self.word_len;
        let mut lines = self.differences.lines;
        while lines != 0 {
            let line = lines.trailing_zeros() as usize;
            lines &= lines - 1;
            let mut bytes = self.differences.bytes[line];
            while bytes != 0 {
                // The length of a word is a power of two.
                let in_line = bytes.trailing_zeros() as usize & !(word_len - 1);
                bytes &= !(((1 << word_len) - 1) << in_line);
                let offset = start + line * LINE_LEN + in_line;
                let old_word = load_word(&base[offset..], word_len);
                self.add_change(offset, old_word, load_word(&new[offset..], word_len));
            }
        }
    }

    #[inline]
    fn add_change(&mut self, offset: usize, old_word: u32, new_word: u32) {
        self.changes.push(Change {
            position: (offset >> self.word_len.trailing_zeros()) as u32,
            difference: new_word.wrapping_sub(old_word) & word_mask(self.word_len),
        });
        self.crc_change
            .flip(self.block_start + offset as u64, old_word ^ new_word);
    }
}
