//! Finds out whether a chunk repeats itself, from about a thousand looks at it. The answer is a
//! guess, which only decides whether LZ4 is worth trying.
//!
//! A *look* hashes a few words at one position, and two looks with the same hash show a repeat. The
//! positions are arranged like the teeth of two kinds of comb:
//!
//! ```text
//! wide comb    |      |      |      |      |      |      |    every nth element
//! fine comb                      |||||||                      n neighbouring elements
//! ```
//!
//! If what lies under a fine comb has a copy, then that copy is `n` elements long, so a tooth of
//! the wide comb falls on it. That tooth sees the same as one tooth of the fine comb, however far
//! away the copy is.

use varwire_core::DType;
use varwire_core::number::Component;

use crate::word::width_of;

/// The combs are laid over a *span* of so many bytes at a time, which bounds their number of teeth.
const SPAN_LEN: usize = 256 << 10;

/// Where the fine combs lie, in percent of a span. Round fractions would fall on the ends of rows.
const FINE_COMB_PERCENTS: [usize; 4] = [86, 37, 61, 13];

/// How many of the fine combs a full span gets. A shorter span gets all of them: it may be the
/// whole of its tensor, so that a miss costs more.
const FULL_SPAN_FINE_COMB_COUNT: usize = 2;

/// With fewer elements than this, the fine combs could overlap.
const MIN_COMBED_COUNT: usize = 128;

/// The most teeth on all the combs of a span. The wide comb has twice as many as a fine one.
const MAX_TOOTH_COUNT: usize = (2 + FINE_COMB_PERCENTS.len()) * ((SPAN_LEN / 2).isqrt() + 2);

/// The mask of a look that takes in every bit.
const ALL_BITS: u64 = u64::MAX;

/// Whether some stretch of bytes is there twice.
pub(crate) fn has_repeated_bytes(data: &[u8]) -> bool {
    has_repeats(1, ALL_BITS, data)
}

/// Whether some stretch of elements is there twice in [outline](outline_mask), as the rows of a
/// smooth table are. LZ4 finds such repeats in the byte planes.
pub(crate) fn has_repeated_outline(dtype: DType, data: &[u8]) -> bool {
    has_repeats(width_of(dtype), outline_mask(dtype), data)
}

/// Whether neighbouring elements often have the same value, as in short runs or from a codebook.
pub(crate) fn has_few_values(dtype: DType, data: &[u8]) -> bool {
    const LOOK_COUNT: usize = 96;
    const MIN_DUPLICATE_COUNT: usize = LOOK_COUNT / 9;

    // A look takes in one element, but no less than the four bytes that are LZ4's shortest match.
    let width = width_of(dtype);
    let mask = if width == 8 { ALL_BITS } else { 0xFFFF_FFFF };

    // One fine comb lies on the end of the chunk. Its last look reads a whole word.
    let comb_len = LOOK_COUNT * width + 8;
    let end = &data[data.len().saturating_sub(comb_len)..];
    let mut hashes = [0; LOOK_COUNT];
    let hash_count = lay_comb::<1>(end, width, mask, &mut hashes);
    let hashes = &hashes[..hash_count];

    // Zeros hash to 0. They do not count, since the sparse codec deals with them.
    let zero_count = hashes.iter().filter(|&&hash| hash == 0).count();
    count_duplicates::<1024>(hashes) >= zero_count + MIN_DUPLICATE_COUNT
}

/// The bits that make the *outline* of the elements in a 64-bit word. For floats, those are the
/// leading bits, which are the last to change. For integers they are the low byte, which comes
/// round again as they count up.
fn outline_mask(dtype: DType) -> u64 {
    let width = width_of(dtype);
    if width == 1 {
        return ALL_BITS;
    }

    let element_mask = match dtype.component() {
        Component::Float(float) => {
            // The outline is the sign, the exponent and the top of the mantissa.
            let kept_mantissa_bits = if width == 8 { 2 } else { 1 };
            let dropped_bits = float.mantissa_bits.saturating_sub(kept_mantissa_bits);
            let whole_element = ALL_BITS >> (64 - float.bits());
            whole_element >> dropped_bits << dropped_bits
        }
        _ => 0xFF,
    };

    let mut mask = 0;
    for first_bit in (0..64).step_by(8 * width) {
        mask |= element_mask << first_bit;
    }
    mask
}

/// Whether two looks at any span of `data` agree in the bits of `mask`.
fn has_repeats(width: usize, mask: u64, data: &[u8]) -> bool {
    // A look takes in enough elements that trained weights do not agree by chance.
    data.chunks(SPAN_LEN).any(|span| match width {
        1 | 2 => span_has_repeats::<2>(width, mask, span),
        4 => span_has_repeats::<4>(width, mask, span),
        _ => span_has_repeats::<6>(width, mask, span),
    })
}

/// Lays the wide comb and the fine combs over one span, with looks of `WORDS` words.
fn span_has_repeats<const WORDS: usize>(width: usize, mask: u64, span: &[u8]) -> bool {
    let element_count = span.len() / width;
    if element_count < MIN_COMBED_COUNT {
        return false;
    }

    // This is the `n` of the combs. A wider stride takes teeth from the wide comb and adds them to
    // the fine ones, and this one needs the fewest in all. It is odd, so that it does not stay in
    // one column of a matrix.
    let stride = (element_count / 2).isqrt() | 1;
    let mut hashes = [0; MAX_TOOTH_COUNT];
    let mut hash_count = lay_comb::<WORDS>(span, stride * width, mask, &mut hashes);

    let percents = if span.len() == SPAN_LEN {
        &FINE_COMB_PERCENTS[..FULL_SPAN_FINE_COMB_COUNT]
    } else {
        &FINE_COMB_PERCENTS
    };
    for percent in percents {
        // A fine comb lies across one tooth of the wide comb. A second look there would pass for a
        // repeat, so the comb is laid in two parts, before and after that tooth. Each comb is
        // divided differently, so that no length of row is unlucky for all of them.
        let position = element_count * percent / 100;
        let wide_tooth = position / stride * stride;
        let count_before = stride * percent / 100;
        let count_after = stride - 1 - count_before;
        let before = wide_tooth - count_before..wide_tooth;
        let after = wide_tooth + 1..wide_tooth + 1 + count_after;

        for teeth in [before, after] {
            let room = &mut hashes[hash_count..][..teeth.len()];
            hash_count += lay_comb::<WORDS>(&span[teeth.start * width..], width, mask, room);
        }
    }
    count_duplicates::<8192>(&hashes[..hash_count]) > 0
}

/// Takes a look at every `step_len` bytes of `data`, until `data` or `hashes` runs out, and returns
/// how many it took. A look hashes the bits of `mask` in `WORDS` words.
#[inline(always)]
fn lay_comb<const WORDS: usize>(
    data: &[u8],
    step_len: usize,
    mask: u64,
    hashes: &mut [u32],
) -> usize {
    /// 2^64 over the golden ratio. A product with it has well-mixed high bits.
    const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

    let look_len = 8 * WORDS;
    let Some(last_start) = data.len().checked_sub(look_len) else {
        return 0;
    };
    let look_count = hashes.len().min(last_start / step_len + 1);

    for (index, hash) in hashes[..look_count].iter_mut().enumerate() {
        // `min` changes nothing, but it spares a bounds check.
        let start = (index * step_len).min(last_start);
        let (words, _) = data[start..][..look_len].as_chunks::<8>();

        // The rotation makes the order of the words matter.
        let mut folded = 0u64;
        for &word in words {
            let seen = u64::from_le_bytes(word) & mask;
            folded = folded.rotate_left(11).wrapping_add(seen);
        }
        *hash = (folded.wrapping_mul(MIXER) >> 32) as u32;
    }
    look_count
}

/// How many of the hashes equal an earlier one.
///
/// The high bits of a hash pick a slot in a table, and its low bits are stored there as a tag. A
/// later hash overwrites the slot, so a few duplicates are overlooked. In return, the loop has no
/// branch to mispredict.
fn count_duplicates<const SLOTS: usize>(hashes: &[u32]) -> usize {
    let mut tags = [0u16; SLOTS];
    let mut duplicate_count = 0;
    for &hash in hashes {
        let slot = (hash >> (32 - SLOTS.ilog2())) as usize;
        // No tag is 0, which marks an empty slot.
        let tag = hash as u16 | 1;
        duplicate_count += usize::from(tags[slot] == tag);
        tags[slot] = tag;
    }
    duplicate_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outline_is_the_top_of_a_float_and_the_low_byte_of_an_integer() {
        let cases = [
            (DType::F16, 0xFE00_FE00_FE00_FE00),
            (DType::BF16, 0xFFC0_FFC0_FFC0_FFC0),
            (DType::F32, 0xFFC0_0000_FFC0_0000),
            (DType::C64, 0xFFC0_0000_FFC0_0000),
            (DType::F64, 0xFFFC_0000_0000_0000),
            (DType::C128, 0xFFFC_0000_0000_0000),
            (DType::U16, 0x00FF_00FF_00FF_00FF),
            (DType::I32, 0x0000_00FF_0000_00FF),
            (DType::I64, 0x0000_0000_0000_00FF),
            (DType::Bool, 0xFFFF_FFFF_FFFF_FFFF),
            (DType::F8E4M3, 0xFFFF_FFFF_FFFF_FFFF),
        ];
        for (dtype, expected) in cases {
            assert_eq!(outline_mask(dtype), expected, "{dtype}");
        }
    }
}
