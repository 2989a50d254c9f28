//! Compares cache lines. It is the inner loop of making a patch. The vector version has no branch
//! that depends on the data, since a mispredicted one would hold up the loads behind it.

pub(crate) const LINE_LEN: usize = 64;

pub(crate) const MAX_LINE_COUNT: usize = 32;

type Line = [u8; LINE_LEN];

/// Where some lines differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Differences {
    /// A bit for each line that does.
    pub(crate) lines: u64,
    /// For each of those, a bit for each byte that does.
    pub(crate) bytes: [u64; MAX_LINE_COUNT],
}

impl Differences {
    pub(crate) const NONE: Self = Self {
        lines: 0,
        bytes: [0; MAX_LINE_COUNT],
    };

    /// Finds those of two ranges of at most [`MAX_LINE_COUNT`] lines, of which the last can be short.
    #[inline]
    pub(crate) fn find(&mut self, base: &[u8], new: &[u8]) {
        let (base_lines, base_rest) = base.as_chunks();
        let (new_lines, new_rest) = new.as_chunks();
        self.lines = compare_lines(base_lines, new_lines, &mut self.bytes);
        if base_rest != new_rest {
            self.lines |= 1 << new_lines.len();
            self.bytes[new_lines.len()] = differing_bytes(base_rest, new_rest);
        }
    }
}

#[inline]
fn compare_lines(base: &[Line], new: &[Line], masks: &mut [u64; MAX_LINE_COUNT]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: AVX2 has just been detected.
        #[allow(unsafe_code)]
        return unsafe { compare_lines_avx2(base, new, masks) };
    }
    compare_lines_scalar(base, new, masks)
}

/// A bit for each of up to 64 bytes that differs.
fn differing_bytes(base: &[u8], new: &[u8]) -> u64 {
    let mut mask = 0;
    for (index, (base, new)) in base.iter().zip(new).enumerate() {
        mask |= u64::from(base != new) << index;
    }
    mask
}

fn compare_lines_scalar(base: &[Line], new: &[Line], masks: &mut [u64; MAX_LINE_COUNT]) -> u64 {
    let mut differing_lines = 0;
    for (index, ((base, new), mask)) in base.iter().zip(new).zip(masks).enumerate() {
        *mask = if base == new {
            0
        } else {
            differing_bytes(base, new)
        };
        differing_lines |= u64::from(*mask != 0) << index;
    }
    differing_lines
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn compare_lines_avx2(base: &[Line], new: &[Line], masks: &mut [u64; MAX_LINE_COUNT]) -> u64 {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8};
    use varwire_core::copy::prefetch;

    let equal_bytes =
        |base, new| u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(base, new)).cast_unsigned());
    let mut differing_lines = 0;
    for (index, ((base, new), mask)) in base.iter().zip(new).zip(masks).enumerate() {
        // The next tile then arrives while this one is checksummed and its changes are listed.
        prefetch(base.as_ptr().addr() + MAX_LINE_COUNT * LINE_LEN);
        prefetch(new.as_ptr().addr() + MAX_LINE_COUNT * LINE_LEN);
        let [base_low, base_high]: [__m256i; 2] = bytemuck::cast(*base);
        let [new_low, new_high]: [__m256i; 2] = bytemuck::cast(*new);
        *mask = !(equal_bytes(base_low, new_low) | (equal_bytes(base_high, new_high) << 32));
        differing_lines |= u64::from(*mask != 0) << index;
    }
    differing_lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_find_each_byte() {
        let base = [[7; LINE_LEN]; MAX_LINE_COUNT];
        let mut new = base;
        let mut expected = [0; MAX_LINE_COUNT];
        for line in (1..MAX_LINE_COUNT).step_by(2) {
            for byte in [line - 1, 2 * line + 1, 3 * line % LINE_LEN] {
                new[line][byte] = 0x87;
                expected[line] |= 1 << byte;
            }
        }

        for compare in [compare_lines, compare_lines_scalar] {
            let mut masks = [u64::MAX; MAX_LINE_COUNT];
            assert_eq!(compare(&base, &new, &mut masks), 0xAAAA_AAAA);
            assert_eq!(masks, expected);
        }
    }
}
