//! Splits bf16 and f32 elements into their fields and joins them again, 32 elements at a time.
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
//! two vectors. Both stay within each half of a vector. So the first 16 elements of a group are
//! kept in the low halves of `W` vectors, and the other 16 in their high halves. Packing then
//! leaves each field in the order of the elements, and nothing has to cross between the halves.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::levels::decode_row;
use super::{HALF_LEN, VECTOR_LEN};
use crate::isa::vectors::{FloatGroup, as_vectors, as_vectors_mut, float_groups};
use crate::isa::{Prefetcher, Stores};
use crate::level::{Block, Level, MAX_SYMBOL_COUNT};

/// Splits as many elements as fill whole vectors, and returns how many that is.
#[target_feature(enable = "avx2,popcnt")]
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
        local_prefetcher.step();

        // The first 16 elements are `halves[..W]`, and the other 16 are `halves[W..]`.
        let halves = as_vectors::<HALF_LEN>(group.as_flattened());
        let load = |part: usize| _mm256_set_m128i(cast(halves[W + part]), cast(halves[part]));
        let mut store = |field: usize, symbols: __m256i| {
            *fields[field].vector_mut::<VECTOR_LEN>(index * VECTOR_LEN) = cast(symbols);
        };

        let tops = if W == 4 {
            let [early_bottoms, early_tops] = split_32_bit_lanes(load(0), load(1));
            let [late_bottoms, late_tops] = split_32_bit_lanes(load(2), load(3));
            let [first_bytes, second_bytes] = split_16_bit_lanes(early_bottoms, late_bottoms);
            store(2, second_bytes);
            store(3, first_bytes);
            [early_tops, late_tops]
        } else {
            [load(0), load(1)]
        };
        let [low_bytes, high_bytes] = split_16_bit_lanes(tops[0], tops[1]);

        // Doubling the high byte drops the sign, and makes room for `e0`. That is the top bit of
        // the low byte, so comparing the byte with zero gives -1 where it is set.
        let upper_exponent_bits = _mm256_add_epi8(high_bytes, high_bytes);
        let minus_e0 = _mm256_cmpgt_epi8(_mm256_setzero_si256(), low_bytes);
        store(0, _mm256_sub_epi8(upper_exponent_bits, minus_e0));
        store(1, top_bit_and_rest(high_bytes, low_bytes));
    }
    *prefetcher = local_prefetcher;
    groups.len() * VECTOR_LEN
}

/// The low and the high 16 bits of the 32-bit lanes. In each half, those of `early` come first.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn split_32_bit_lanes(early: __m256i, late: __m256i) -> [__m256i; 2] {
    // Packing saturates, so each lane is first cut down to what it should keep.
    let low = |lanes| _mm256_and_si256(lanes, _mm256_set1_epi32(0xFFFF));
    let high = |lanes| _mm256_srli_epi32::<16>(lanes);
    [
        _mm256_packus_epi32(low(early), low(late)),
        _mm256_packus_epi32(high(early), high(late)),
    ]
}

/// The low and the high bytes of the 16-bit lanes. In each half, those of `early` come first.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn split_16_bit_lanes(early: __m256i, late: __m256i) -> [__m256i; 2] {
    let low = |lanes| _mm256_and_si256(lanes, _mm256_set1_epi16(0xFF));
    let high = |lanes| _mm256_srli_epi16::<8>(lanes);
    [
        _mm256_packus_epi16(low(early), low(late)),
        _mm256_packus_epi16(high(early), high(late)),
    ]
}

/// Picks the store instruction, and leaves the work to [`join`]. A non-temporal store needs an
/// aligned address, so output that is not aligned gets ordinary stores.
///
/// # Safety
/// As for `Isa::join_floats`.
#[target_feature(enable = "avx2,popcnt")]
#[allow(unsafe_code)]
pub(crate) unsafe fn join_floats<const W: usize>(
    level: &Level,
    escaped: &Block,
    other_fields: &[&[u8]],
    out: &mut [[u8; W]],
    stores: Stores,
    prefetcher: Prefetcher,
) -> usize {
    let is_aligned = out.as_ptr().addr().is_multiple_of(HALF_LEN);
    if stores.is_non_temporal() && is_aligned {
        let store = |place: &mut [u8; HALF_LEN], half: __m128i| {
            debug_assert!(place.as_ptr().addr().is_multiple_of(HALF_LEN));
            // SAFETY: `place` is 16 bytes that may be written. It is aligned to 16, since `out` is
            // and the caller promises rows of whole vectors. The caller also promises a fence
            // before anything else touches `out`.
            unsafe { _mm_stream_si128(place.as_mut_ptr().cast(), half) }
        };
        join(level, escaped, other_fields, out, prefetcher, store)
    } else {
        let store = |place: &mut [u8; HALF_LEN], half: __m128i| *place = cast(half);
        join(level, escaped, other_fields, out, prefetcher, store)
    }
}

/// Decodes the exponents row by row, and joins each vector of them with its other fields. It calls
/// `store` once for every 16 bytes of `out`, in order.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn join<const W: usize>(
    level: &Level,
    escaped: &Block,
    other_fields: &[&[u8]],
    out: &mut [[u8; W]],
    mut prefetcher: Prefetcher,
    store: impl Fn(&mut [u8; HALF_LEN], __m128i),
) -> usize {
    let mut escape_count = 0;
    for row in level.rows() {
        let groups = float_groups(&row, other_fields, out);
        let emit = |group: FloatGroup<W, VECTOR_LEN>, exponents: __m256i| {
            prefetcher.step();
            let vectors = join_group(&group, exponents);

            // The low halves have the first 16 elements, and the high halves the other 16.
            let places = as_vectors_mut::<HALF_LEN>(group.out.as_flattened_mut());
            for part in 0..W {
                store(&mut places[part], _mm256_castsi256_si128(vectors[part]));
            }
            for part in 0..W {
                let high_half = _mm256_extracti128_si256::<1>(vectors[part]);
                store(&mut places[W + part], high_half);
            }
        };
        escape_count = decode_row(level, &row, escaped, escape_count, groups, emit);
    }
    escape_count
}

/// Joins the fields of 32 elements. The elements are in the first `W` vectors of the result.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn join_group<const W: usize>(
    group: &FloatGroup<W, VECTOR_LEN>,
    exponents: __m256i,
) -> [__m256i; 4] {
    // One shift brings `e0` to the top of its byte, and the other makes room for the sign. They
    // shift 16-bit lanes, but the bits that cross between two bytes are not among those kept.
    let signs_and_mantissas = cast(*group.signs_and_mantissas);
    let low_bytes = top_bit_and_rest(_mm256_slli_epi16::<7>(exponents), signs_and_mantissas);
    let high_bytes = top_bit_and_rest(signs_and_mantissas, _mm256_srli_epi16::<1>(exponents));
    let [early_tops, late_tops] = join_bytes(low_bytes, high_bytes);
    if W == 2 {
        let unused = _mm256_setzero_si256();
        return [early_tops, late_tops, unused, unused];
    }

    let first_bytes = cast(*group.first_bytes);
    let second_bytes = cast(*group.second_bytes);
    let [early_bottoms, late_bottoms] = join_bytes(first_bytes, second_bytes);
    [
        _mm256_unpacklo_epi16(early_bottoms, early_tops),
        _mm256_unpackhi_epi16(early_bottoms, early_tops),
        _mm256_unpacklo_epi16(late_bottoms, late_tops),
        _mm256_unpackhi_epi16(late_bottoms, late_tops),
    ]
}

/// Undoes [`split_16_bit_lanes`]: pairs low and high bytes into the `early` and the `late` lanes.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn join_bytes(low_bytes: __m256i, high_bytes: __m256i) -> [__m256i; 2] {
    [
        _mm256_unpacklo_epi8(low_bytes, high_bytes),
        _mm256_unpackhi_epi8(low_bytes, high_bytes),
    ]
}

/// In each byte, the top bit of `top` and the low seven bits of `rest`.
#[inline]
#[target_feature(enable = "avx2")]
fn top_bit_and_rest(top: __m256i, rest: __m256i) -> __m256i {
    let low_seven_bits = _mm256_set1_epi8(0x7F);
    let top_bit = _mm256_andnot_si256(low_seven_bits, top);
    _mm256_or_si256(top_bit, _mm256_and_si256(low_seven_bits, rest))
}
