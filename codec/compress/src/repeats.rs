//! Finds out whether a chunk repeats itself, from about a thousand looks at it.
//!
//! The looks are the teeth of combs. A wide comb has a tooth at every `n`th element of the chunk, and
//! a fine comb has one at each of `n` neighbouring elements. If what lies under a fine comb has a
//! copy, then one of its teeth sees the same as a tooth of the wide comb, however far away the copy is.

use varwire_core::DType;

use crate::word::width_of;

/// The combs are laid over so many bytes at a time, which bounds the number of their teeth.
const SPAN_LEN: usize = 256 << 10;

/// Where fine combs lie, in hundredths of a span. Round fractions would fall on the ends of rows.
/// A span shorter than [`SPAN_LEN`] may be all of its tensor, so that a miss costs more: it gets all.
const FINE_COMBS: [usize; 4] = [86, 37, 61, 13];
const FINE_COMBS_OF_FULL_SPAN: usize = 2;

/// With fewer elements, fine combs could overlap.
const MIN_COMBED_COUNT: usize = 128;

/// The wide comb has twice the teeth of a fine one.
const MAX_TEETH: usize = (2 + FINE_COMBS.len()) * ((SPAN_LEN / 2).isqrt() + 2);

/// Whether some stretch of elements is there twice.
pub(crate) fn has_copies(dtype: DType, data: &[u8]) -> bool {
    has_repeats(width_of(dtype), u64::MAX, data)
}

/// Whether some stretch of elements is there twice in outline, as the rows of a smooth table are.
pub(crate) fn has_likenesses(dtype: DType, data: &[u8]) -> bool {
    has_repeats(width_of(dtype), outline_mask(dtype), data)
}

/// The bits of a word that make its elements' outline: the leading bits of floats, which are the
/// last to change, and the low byte of integers, which comes round again as they count.
fn outline_mask(dtype: DType) -> u64 {
    use DType::*;
    match dtype {
        F16 => 0xFE00_FE00_FE00_FE00,
        BF16 => 0xFFC0_FFC0_FFC0_FFC0,
        F32 | C64 => 0xFFC0_0000_FFC0_0000,
        F64 | C128 => 0xFFFC_0000_0000_0000,
        U16 | I16 => 0x00FF_00FF_00FF_00FF,
        U32 | I32 => 0x0000_00FF_0000_00FF,
        U64 | I64 => 0xFF,
        _ => u64::MAX,
    }
}

/// Whether neighbouring elements often have the same value, as in short runs or from a codebook.
pub(crate) fn has_few_values(dtype: DType, data: &[u8]) -> bool {
    const LOOKS: usize = 96;
    let width = width_of(dtype);
    // LZ4 copies no less than four bytes.
    let mask = if width == 8 {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    let mut hashes = [0; LOOKS];
    let end = &data[data.len().saturating_sub(LOOKS * width + 8)..];
    let count = lay_comb::<1>(end, width, mask, &mut hashes);
    // Zeros hash to 0. They are the sparse codec's.
    let zeros = hashes[..count].iter().filter(|&&hash| hash == 0).count();
    count_duplicates::<1024>(&hashes[..count]) >= zeros + LOOKS / 9
}

fn has_repeats(width: usize, mask: u64, data: &[u8]) -> bool {
    // A look takes in enough elements that trained weights do not agree by chance.
    data.chunks(SPAN_LEN).any(|span| match width {
        1 | 2 => span_repeats::<2>(width, mask, span),
        4 => span_repeats::<4>(width, mask, span),
        _ => span_repeats::<6>(width, mask, span),
    })
}

fn span_repeats<const WORDS: usize>(width: usize, mask: u64, span: &[u8]) -> bool {
    let element_count = span.len() / width;
    if element_count < MIN_COMBED_COUNT {
        return false;
    }
    // An odd stride does not stay in one column of a matrix.
    let stride = (element_count / 2).isqrt() | 1;
    let mut hashes = [0; MAX_TEETH];
    let mut count = lay_comb::<WORDS>(span, stride * width, mask, &mut hashes);

    let is_full = span.len() == SPAN_LEN;
    let fine_combs = if is_full {
        &FINE_COMBS[..FINE_COMBS_OF_FULL_SPAN]
    } else {
        &FINE_COMBS
    };
    for hundredths in fine_combs {
        // It lies across a tooth of the wide comb, which must not be looked at twice. Each lies
        // across it differently, so that no length of row is unlucky for all of them.
        let shared = element_count * hundredths / 100 / stride * stride;
        let before = stride * hundredths / 100;
        for (start, teeth) in [(shared - before, before), (shared + 1, stride - 1 - before)] {
            let hashes = &mut hashes[count..][..teeth];
            count += lay_comb::<WORDS>(&span[start * width..], width, mask, hashes);
        }
    }
    count_duplicates::<8192>(&hashes[..count]) > 0
}

/// Hashes the masked words at every `step` bytes, while there is room. Returns how many it took.
#[inline(always)]
fn lay_comb<const WORDS: usize>(data: &[u8], step: usize, mask: u64, hashes: &mut [u32]) -> usize {
    let Some(last_start) = data.len().checked_sub(8 * WORDS) else {
        return 0;
    };
    let count = hashes.len().min(last_start / step + 1);
    for (index, hash) in hashes[..count].iter_mut().enumerate() {
        // `min` changes nothing, but spares a bounds check.
        let start = (index * step).min(last_start);
        let mut folded = 0u64;
        for &word in data[start..][..8 * WORDS].as_chunks::<8>().0 {
            folded = folded
                .rotate_left(11)
                .wrapping_add(u64::from_le_bytes(word) & mask);
        }
        *hash = (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32;
    }
    count
}

/// How many of the hashes equal an earlier one. It overlooks the few whose slot another has taken
/// meanwhile, and in return has no branch to mispredict.
fn count_duplicates<const SLOTS: usize>(hashes: &[u32]) -> usize {
    let mut tags = [0u16; SLOTS];
    let mut duplicates = 0;
    for &hash in hashes {
        let slot = (hash >> (32 - SLOTS.ilog2())) as usize;
        // No tag is 0, which marks an empty slot.
        let tag = hash as u16 | 1;
        duplicates += usize::from(tags[slot] == tag);
        tags[slot] = tag;
    }
    duplicates
}
