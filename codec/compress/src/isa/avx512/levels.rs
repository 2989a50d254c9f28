//! Encodes and decodes one [level](crate::level) of a symbol stream, 64 symbols at a time. These
//! are the twins of `scalar::encode_level` and `scalar::decode_level`.
//!
//! The main tool is the byte shuffle. `_mm512_shuffle_epi8(table, indexes)` gives `table[index]` in
//! each lane, for indexes from 0 to 15. Each quarter of the vector looks in its own quarter of
//! `table`, so a table of 16 bytes is put in all four.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::VECTOR_LEN;
use crate::isa::Prefetcher;
use crate::isa::vectors::{as_vectors, as_vectors_mut, by_code_bits};
use crate::level::{
    Block, HIGH_BIT_PLANE, Level, MAX_COLUMN_COUNT, ROW_COUNT, Row, Table, column_count,
    escape_code,
};

/// The most vectors in a row of the grid.
const MAX_VECTOR_COUNT: usize = MAX_COLUMN_COUNT / VECTOR_LEN;

/// For each vector of each row, a mask with a bit for each lane that is escaped.
type EscapeMasks = [[u64; MAX_VECTOR_COUNT]; ROW_COUNT];

/// Encodes a level in two passes. The first goes through the grid column by column, as packing
/// needs. The second goes row by row, which is the order of the escaped symbols.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn encode_level(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escaped: &mut Block,
    prefetcher: &mut Prefetcher,
) -> usize {
    let mut escape_masks = [[0; MAX_VECTOR_COUNT]; ROW_COUNT];
    by_code_bits!(
        table.code_bits,
        pack_codes(symbols, count, table, planes, &mut escape_masks)
    );

    // A copy of the prefetcher can stay in registers.
    let mut local_prefetcher = *prefetcher;
    let mut escape_count = 0;
    for (row, masks) in Row::all(count, table.code_bits).zip(&mut escape_masks) {
        let masks = &mut masks[..row.count.div_ceil(VECTOR_LEN)];
        if let Some(last_mask) = masks.last_mut() {
            *last_mask &= last_vector_lanes(&row);
        }

        let vectors = as_vectors::<VECTOR_LEN>(&symbols[row.start..]);
        for (&vector, &mut mask) in vectors.iter().zip(masks) {
            // Steps are sized for 32 symbols, so this is half the pace, and the CPU fetches the
            // rest by itself. At the full pace, an encoder waits on its own fetches and loses 6%.
            local_prefetcher.step();

            // This moves the escaped lanes to the front. The zeros behind them are stored too, and
            // the next vector's escapes overwrite them.
            let compacted = _mm512_maskz_compress_epi8(mask, cast(vector));
            *escaped.vector_mut::<VECTOR_LEN>(escape_count) = cast(compacted);
            escape_count += mask.count_ones() as usize;
        }
    }
    *prefetcher = local_prefetcher;
    escape_count
}

/// Looks up the code of every symbol, packs the codes into `planes`, and notes the escapes in
/// `escape_masks`. It takes 64 columns at a time, and their eight rows fill a vector of each plane.
///
/// Lanes past the last column hold other symbols or stale bytes. Their codes land past the end of
/// each plane, and the caller clears their bits in the masks.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn pack_codes<const BITS: usize>(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escape_masks: &mut EscapeMasks,
) {
    let slot_symbols: __m512i = cast([table.slot_symbols; 4]);
    let slot_codes: __m512i = cast([table.slot_codes; 4]);
    let escape = _mm512_set1_epi8(escape_code(BITS as u8) as i8);
    let column_count = column_count(count);
    // `min` changes nothing, but it spares the bounds checks on the masks.
    let vector_count = column_count.div_ceil(VECTOR_LEN).min(MAX_VECTOR_COUNT);

    for index in 0..vector_count {
        let first_column = index * VECTOR_LEN;
        let mut packed = [_mm512_setzero_si512(); BITS];

        for (row, masks) in escape_masks.iter_mut().enumerate() {
            let vector = cast(*symbols.vector::<VECTOR_LEN>(row * column_count + first_column));

            // Four bits of each symbol pick its slot. `owns_slot` has a bit for each lane whose
            // symbol is the one that its slot belongs to.
            let slots = bits_of(vector, table.slot_shift, 15);
            let slot_owners = _mm512_shuffle_epi8(slot_symbols, slots);
            let owns_slot = _mm512_cmpeq_epi8_mask(slot_owners, vector);

            // Those lanes get their slot's code, and the others keep the escape.
            let codes = _mm512_mask_shuffle_epi8(escape, owns_slot, slot_codes, slots);
            masks[index] = _mm512_cmpeq_epi8_mask(codes, escape);

            // Adds bits to the 64 columns, at a place that is counted through their planes. There
            // is no shift of single bytes, but a wider one does as well: no bit leaves its byte.
            let mut pack = |bits: __m512i, place: usize| {
                let shifted = _mm512_sllv_epi32(bits, _mm512_set1_epi32((place % 8) as i32));
                packed[place / 8] = _mm512_or_si512(packed[place / 8], shifted);
            };
            if BITS == 3 {
                pack(bits_of(codes, 0, 0b11), 2 * row);
                pack(bits_of(codes, 2, 0b1), 8 * HIGH_BIT_PLANE + row);
            } else {
                pack(codes, BITS * row);
            }
        }

        for (plane, &bytes) in packed.iter().enumerate() {
            let start = plane * MAX_COLUMN_COUNT + first_column;
            *planes.vector_mut::<VECTOR_LEN>(start) = cast(bytes);
        }
    }
}

/// Decodes a level row by row.
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(crate) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    let mut escape_count = 0;
    for row in level.rows() {
        // A row's last vector runs over into the next row, which is written after it.
        let places = as_vectors_mut::<VECTOR_LEN>(&mut out[row.start..]).iter_mut();
        let store = |place: &mut [u8; VECTOR_LEN], symbols: __m512i| *place = cast(symbols);
        escape_count = decode_row(level, &row, escaped, escape_count, places, store);
    }
    escape_count
}

/// Decodes one row, and calls `emit` with the next of `places` and each vector of symbols. In the
/// last vector, the lanes past the end of the row mean nothing.
///
/// `escape_count` is how many of `escaped` the earlier rows have taken. Returns the new count.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
pub(super) fn decode_row<P>(
    level: &Level,
    row: &Row,
    escaped: &Block,
    mut escape_count: usize,
    places: impl Iterator<Item = P>,
    mut emit: impl FnMut(P, __m512i),
) -> usize {
    let mut buffer = None;
    let packed = level.packed_row::<VECTOR_LEN>(row, &mut buffer);
    let escape = _mm512_set1_epi8(packed.escape as i8);
    let table: __m512i = cast([level.symbols; 4]);

    let mut escape_mask = 0;
    for (&bytes, place) in packed.vectors.iter().zip(places) {
        let codes = bits_of(cast(bytes), packed.shift, packed.escape);
        escape_mask = _mm512_cmpeq_epi8_mask(codes, escape);

        // Every lane is looked up in the table. Then the next escaped symbols are dealt out, in
        // order, over the lanes of the escapes:
        //
        //     codes        0 3 1 3 0
        //     from_table   a . b . a
        //     symbols      a x b y a     from the escaped symbols x y ...
        let next_escaped = cast(*escaped.vector::<VECTOR_LEN>(escape_count));
        let from_table = _mm512_shuffle_epi8(table, codes);
        let symbols = _mm512_mask_expand_epi8(from_table, escape_mask, next_escaped);
        emit(place, symbols);
        escape_count += escape_mask.count_ones() as usize;
    }

    // Lanes past the end of the row may have looked like escapes, and must not count.
    let false_escapes = escape_mask & !last_vector_lanes(row);
    escape_count - false_escapes.count_ones() as usize
}

/// `byte >> shift & mask` of each byte. The shift is of 32-bit lanes, so it brings in bits of the
/// neighbouring byte. The mask must be narrow enough to clear those.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn bits_of(bytes: __m512i, shift: u8, mask: u8) -> __m512i {
    let shifted = _mm512_srlv_epi32(bytes, _mm512_set1_epi32(shift.into()));
    _mm512_and_si512(shifted, _mm512_set1_epi8(mask as i8))
}

/// A mask of the lanes in a row's last vector that belong to the row.
fn last_vector_lanes(row: &Row) -> u64 {
    // This is how far the count is below the next multiple of the vector's length.
    let unused_lane_count = row.count.wrapping_neg() % VECTOR_LEN;
    u64::MAX >> unused_lane_count
}
