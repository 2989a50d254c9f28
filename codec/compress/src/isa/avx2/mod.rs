//! The AVX2 kernels. Apart from non-temporal stores, they touch memory only through checked slices.

mod floats;
mod levels;

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Ahead;
pub(super) use floats::{join_floats, split_floats};
pub(super) use levels::{decode_level, encode_level};

#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn run<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn nonzero_masks(flags: &[[u8; 64]], masks: &mut [u64]) {
    for (flags, mask) in flags.iter().zip(masks) {
        let zeros = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_setzero_si256()));
        let [low, high]: [__m256i; 2] = cast(*flags);
        *mask = !cast::<_, u64>([zeros(low), zeros(high)]);
    }
}
