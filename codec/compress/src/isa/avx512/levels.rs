//! One level of a symbol stream, 64 symbols at a time.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Ahead;
use crate::isa::scalar;
use crate::symbols::{Block, Level, Row, Table};

/// The vectors in a row.
const MAX_VECTORS: usize = Row::MAX_LEN / 64;

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn encode_level(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escaped: &mut Block,
    ahead: &mut Ahead,
) -> usize {
    let mut masks = [[0; MAX_VECTORS]; 8];
    match table.width {
        1 => classify::<1>(symbols, count, table, planes, &mut masks),
        2 => classify::<2>(symbols, count, table, planes, &mut masks),
        3 => classify::<3>(symbols, count, table, planes, &mut masks),
        _ => classify::<4>(symbols, count, table, planes, &mut masks),
    }
    let (mut escapes, mut fetched) = (0, *ahead);
    for (row, masks) in Row::all(count, table.width).zip(&mut masks) {
        let masks = &mut masks[..row.len.div_ceil(64)];
        masks
            .last_mut()
            .into_iter()
            .for_each(|last| *last &= last_lanes(row.len));
        for (&symbols, &mut mask) in symbols[row.start..].as_chunks::<64>().0.iter().zip(masks) {
            fetched.step();
            *escaped.vector_mut::<64>(escapes) =
                cast(_mm512_maskz_compress_epi8(mask, cast(symbols)));
            escapes += mask.count_ones() as usize;
        }
    }
    *ahead = fetched;
    escapes
}

/// Writes the planes, and a bit in `masks` for each escape.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn classify<const WIDTH: usize>(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    masks: &mut [[u64; MAX_VECTORS]; 8],
) {
    let (slot_symbols, slot_codes) = (cast([table.slot_symbols; 4]), cast([table.slot_codes; 4]));
    let (highest, columns) = (_mm512_set1_epi8((1 << WIDTH) - 1), count.div_ceil(8));
    for vector in 0..columns.div_ceil(64).min(MAX_VECTORS) {
        let mut packed = [_mm512_setzero_si512(); 4];
        for (row, masks) in masks.iter_mut().enumerate() {
            let symbols = cast(*symbols.vector::<64>(row * columns + 64 * vector));
            let slots = bits_of(symbols, table.shift, 15);
            let known = _mm512_cmpeq_epi8_mask(_mm512_shuffle_epi8(slot_symbols, slots), symbols);
            let codes = _mm512_mask_shuffle_epi8(highest, known, slot_codes, slots);
            masks[vector] = _mm512_cmpeq_epi8_mask(codes, highest);
            let mut put = |plane: usize, bits, shift: usize| {
                let moved = _mm512_sllv_epi32(bits, _mm512_set1_epi32(shift as i32));
                packed[plane] = _mm512_or_si512(packed[plane], moved);
            };
            if WIDTH == 3 {
                put(row / 4, bits_of(codes, 0, 3), 2 * row % 8);
                put(2, bits_of(codes, 2, 1), row);
            } else {
                put(WIDTH * row / 8, codes, WIDTH * row % 8);
            }
        }
        for (plane, &packed) in packed[..WIDTH].iter().enumerate() {
            *planes.vector_mut::<64>(plane * Row::MAX_LEN + 64 * vector) = cast(packed);
        }
    }
}

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    // A row's last vector runs over into the next row, which is written after it.
    Row::all(level.count, level.width).fold(0, |taken, row| {
        let places = out[row.start..].as_chunks_mut::<64>().0.iter_mut();
        decode_row(level, &row, escaped, taken, places, |out, symbols| {
            *out = cast(symbols)
        })
    })
}

/// Gives `emit` each vector of a row, with the next of `places`. Only the last can have bytes that
/// are not symbols. Returns `taken`, plus how many more of `escaped` it took.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(super) fn decode_row<P>(
    level: &Level,
    row: &Row,
    escaped: &Block,
    mut taken: usize,
    places: impl Iterator<Item = P>,
    mut emit: impl FnMut(P, __m512i),
) -> usize {
    let mut unpacked = None;
    let (vectors, shift, mask) = scalar::packed_codes::<64>(level, row, &mut unpacked);
    let (table, mut lanes) = (cast([level.table; 4]), 0);
    for (&bytes, place) in vectors.iter().zip(places) {
        let codes = bits_of(cast(bytes), shift, mask);
        lanes = _mm512_cmpeq_epi8_mask(codes, _mm512_set1_epi8(mask as i8));
        let next = cast(*escaped.vector::<64>(taken));
        emit(
            place,
            _mm512_mask_expand_epi8(_mm512_shuffle_epi8(table, codes), lanes, next),
        );
        taken += lanes.count_ones() as usize;
    }
    taken - (lanes & !last_lanes(row.len)).count_ones() as usize
}

/// `byte >> shift & mask` of each byte.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn bits_of(bytes: __m512i, shift: u8, mask: u8) -> __m512i {
    _mm512_and_si512(
        _mm512_srlv_epi32(bytes, _mm512_set1_epi32(shift.into())),
        _mm512_set1_epi8(mask as i8),
    )
}

/// A bit for each byte of a row's last vector that belongs to the row.
fn last_lanes(row_len: usize) -> u64 {
    u64::MAX >> (row_len.wrapping_neg() % 64)
}
