//! The changes within one block of a tensor, and their code. See "Blocks" in `format-spec/patch.md`.
//!
//! Nearly all changes of a trained weight are by one unit in the last place. So each change takes a
//! gap and a sign, and only the few *large* ones also take a size and a count of those in between.

use std::ops::Range;

use varwire_core::Result;
use varwire_core::memory::try_reserve;

use crate::bits::{BitReader, BitWriter, invalid};

/// A tensor's bytes are cut into blocks of this size.
pub const BLOCK_LEN: u64 = 1 << 20;

/// So many changes share the orders of their codes.
const GROUP_COUNT: usize = 128;

/// The size of the field that holds an order.
const ORDER_BITS: u32 = 5;

/// No change takes more bytes than this, with its share of its group's orders.
const MAX_CHANGE_LEN: usize = 16;

/// One word that changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// The word's index in its block.
    pub position: u32,
    /// The new bits less the old, modulo the size of a word. It is not 0.
    pub difference: u32,
}

/// A block that has changes.
#[derive(Clone, Debug)]
pub struct Block {
    /// The bytes of the tensor that it covers.
    pub range: Range<u64>,
    /// Where its *body*, the coded changes, lies in the patch.
    pub body: Range<u64>,
    /// The size of the tensor's words.
    pub word_len: usize,
    /// How many of them change.
    pub change_count: usize,
}

impl Block {
    /// Replaces `changes` with those that `body` holds, by rising position.
    ///
    /// # Errors
    /// Fails if the body is not valid, or if memory runs out.
    pub fn decode(&self, body: &[u8], changes: &mut Vec<Change>) -> Result<()> {
        let word_count = (self.range.end - self.range.start) / self.word_len as u64;
        let mask = word_mask(self.word_len);
        let max_size = u64::from(mask / 2) + 1;
        changes.clear();
        try_reserve(changes, self.change_count)?;

        let mut reader = BitReader::new(body);
        let mut next_position = 0;
        while changes.len() < self.change_count {
            let gap_order = reader.bits(ORDER_BITS);
            let run_order = reader.bits(ORDER_BITS);
            let size_order = reader.bits(ORDER_BITS);
            let mut unit_count = reader.rice(run_order)?;

            for _ in 0..GROUP_COUNT.min(self.change_count - changes.len()) {
                let position = next_position + reader.rice(gap_order)?;
                let is_negative = reader.bits(1) == 1;
                let mut size = 1;
                if unit_count > 0 {
                    unit_count -= 1;
                } else {
                    size = reader.golomb(size_order)? + 2;
                    unit_count = reader.rice(run_order)?;
                }
                if position >= word_count {
                    return Err(invalid("has a change past its end"));
                }
                if size > max_size {
                    return Err(invalid("has a difference that is too large"));
                }

                let difference = if is_negative {
                    size.wrapping_neg()
                } else {
                    size
                };
                changes.push(Change {
                    position: position as u32,
                    difference: difference as u32 & mask,
                });
                next_position = position + 1;
            }
            if unit_count > 0 {
                return Err(invalid("has a run that passes the end of its group"));
            }
        }
        reader.finish()
    }
}

impl Change {
    /// Where its word starts in its block.
    #[inline]
    pub fn offset(self, word_len: usize) -> usize {
        self.position as usize * word_len
    }

    /// The new bits of a word that has these.
    #[inline]
    pub fn applied_to(self, old: u32, word_len: usize) -> u32 {
        old.wrapping_add(self.difference) & word_mask(word_len)
    }

    /// The old bits of a word that has got these.
    pub fn undone_from(self, new: u32, word_len: usize) -> u32 {
        new.wrapping_sub(self.difference) & word_mask(word_len)
    }

    /// Changes the word at the start of `bytes`.
    #[inline]
    pub fn apply(self, bytes: &mut [u8], word_len: usize) {
        store_word(
            self.applied_to(load_word(bytes, word_len), word_len),
            bytes,
            word_len,
        );
    }

    /// The difference as a signed number.
    #[inline]
    fn signed(self, word_len: usize) -> i32 {
        let unused_bits = 32 - 8 * word_len;
        (self.difference << unused_bits).cast_signed() >> unused_bits
    }
}

/// Appends the body for `changes`, whose positions rise.
pub(crate) fn encode(changes: &[Change], word_len: usize, out: &mut Vec<u8>) -> Result<()> {
    try_reserve(out, (changes.len() + 1) * MAX_CHANGE_LEN)?;
    let mut writer = BitWriter::new(out);
    let mut next_position = 0;
    for group in changes.chunks(GROUP_COUNT) {
        encode_group(group, next_position, word_len, &mut writer);
        next_position = group[group.len() - 1].position + 1;
    }
    writer.finish();
    Ok(())
}

fn encode_group(
    group: &[Change],
    mut next_position: u32,
    word_len: usize,
    writer: &mut BitWriter<'_>,
) {
    let size_of = |change: &Change| change.signed(word_len).unsigned_abs();
    let unit_run = |changes: &[Change]| {
        changes
            .iter()
            .take_while(|change| size_of(change) == 1)
            .count() as u32
    };

    let mut large_count = 0;
    let mut size_bit_count = 0;
    for size in group.iter().map(size_of).filter(|&size| size > 1) {
        large_count += 1;
        size_bit_count += (size - 1).ilog2();
    }
    // A Rice code is shortest at about the logarithm of the mean, and the other code at about the
    // mean of the logarithms.
    let count = group.len() as u32;
    let gap_sum = group[group.len() - 1].position + 1 - next_position - count;
    let gap_order = (gap_sum / count).max(1).ilog2();
    let run_order = ((count - large_count) / (large_count + 1)).max(1).ilog2();
    let size_order = size_bit_count / large_count.max(1);
    for order in [gap_order, run_order, size_order] {
        writer.bits(order, ORDER_BITS);
    }

    writer.rice(unit_run(group), run_order);
    for (index, change) in group.iter().enumerate() {
        writer.rice(change.position - next_position, gap_order);
        writer.bits(u32::from(change.signed(word_len) < 0), 1);
        if size_of(change) > 1 {
            writer.golomb(size_of(change) - 2, size_order);
            writer.rice(unit_run(&group[index + 1..]), run_order);
        }
        next_position = change.position + 1;
    }
}

#[inline]
pub(crate) fn word_mask(word_len: usize) -> u32 {
    u32::MAX >> (32 - 8 * word_len)
}

/// The word at the start of `bytes`.
#[inline(always)]
pub(crate) fn load_word(bytes: &[u8], word_len: usize) -> u32 {
    match word_len {
        1 => bytes[0].into(),
        2 => u16::from_le_bytes([bytes[0], bytes[1]]).into(),
        _ => u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
    }
}

#[inline]
pub(crate) fn store_word(word: u32, bytes: &mut [u8], word_len: usize) {
    // Each length is spelled out, so that none is a call to `memcpy`.
    match word_len {
        1 => bytes[0] = word as u8,
        2 => bytes[..2].copy_from_slice(&(word as u16).to_le_bytes()),
        _ => bytes[..4].copy_from_slice(&word.to_le_bytes()),
    }
}
