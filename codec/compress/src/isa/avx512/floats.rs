//! Splits bf16 and f32 elements into their fields and joins them again, 64 elements at a time.
//! These are the twins of `split` and `join` in the layouts of the `fields` codec.
//!
//! An f32 is a bf16, here called its *top*, above two more bytes of mantissa. Those two bytes are
//! fields as they are. In the top, the exponent straddles the two bytes, so some bits must move:
//!
//! ```text
//! the top's high byte   s e7 e6 e5 e4 e3 e2 e1      exponent            e7 e6 .. e1 e0
//! the top's low byte    e0 m6 m5 m4 m3 m2 m1 m0     sign and mantissa   s  m6 .. m1 m0
//! ```
//!
//! *Packing* narrows the lanes of two vectors into one, and *unpacking* interleaves the lanes of
//! two vectors. Both stay within each quarter of a vector. So packing leaves a field's bytes out of
//! order, and unpacking needs them in that same [order](packed_order). Neighbouring elements stay
//! together in fours, so one permutation of 32-bit lanes converts between the orders.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::VECTOR_LEN;
use super::levels::decode_row;
use crate::isa::vectors::{FloatGroup, as_vectors, as_vectors_mut, float_groups};
use crate::isa::{Prefetcher, Stores, avx2};
use crate::level::{Block, Level, MAX_SYMBOL_COUNT, ROW_COUNT};

/// Which four elements each 32-bit lane of a packed field comes from: 0 stands for elements 0 to 3,
/// 1 for elements 4 to 7, and so on. As a permutation, it puts a field in the packed order.
///
/// A quarter of the field comes from the same quarter of each of the `W` vectors of elements. Such
/// a quarter holds two fours of bf16, in vectors that start at the fours 0 and 8. Or it holds one
/// four of f32, in vectors that start at 0, 4, 8 and 12.
const fn packed_order<const W: usize>() -> [[u32; 4]; 4] {
    if W == 2 {
        [[0, 1, 8, 9], [2, 3, 10, 11], [4, 5, 12, 13], [6, 7, 14, 15]]
    } else {
        [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]]
    }
}

/// The inverse of [`packed_order`]: the lane of a packed field in which each four elements lie. As
/// a permutation, it puts a packed field in the order of the elements.
const fn element_order<const W: usize>() -> [u32; 16] {
    if W == 2 {
        [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]
    } else {
        [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]
    }
}

/// Splits as many elements as fill whole vectors, and returns how many that is.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn split_floats<const W: usize>(
    elements: &[[u8; W]],
    fields: &mut [Block],
    prefetcher: &mut Prefetcher,
) -> usize {
    let (groups, _) = elements.as_chunks::<VECTOR_LEN>();
    // The bounds on the fields and on `index` spare the bounds checks in the loop.
    let fields = &mut fields[..W];
    let indexes = 0..MAX_SYMBOL_COUNT / VECTOR_LEN;
    // A copy of the prefetcher can stay in registers.
    let mut local_prefetcher = *prefetcher;

    for (group, index) in groups.iter().zip(indexes) {
        // This is half the pace that the steps are sized for, as in `encode_level`.
        local_prefetcher.step();

        let vectors = as_vectors::<VECTOR_LEN>(group.as_flattened());
        let load = |part: usize| -> __m512i { cast(vectors[part]) };
        let mut store = |field: usize, symbols: __m512i| {
            *fields[field].vector_mut::<VECTOR_LEN>(index * VECTOR_LEN) = cast(symbols);
        };

        let tops = if W == 4 {
            let [early_bottoms, early_tops] = split_32_bit_lanes(load(0), load(1));
            let [late_bottoms, late_tops] = split_32_bit_lanes(load(2), load(3));
            let [first_bytes, second_bytes] = split_16_bit_lanes::<W>(early_bottoms, late_bottoms);
            store(2, second_bytes);
            store(3, first_bytes);
            [early_tops, late_tops]
        } else {
            [load(0), load(1)]
        };
        let [low_bytes, high_bytes] = split_16_bit_lanes::<W>(tops[0], tops[1]);

        // Doubling the high byte drops the sign, and makes room for `e0`. The shift brings `e0`
        // down to the lowest bit of its byte, which is the only bit that is taken from it.
        let upper_exponent_bits = _mm512_add_epi8(high_bytes, high_bytes);
        let e0 = _mm512_srli_epi16::<7>(low_bytes);
        store(0, select_bits(0x01, e0, upper_exponent_bits));
        store(1, select_bits(0x7F, low_bytes, high_bytes));
    }
    *prefetcher = local_prefetcher;
    groups.len() * VECTOR_LEN
}

/// The low and the high 16 bits of the 32-bit lanes. In each quarter, those of `early` come first.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn split_32_bit_lanes(early: __m512i, late: __m512i) -> [__m512i; 2] {
    // Packing saturates, so each lane is first cut down to what it should keep.
    let low = |lanes| _mm512_and_si512(lanes, _mm512_set1_epi32(0xFFFF));
    let high = |lanes| _mm512_srli_epi32::<16>(lanes);
    [
        _mm512_packus_epi32(low(early), low(late)),
        _mm512_packus_epi32(high(early), high(late)),
    ]
}

/// The low and the high bytes of the 16-bit lanes, in the order of the elements.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn split_16_bit_lanes<const W: usize>(early: __m512i, late: __m512i) -> [__m512i; 2] {
    let low = |lanes| _mm512_and_si512(lanes, _mm512_set1_epi16(0xFF));
    let high = |lanes| _mm512_srli_epi16::<8>(lanes);
    let packed_low_bytes = _mm512_packus_epi16(low(early), low(late));
    let packed_high_bytes = _mm512_packus_epi16(high(early), high(late));

    let order = cast(element_order::<W>());
    [
        _mm512_permutexvar_epi32(order, packed_low_bytes),
        _mm512_permutexvar_epi32(order, packed_high_bytes),
    ]
}

/// Picks the store instruction, and leaves the work to [`join`]. What these vectors are too long
/// for goes to the AVX2 kernel, which needs shorter rows and less alignment.
///
/// # Safety
/// As for `Isa::join_floats`.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
#[allow(unsafe_code)]
pub(crate) unsafe fn join_floats<const W: usize>(
    level: &Level,
    escaped: &Block,
    other_fields: &[&[u8]],
    out: &mut [[u8; W]],
    stores: Stores,
    prefetcher: Prefetcher,
) -> usize {
    let rows_are_whole_vectors = level.count.is_multiple_of(ROW_COUNT * VECTOR_LEN);
    let is_aligned = out.as_ptr().addr().is_multiple_of(VECTOR_LEN);
    if !rows_are_whole_vectors || (stores.is_non_temporal() && !is_aligned) {
        // SAFETY: it asks for what this function's caller has promised.
        return unsafe { avx2::join_floats(level, escaped, other_fields, out, stores, prefetcher) };
    }

    if stores.is_non_temporal() {
        let store = |place: &mut [u8; VECTOR_LEN], vector: __m512i| {
            debug_assert!(place.as_ptr().addr().is_multiple_of(VECTOR_LEN));
            // SAFETY: `place` is 64 bytes that may be written. It is aligned to 64, since `out` is
            // and the rows are whole vectors. The caller promises a fence before anything else
            // touches `out`.
            unsafe { _mm512_stream_si512(place.as_mut_ptr().cast(), vector) }
        };
        join(level, escaped, other_fields, out, prefetcher, store)
    } else {
        let store = |place: &mut [u8; VECTOR_LEN], vector: __m512i| *place = cast(vector);
        join(level, escaped, other_fields, out, prefetcher, store)
    }
}

/// Decodes the exponents row by row, and joins each vector of them with its other fields. It calls
/// `store` once for every 64 bytes of `out`, in order.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn join<const W: usize>(
    level: &Level,
    escaped: &Block,
    other_fields: &[&[u8]],
    out: &mut [[u8; W]],
    mut prefetcher: Prefetcher,
    store: impl Fn(&mut [u8; VECTOR_LEN], __m512i),
) -> usize {
    let mut escape_count = 0;
    for row in level.rows() {
        let groups = float_groups(&row, other_fields, out);
        let emit = |group: FloatGroup<W, VECTOR_LEN>, exponents: __m512i| {
            // Steps are sized for 32 elements.
            prefetcher.step();
            prefetcher.step();

            let vectors = join_group(&group, exponents);
            let places = as_vectors_mut::<VECTOR_LEN>(group.out.as_flattened_mut());
            for part in 0..W {
                store(&mut places[part], vectors[part]);
            }
        };
        escape_count = decode_row(level, &row, escaped, escape_count, groups, emit);
    }
    escape_count
}

/// Joins the fields of 64 elements. The elements are in the first `W` vectors of the result.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn join_group<const W: usize>(
    group: &FloatGroup<W, VECTOR_LEN>,
    exponents: __m512i,
) -> [__m512i; 4] {
    // One shift brings `e0` to the top of its byte, and the other makes room for the sign. They
    // shift 16-bit lanes, but the bits that cross between two bytes are not among those kept.
    let signs_and_mantissas = cast(*group.signs_and_mantissas);
    let low_bytes = select_bits(0x7F, signs_and_mantissas, _mm512_slli_epi16::<7>(exponents));
    let high_bytes = select_bits(0x7F, _mm512_srli_epi16::<1>(exponents), signs_and_mantissas);
    let [early_tops, late_tops] = join_bytes::<W>(low_bytes, high_bytes);
    if W == 2 {
        let unused = _mm512_setzero_si512();
        return [early_tops, late_tops, unused, unused];
    }

    let first_bytes = cast(*group.first_bytes);
    let second_bytes = cast(*group.second_bytes);
    let [early_bottoms, late_bottoms] = join_bytes::<W>(first_bytes, second_bytes);
    [
        _mm512_unpacklo_epi16(early_bottoms, early_tops),
        _mm512_unpackhi_epi16(early_bottoms, early_tops),
        _mm512_unpacklo_epi16(late_bottoms, late_tops),
        _mm512_unpackhi_epi16(late_bottoms, late_tops),
    ]
}

/// Undoes [`split_16_bit_lanes`]: pairs low and high bytes into the `early` and the `late` lanes.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn join_bytes<const W: usize>(low_bytes: __m512i, high_bytes: __m512i) -> [__m512i; 2] {
    let order = cast(packed_order::<W>());
    let packed_low_bytes = _mm512_permutexvar_epi32(order, low_bytes);
    let packed_high_bytes = _mm512_permutexvar_epi32(order, high_bytes);
    [
        _mm512_unpacklo_epi8(packed_low_bytes, packed_high_bytes),
        _mm512_unpackhi_epi8(packed_low_bytes, packed_high_bytes),
    ]
}

/// In each byte, the bits of `inside` that are under `mask`, and the other bits of `outside`.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn select_bits(mask: i8, inside: __m512i, outside: __m512i) -> __m512i {
    /// The truth table of `if a { b } else { c }`, with the result at bit `4 * a + 2 * b + c`.
    const IF_THEN_ELSE: i32 = 0b1100_1010;
    _mm512_ternarylogic_epi32::<IF_THEN_ELSE>(_mm512_set1_epi8(mask), inside, outside)
}
