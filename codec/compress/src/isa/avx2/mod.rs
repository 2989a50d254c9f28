//! The AVX2 kernels. [`Isa`](super::Isa) says what each one does.
//!
//! A vector has 32 bytes, and a *lane* is one of its numbers: a byte, unless something else is
//! said. Most AVX2 instructions that move bytes about treat a vector as two separate *halves* of 16
//! bytes, and many of the tricks here work around that.
//!
//! Apart from the non-temporal stores, the kernels touch memory only through checked slices. A
//! `cast` between an array and a vector compiles to an unaligned load or store.

mod floats;
mod levels;

use std::arch::x86_64::*;

use bytemuck::cast;

pub(super) use floats::{join_floats, split_floats};
pub(super) use levels::{decode_level, encode_level};

/// The bytes in a vector.
const VECTOR_LEN: usize = 32;

/// The bytes in half of a vector.
const HALF_LEN: usize = 16;

/// Whatever is inlined into this function is compiled for AVX2.
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn vectorize<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// The twin of `scalar::nonzero_masks`.
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn nonzero_masks(flags: &[[u8; 64]], masks: &mut [u64]) {
    // The comparison makes each zero lane 0xFF, and `movemask` gathers the top bit of every lane.
    let zero_bits = |bytes| _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()));

    for (flags, mask) in flags.iter().zip(masks) {
        let [first, second]: [__m256i; 2] = cast(*flags);
        let zero_mask: u64 = cast([zero_bits(first), zero_bits(second)]);
        *mask = !zero_mask;
    }
}
