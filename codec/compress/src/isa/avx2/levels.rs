//! Encodes and decodes one [level](crate::level) of a symbol stream, 32 symbols at a time. These
//! are the twins of `scalar::encode_level` and `scalar::decode_level`.
//!
//! The main tool is the byte shuffle. `_mm256_shuffle_epi8(table, indexes)` gives `table[index]` in
//! each lane, for indexes from 0 to 15. Each half of the vector looks in its own half of `table`,
//! so a table of 16 bytes is put in both.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{HALF_LEN, VECTOR_LEN};
use crate::isa::Prefetcher;
use crate::isa::vectors::{as_vectors, as_vectors_mut, by_code_bits};
use crate::level::{
    Block, HIGH_BIT_PLANE, Level, MAX_COLUMN_COUNT, ROW_COUNT, Row, Table, column_count,
    escape_code,
};

/// The most vectors in a row of the grid.
const MAX_VECTOR_COUNT: usize = MAX_COLUMN_COUNT / VECTOR_LEN;

/// For each vector of each row, a mask with a bit for each lane that is escaped.
type EscapeMasks = [[u32; MAX_VECTOR_COUNT]; ROW_COUNT];

/// Encodes a level in two passes. The first goes through the grid column by column, as packing
/// needs. The second goes row by row, which is the order of the escaped symbols.
#[target_feature(enable = "avx2,popcnt")]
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

        // In many virtual machines, a load waits until the addresses of all earlier stores are
        // known. Here those addresses depend on the masks. So the masks come from a pass of their
        // own, and each is loaded a turn early, before the stores of the vector ahead of it.
        let mut next_mask = masks.first().copied().unwrap_or(0);
        let vectors = as_vectors::<VECTOR_LEN>(&symbols[row.start..]);
        for (index, &vector) in vectors.iter().take(masks.len()).enumerate() {
            local_prefetcher.step();
            let mask = next_mask;
            next_mask = masks[(index + 1).min(masks.len() - 1)];

            compact(cast(vector), mask, escaped.vector_mut(escape_count));
            escape_count += mask.count_ones() as usize;
        }
    }
    *prefetcher = local_prefetcher;
    escape_count
}

/// Looks up the code of every symbol, packs the codes into `planes`, and notes the escapes in
/// `escape_masks`. It takes 32 columns at a time, and their eight rows fill a vector of each plane.
///
/// Lanes past the last column hold other symbols or stale bytes. Their codes land past the end of
/// each plane, and the caller clears their bits in the masks.
#[target_feature(enable = "avx2,popcnt")]
fn pack_codes<const BITS: usize>(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escape_masks: &mut EscapeMasks,
) {
    let slot_symbols: __m256i = cast([table.slot_symbols; 2]);
    let slot_codes: __m256i = cast([table.slot_codes; 2]);
    let escape = _mm256_set1_epi8(escape_code(BITS as u8) as i8);
    let column_count = column_count(count);
    // `min` changes nothing, but it spares the bounds checks on the masks.
    let vector_count = column_count.div_ceil(VECTOR_LEN).min(MAX_VECTOR_COUNT);

    for index in 0..vector_count {
        let first_column = index * VECTOR_LEN;
        let mut packed = [_mm256_setzero_si256(); BITS];

        for (row, masks) in escape_masks.iter_mut().enumerate() {
            let vector = cast(*symbols.vector::<VECTOR_LEN>(row * column_count + first_column));

            // Four bits of each symbol pick its slot. The lanes whose symbol is the one that their
            // slot belongs to become 0xFF in `owns_slot`, and the others 0.
            let slots = bits_of(vector, table.slot_shift, 15);
            let owns_slot = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(slot_symbols, slots), vector);

            // Every lane gets its slot's code, and those others get the escape on top of it. The
            // escape has all the bits of a code set, so the `or` leaves just the escape.
            let forced_escapes = _mm256_andnot_si256(owns_slot, escape);
            let codes = _mm256_or_si256(forced_escapes, _mm256_shuffle_epi8(slot_codes, slots));
            masks[index] = _mm256_movemask_epi8(_mm256_cmpeq_epi8(codes, escape)) as u32;

            // Adds bits to the 32 columns, at a place that is counted through their planes. There
            // is no shift of single bytes, but a wider one does as well: no bit leaves its byte.
            let mut pack = |bits: __m256i, place: usize| {
                let shifted = _mm256_sllv_epi32(bits, _mm256_set1_epi32((place % 8) as i32));
                packed[place / 8] = _mm256_or_si256(packed[place / 8], shifted);
            };
            if BITS == 3 {
                let low_bits = _mm256_and_si256(codes, _mm256_set1_epi8(0b011));
                let high_bit = _mm256_and_si256(codes, _mm256_set1_epi8(0b100));
                pack(low_bits, 2 * row);
                pack(_mm256_srli_epi32::<2>(high_bit), 8 * HIGH_BIT_PLANE + row);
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

/// Writes the lanes of `vector` that `mask` chooses to the start of `out`, side by side. The rest
/// of `out` may be overwritten.
///
/// AVX2 has no instruction for this, and a table of shuffles for all 32-bit masks would be huge.
/// So each eight lanes are compacted by themselves, and then stored so that they overlap:
///
/// ```text
/// vector      a b c d e f g h | i j k l m n o p | ...
/// mask        0 1 0 0 1 1 0 0 | 1 0 0 0 0 0 1 0 | ...
/// compacted   b e f . . . . . | i o . . . . . . | ...
/// out         b e f i o ...
/// ```
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn compact(vector: __m256i, mask: u32, out: &mut [u8; VECTOR_LEN]) {
    let shuffle_for = |eight: usize| {
        let chosen = usize::from(mask.to_le_bytes()[eight]);
        COMPACTING_SHUFFLES[eight % 2][chosen] as i64
    };
    // The arguments go from the highest lanes to the lowest.
    let shuffles = _mm256_set_epi64x(
        shuffle_for(3),
        shuffle_for(2),
        shuffle_for(1),
        shuffle_for(0),
    );

    // An `f64` is only eight bytes here. As floats, they are stored straight from the vector, and
    // do not pass through the integer registers.
    let compacted: [f64; 4] = cast(_mm256_shuffle_epi8(vector, shuffles));
    for (eight, bytes) in compacted.into_iter().enumerate() {
        let earlier_lanes = (1 << (8 * eight)) - 1;
        let start = (mask & earlier_lanes).count_ones() as usize;
        out[start..][..8].copy_from_slice(&bytes.to_le_bytes());
    }
}

/// For each mask of eight lanes, the indexes of its set bits, one to a byte from the lowest byte
/// up. As a shuffle, that moves the chosen lanes to the front: `0b0011_0010` gives 1, 4, 5.
///
/// The first table is for the first eight lanes of a half. The second is for its other eight, and
/// so has 8 added to every index.
static COMPACTING_SHUFFLES: [[u64; 256]; 2] = {
    let mut shuffles = [[0; 256]; 2];
    let mut mask = 0;
    while mask < 256 {
        let mut indexes = [0; 8];
        let mut chosen_count = 0;
        let mut lane = 0;
        while lane < 8 {
            if (mask >> lane) & 1 == 1 {
                indexes[chosen_count] = lane;
                chosen_count += 1;
            }
            lane += 1;
        }
        shuffles[0][mask] = u64::from_le_bytes(indexes);
        shuffles[1][mask] = u64::from_le_bytes(indexes) + u64::from_le_bytes([8; 8]);
        mask += 1;
    }
    shuffles
};

/// Decodes a level row by row.
#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    let mut escape_count = 0;
    for row in level.rows() {
        // A row's last vector runs over into the next row, which is written after it.
        let places = as_vectors_mut::<VECTOR_LEN>(&mut out[row.start..]).iter_mut();
        let store = |place: &mut [u8; VECTOR_LEN], symbols: __m256i| *place = cast(symbols);
        escape_count = decode_row(level, &row, escaped, escape_count, places, store);
    }
    escape_count
}

/// Decodes one row, and calls `emit` with the next of `places` and each vector of symbols. In the
/// last vector, the lanes past the end of the row mean nothing.
///
/// `escape_count` is how many of `escaped` the earlier rows have taken. Returns the new count.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub(super) fn decode_row<P>(
    level: &Level,
    row: &Row,
    escaped: &Block,
    mut escape_count: usize,
    places: impl Iterator<Item = P>,
    mut emit: impl FnMut(P, __m256i),
) -> usize {
    let mut buffer = None;
    let packed = level.packed_row::<VECTOR_LEN>(row, &mut buffer);
    let escape = _mm256_set1_epi8(packed.escape as i8);
    let table: __m256i = cast([level.symbols; 2]);

    let mut escape_mask = 0;
    for (&bytes, place) in packed.vectors.iter().zip(places) {
        let codes = bits_of(cast(bytes), packed.shift, packed.escape);
        let is_escape = _mm256_cmpeq_epi8(codes, escape);
        escape_mask = _mm256_movemask_epi8(is_escape) as u32;

        let from_escaped = expand(escaped.vector(escape_count), is_escape, escape_mask);
        escape_count += escape_mask.count_ones() as usize;

        let from_table = _mm256_shuffle_epi8(table, codes);
        let symbols = _mm256_blendv_epi8(from_table, from_escaped, is_escape);
        emit(place, symbols);
    }

    // Lanes past the end of the row may have looked like escapes, and must not count.
    let false_escapes = escape_mask & !last_vector_lanes(row);
    escape_count - false_escapes.count_ones() as usize
}

/// Undoes [`compact`]: deals the first of `bytes` out to the chosen lanes, in order. The other
/// lanes mean nothing. The choice is given both as lanes of 0xFF and as a mask.
///
/// Each chosen lane needs to know how many come before it, which a running sum tells:
///
/// ```text
/// is_chosen    0 -1  0  0 -1 -1  0     0xFF is -1
/// sums         0 -1 -1 -1 -2 -3 -3
/// indexes      .  0  .  .  1  2  .     the bits of -1, -2, -3 flipped
/// result       .  a  .  .  b  c  .     from the bytes a b c ...
/// ```
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn expand(bytes: &[u8; VECTOR_LEN], is_chosen: __m256i, mask: u32) -> __m256i {
    // A shuffle stays within each half, so the high half is loaded from where the low one ends.
    let half_from = |start: usize| cast(as_vectors::<HALF_LEN>(&bytes[start..])[0]);
    let low_half_count = (mask & 0xFFFF).count_ones() as usize;
    let sources = _mm256_set_m128i(half_from(low_half_count), half_from(0));

    // Each step adds the sums from so many lanes before, which doubles the lanes that a sum covers.
    // These shifts stay within each half too, so the high half counts from 0 again, as it must.
    let mut sums = is_chosen;
    sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<1>(sums));
    sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<2>(sums));
    sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<4>(sums));
    sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<8>(sums));

    let indexes = _mm256_xor_si256(sums, is_chosen);
    _mm256_shuffle_epi8(sources, indexes)
}

/// `byte >> shift & mask` of each byte. The shift is of 32-bit lanes, so it brings in bits of the
/// neighbouring byte. The mask must be narrow enough to clear those.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn bits_of(bytes: __m256i, shift: u8, mask: u8) -> __m256i {
    let shifted = _mm256_srlv_epi32(bytes, _mm256_set1_epi32(shift.into()));
    _mm256_and_si256(shifted, _mm256_set1_epi8(mask as i8))
}

/// A mask of the lanes in a row's last vector that belong to the row.
fn last_vector_lanes(row: &Row) -> u32 {
    // This is how far the count is below the next multiple of the vector's length.
    let unused_lane_count = row.count.wrapping_neg() % VECTOR_LEN;
    u32::MAX >> unused_lane_count
}
