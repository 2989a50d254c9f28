//! The fields of bf16 and f32 elements, 32 elements at a time. An f32 is a bf16 and two more bytes.
//!
//! Packing and unpacking stay within each half of a vector. So the first 16 elements are in the low
//! halves of `W` vectors, and the other 16 in their high halves.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Ahead;
use super::levels::LevelDecoder;
use crate::symbols::{BLOCK_COUNT, Block, Level, Row};

#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn split_floats<const W: usize>(
    elements: &[[u8; W]],
    fields: &mut [Block],
    ahead: &mut Ahead,
) -> usize {
    let (groups, fields, mut fetched) = (elements.as_chunks::<32>().0, &mut fields[..W], *ahead);
    // The low and the high byte of each word.
    let bytes = |[a, b]: [__m256i; 2]| {
        let low = |words| _mm256_and_si256(words, _mm256_set1_epi16(0xFF));
        [
            _mm256_packus_epi16(low(a), low(b)),
            _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b)),
        ]
    };
    for (group, index) in groups.iter().zip(0..BLOCK_COUNT / 32) {
        fetched.step();
        let halves = group.as_flattened().as_chunks::<16>().0;
        let vector = |at: usize| _mm256_set_m128i(cast(halves[W + at]), cast(halves[at]));
        let mut put = |field: usize, symbols: __m256i| {
            *fields[field].vector_mut::<32>(32 * index) = cast(symbols)
        };
        let mut tops = [vector(0), vector(1)];
        if W == 4 {
            let low = |at| _mm256_and_si256(vector(at), _mm256_set1_epi32(0xFFFF));
            let high = |at| _mm256_srli_epi32::<16>(vector(at));
            let [first, second] = bytes([
                _mm256_packus_epi32(low(0), low(1)),
                _mm256_packus_epi32(low(2), low(3)),
            ]);
            tops = [
                _mm256_packus_epi32(high(0), high(1)),
                _mm256_packus_epi32(high(2), high(3)),
            ];
            put(2, second);
            put(3, first);
        }
        let [low, high] = bytes(tops);
        put(
            0,
            _mm256_sub_epi8(
                _mm256_add_epi8(high, high),
                _mm256_cmpgt_epi8(_mm256_setzero_si256(), low),
            ),
        );
        put(1, merge(high, low));
    }
    *ahead = fetched;
    32 * groups.len()
}

/// # Safety
/// As for `Isa::join_floats`.
#[target_feature(enable = "avx2,popcnt")]
#[allow(unsafe_code)]
pub(crate) unsafe fn join_floats<const W: usize>(
    level: &Level,
    escaped: &Block,
    others: &[&[u8]],
    out: &mut [[u8; W]],
    streamed: bool,
    ahead: Ahead,
) -> usize {
    if !streamed || !out.as_ptr().addr().is_multiple_of(16) {
        return join(level, escaped, others, out, ahead, |to, half| {
            *to = cast(half)
        });
    }
    // SAFETY: each `to` is 16 bytes of `out` at a multiple of 16 from its start, which is aligned to
    // 16. Nothing else touches `out` before the fence that `Isa::join_floats` demands.
    join(level, escaped, others, out, ahead, |to, half| unsafe {
        _mm_stream_si128(to.as_mut_ptr().cast(), half)
    })
}

#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn join<const W: usize>(
    level: &Level,
    escaped: &Block,
    others: &[&[u8]],
    out: &mut [[u8; W]],
    mut ahead: Ahead,
    store: impl Fn(&mut [u8; 16], __m128i),
) -> usize {
    let pairs = |low, high| {
        [
            _mm256_unpacklo_epi8(low, high),
            _mm256_unpackhi_epi8(low, high),
        ]
    };
    let mut decoder = LevelDecoder::new(level, escaped);
    for row in Row::all(level.count, level.width) {
        let groups = out[row.start..].as_chunks_mut::<32>().0.iter_mut();
        let field = |field: usize| {
            others[field % (W - 1)][row.start..]
                .as_chunks::<32>()
                .0
                .iter()
        };
        decoder.row(
            &row,
            groups.zip(field(0)).zip(field(1)).zip(field(2)),
            |(((group, &rest), &second), &first), exponents| {
                ahead.step();
                let other = |field: usize| cast([rest, second, first][field]);
                let tops = pairs(
                    merge(_mm256_slli_epi16::<7>(exponents), other(0)),
                    merge(other(0), _mm256_srli_epi16::<1>(exponents)),
                );
                let mut vectors = [tops[0], tops[1], tops[0], tops[1]];
                if W == 4 {
                    let lows = pairs(other(2), other(1));
                    for half in 0..2 {
                        vectors[2 * half] = _mm256_unpacklo_epi16(lows[half], tops[half]);
                        vectors[2 * half + 1] = _mm256_unpackhi_epi16(lows[half], tops[half]);
                    }
                }
                let halves = group.as_flattened_mut().as_chunks_mut::<16>().0;
                (0..W).for_each(|at| store(&mut halves[at], _mm256_castsi256_si128(vectors[at])));
                (0..W).for_each(|at| {
                    store(
                        &mut halves[W + at],
                        _mm256_extracti128_si256::<1>(vectors[at]),
                    )
                });
            },
        );
    }
    decoder.escapes
}

/// The top bit of each byte of `top`, and the other bits of `rest`.
#[inline]
#[target_feature(enable = "avx2")]
fn merge(top: __m256i, rest: __m256i) -> __m256i {
    let mask = _mm256_set1_epi8(0x7F);
    _mm256_or_si256(_mm256_andnot_si256(mask, top), _mm256_and_si256(mask, rest))
}
