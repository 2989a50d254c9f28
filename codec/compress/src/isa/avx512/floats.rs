//! The fields of bf16 and f32 elements, 64 elements at a time.
//!
//! Packing and unpacking stay within each quarter of a vector, so each field is permuted in groups
//! of four bytes after the one or before the other.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::levels::decode_row;
use super::{Ahead, step};
use crate::isa::avx2;
use crate::symbols::{BLOCK_COUNT, Block, Level, Row};

/// For each group of a field in packed order, its place in the order of the elements.
fn places<const W: usize>() -> [u32; 16] {
    let share = 4 / W;
    std::array::from_fn(|at| (at % 4 / share * 4 * share + at / 4 * share + at % share) as u32)
}

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn split_floats<const W: usize>(
    elements: &[[u8; W]],
    fields: &mut [Block],
    ahead: &mut Ahead,
) -> usize {
    let (groups, fields, mut fetched) = (elements.as_chunks::<64>().0, &mut fields[..W], *ahead);
    let mut order = [0u32; 16];
    (0..)
        .zip(places::<W>())
        .for_each(|(at, place)| order[place as usize] = at);
    // The low and the high byte of each word.
    let bytes = |words: [__m512i; 2]| {
        let pack =
            |[a, b]: [__m512i; 2]| _mm512_permutexvar_epi32(cast(order), _mm512_packus_epi16(a, b));
        let low = |words| _mm512_and_si512(words, _mm512_set1_epi16(0xFF));
        [
            pack([low(words[0]), low(words[1])]),
            pack([
                _mm512_srli_epi16::<8>(words[0]),
                _mm512_srli_epi16::<8>(words[1]),
            ]),
        ]
    };
    for (group, index) in groups.iter().zip(0..BLOCK_COUNT / 64) {
        fetched.step();
        let vector = |at: usize| cast(group.as_flattened().as_chunks::<64>().0[at]);
        let mut put = |field: usize, symbols: __m512i| {
            *fields[field].vector_mut::<64>(64 * index) = cast(symbols)
        };
        let mut tops = [vector(0), vector(1)];
        if W == 4 {
            let low = |at| _mm512_and_si512(vector(at), _mm512_set1_epi32(0xFFFF));
            let high = |at| _mm512_srli_epi32::<16>(vector(at));
            let [first, second] = bytes([
                _mm512_packus_epi32(low(0), low(1)),
                _mm512_packus_epi32(low(2), low(3)),
            ]);
            tops = [
                _mm512_packus_epi32(high(0), high(1)),
                _mm512_packus_epi32(high(2), high(3)),
            ];
            put(2, second);
            put(3, first);
        }
        let [low, high] = bytes(tops);
        put(
            0,
            choose(1, _mm512_srli_epi16::<7>(low), _mm512_add_epi8(high, high)),
        );
        put(1, choose(0x7F, low, high));
    }
    *ahead = fetched;
    64 * groups.len()
}

/// # Safety
/// As for `Isa::join_floats`.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
#[allow(unsafe_code)]
pub(crate) unsafe fn join_floats<const W: usize>(
    level: &Level,
    escaped: &Block,
    others: &[&[u8]],
    out: &mut [[u8; W]],
    streamed: bool,
    ahead: Ahead,
) -> usize {
    if !level.count.is_multiple_of(8 * 64) || streamed && !out.as_ptr().addr().is_multiple_of(64) {
        // SAFETY: it asks for the same fence as this function does.
        return unsafe { avx2::join_floats(level, escaped, others, out, streamed, ahead) };
    }
    if !streamed {
        return join(level, escaped, others, out, ahead, |to, line| {
            *to = cast(line)
        });
    }
    // SAFETY: each `to` is 64 bytes of `out` at a multiple of 64 from its start, which is aligned to
    // 64. Nothing else touches `out` before the fence that `Isa::join_floats` demands.
    join(level, escaped, others, out, ahead, |to, line| unsafe {
        _mm512_stream_si512(to.as_mut_ptr().cast(), line)
    })
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn join<const W: usize>(
    level: &Level,
    escaped: &Block,
    others: &[&[u8]],
    out: &mut [[u8; W]],
    mut ahead: Ahead,
    store: impl Fn(&mut [u8; 64], __m512i),
) -> usize {
    let (order, mut taken) = (cast(places::<W>()), 0);
    let pairs = |low, high| {
        let (low, high) = (
            _mm512_permutexvar_epi32(order, low),
            _mm512_permutexvar_epi32(order, high),
        );
        [
            _mm512_unpacklo_epi8(low, high),
            _mm512_unpackhi_epi8(low, high),
        ]
    };
    for row in Row::all(level.count, level.width) {
        let groups = out[row.start..].as_chunks_mut::<64>().0.iter_mut();
        let field = |field: usize| {
            others[field % (W - 1)][row.start..]
                .as_chunks::<64>()
                .0
                .iter()
        };
        let places = groups.zip(field(0)).zip(field(1)).zip(field(2));
        taken = decode_row(
            level,
            &row,
            escaped,
            taken,
            places,
            |(((group, &rest), &second), &first), exponents| {
                step(&mut ahead);
                let tops = pairs(
                    choose(0x7F, cast(rest), _mm512_slli_epi16::<7>(exponents)),
                    choose(0x7F, _mm512_srli_epi16::<1>(exponents), cast(rest)),
                );
                let lines = group.as_flattened_mut().as_chunks_mut::<64>().0;
                for (half, (top, low)) in tops
                    .into_iter()
                    .zip(pairs(cast(first), cast(second)))
                    .enumerate()
                {
                    if W == 4 {
                        store(&mut lines[2 * half], _mm512_unpacklo_epi16(low, top));
                        store(&mut lines[2 * half + 1], _mm512_unpackhi_epi16(low, top));
                    } else {
                        store(&mut lines[half], top);
                    }
                }
            },
        );
    }
    taken
}

/// In each byte, the bits of `inside` under `mask`, and the others of `outside`.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn choose(mask: i8, inside: __m512i, outside: __m512i) -> __m512i {
    _mm512_ternarylogic_epi32::<0xCA>(_mm512_set1_epi8(mask), inside, outside)
}
