//! Finds the words in which two versions of a block differ.

use crc32fast::Hasher;
use varwire_core::Result;
use varwire_core::memory::try_reserve;

use crate::block::{Change, load_word, word_mask};

/// Comparing and checksumming take turns in tiles of this size, so that each byte comes from memory
/// only once.
const TILE_LEN: usize = 4096;

const LINE_LEN: usize = 64;

/// Replaces `changes` with those from `base` to `new`, and adds `new` to its checksum.
pub(crate) fn scan(
    base: &[u8],
    new: &[u8],
    word_len: usize,
    new_crc: &mut Hasher,
    changes: &mut Vec<Change>,
) -> Result<()> {
    changes.clear();
    for start in (0..new.len()).step_by(TILE_LEN) {
        let end = new.len().min(start + TILE_LEN);
        try_reserve(changes, TILE_LEN)?;
        let mut finder = Finder { word_len, changes };
        finder.compare_tiles(start, &base[start..end], &new[start..end]);
        new_crc.update(&new[start..end]);
    }
    Ok(())
}

struct Finder<'a> {
    word_len: usize,
    changes: &'a mut Vec<Change>,
}

impl Finder<'_> {
    #[inline]
    fn compare_tiles(&mut self, start: usize, base: &[u8], new: &[u8]) {
        let (base_lines, base_rest) = base.as_chunks::<LINE_LEN>();
        let (new_lines, new_rest) = new.as_chunks::<LINE_LEN>();

        // A branch for each line would often be mispredicted, and hold up the loads behind it.
        let mut differing_lines = 0u64;
        for (index, (base, new)) in base_lines.iter().zip(new_lines).enumerate() {
            prefetch_ahead(base);
            prefetch_ahead(new);
            differing_lines |= u64::from(differ(base, new)) << index;
        }
        while differing_lines != 0 {
            let index = differing_lines.trailing_zeros() as usize;
            self.compare_lines(
                start + index * LINE_LEN,
                &base_lines[index],
                &new_lines[index],
            );
            differing_lines &= differing_lines - 1;
        }

        if !new_rest.is_empty() {
            let padded =
                |rest: &[u8]| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
            self.compare_lines(
                start + new_lines.len() * LINE_LEN,
                &padded(base_rest),
                &padded(new_rest),
            );
        }
    }

    #[inline]
    fn compare_lines(&mut self, start: usize, base: &[u8; LINE_LEN], new: &[u8; LINE_LEN]) {
        let word_len = self.word_len;
        let mut differing_bytes = differing_bytes(base, new);
        while differing_bytes != 0 {
            // The length of a word is a power of two.
            let offset = differing_bytes.trailing_zeros() as usize & !(word_len - 1);
            let old_word = load_word(&base[offset..], word_len);
            let new_word = load_word(&new[offset..], word_len);
            self.changes.push(Change {
                position: ((start + offset) >> word_len.trailing_zeros()) as u32,
                difference: new_word.wrapping_sub(old_word) & word_mask(word_len),
            });
            differing_bytes &= !(((1 << word_len) - 1) << offset);
        }
    }
}

#[inline]
fn flips(base: &[u8; LINE_LEN], new: &[u8; LINE_LEN]) -> [u64; LINE_LEN / 8] {
    let word = |line: &[u8; LINE_LEN], index: usize| u64::from_le_bytes(line.as_chunks().0[index]);
    std::array::from_fn(|index| word(base, index) ^ word(new, index))
}

#[inline]
fn differ(base: &[u8; LINE_LEN], new: &[u8; LINE_LEN]) -> bool {
    flips(base, new).iter().fold(0, |all, flips| all | flips) != 0
}

/// A bit for each byte that differs.
#[inline]
fn differing_bytes(base: &[u8; LINE_LEN], new: &[u8; LINE_LEN]) -> u64 {
    const LOW_BITS: u64 = 0x7F7F_7F7F_7F7F_7F7F;
    // Multiplying by this gathers the top bit of each byte in the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let mut bits = 0;
    for (index, flips) in flips(base, new).into_iter().enumerate() {
        let top_bits = (((flips & LOW_BITS) + LOW_BITS) | flips) & !LOW_BITS;
        bits |= (top_bits.wrapping_mul(GATHER) >> 56) << (8 * index);
    }
    bits
}

/// The hardware's own prefetcher stops at the end of each page.
#[inline]
fn prefetch_ahead(line: &[u8; LINE_LEN]) {
    #[cfg(target_arch = "x86_64")]
    varwire_core::copy::prefetch(line.as_ptr().addr().wrapping_add(TILE_LEN));
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}
