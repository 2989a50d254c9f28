//! One level of a symbol stream, 32 symbols at a time.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Ahead;
use crate::isa::scalar;
use crate::symbols::{Block, Level, Row, Table};

/// The vectors in a row.
const MAX_VECTORS: usize = Row::MAX_LEN / 32;

/// For the low and the high eight bytes of 16, and each mask of them, the shuffle that moves the
/// chosen ones to the front of those eight.
static COMPACT: [[u64; 256]; 2] = {
    let mut shuffles = [[0; 256]; 2];
    let mut mask = 0;
    while mask < 256 {
        let (mut rest, mut shift) = (mask as u8, 0);
        while rest != 0 {
            shuffles[0][mask] |= (rest.trailing_zeros() as u64) << shift;
            (rest, shift) = (rest & (rest - 1), shift + 8);
        }
        shuffles[1][mask] = shuffles[0][mask] + 0x0808_0808_0808_0808;
        mask += 1;
    }
    shuffles
};

#[target_feature(enable = "avx2,popcnt")]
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
        let masks = &mut masks[..row.len.div_ceil(32)];
        masks
            .last_mut()
            .into_iter()
            .for_each(|last| *last &= last_lanes(row.len));
        // A pass of its own, since in many virtual machines no load passes a store whose address is
        // still unknown. In one pass, each vector would wait for all the work on the last.
        let mut next = masks.first().copied().unwrap_or(0);
        for (vector, &symbols) in symbols[row.start..]
            .as_chunks::<32>()
            .0
            .iter()
            .take(masks.len())
            .enumerate()
        {
            fetched.step();
            let mask = std::mem::replace(&mut next, masks[(vector + 1).min(masks.len() - 1)]);
            let shuffle = |at: usize| COMPACT[at % 2][usize::from(mask.to_le_bytes()[at])] as i64;
            let shuffles = _mm256_set_epi64x(shuffle(3), shuffle(2), shuffle(1), shuffle(0));
            let (moved, room): ([f64; 4], _) = (
                cast(_mm256_shuffle_epi8(cast(symbols), shuffles)),
                escaped.vector_mut::<32>(escapes),
            );
            for (at, eight) in moved.into_iter().enumerate() {
                let before = (mask & ((1 << (8 * at)) - 1)).count_ones() as usize;
                room[before..][..8].copy_from_slice(&eight.to_le_bytes());
            }
            escapes += mask.count_ones() as usize;
        }
    }
    *ahead = fetched;
    escapes
}

/// Writes the planes, and a bit in `masks` for each escape.
#[target_feature(enable = "avx2,popcnt")]
fn classify<const WIDTH: usize>(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    masks: &mut [[u32; MAX_VECTORS]; 8],
) {
    let (slot_symbols, slot_codes) = (cast([table.slot_symbols; 2]), cast([table.slot_codes; 2]));
    let (highest, slot_shift) = (
        _mm256_set1_epi8((1 << WIDTH) - 1),
        _mm256_set1_epi32(table.shift.into()),
    );
    let columns = count.div_ceil(8);
    for vector in 0..columns.div_ceil(32).min(MAX_VECTORS) {
        let mut packed = [_mm256_setzero_si256(); 4];
        for (row, masks) in masks.iter_mut().enumerate() {
            let symbols = cast(*symbols.vector::<32>(row * columns + 32 * vector));
            let slots =
                _mm256_and_si256(_mm256_srlv_epi32(symbols, slot_shift), _mm256_set1_epi8(15));
            let is_known = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(slot_symbols, slots), symbols);
            let codes = _mm256_or_si256(
                _mm256_andnot_si256(is_known, highest),
                _mm256_shuffle_epi8(slot_codes, slots),
            );
            masks[vector] = _mm256_movemask_epi8(_mm256_cmpeq_epi8(codes, highest)) as u32;

            let mut put = |plane: usize, bits, shift: usize| {
                packed[plane] = _mm256_or_si256(
                    packed[plane],
                    _mm256_sllv_epi32(bits, _mm256_set1_epi32(shift as i32)),
                );
            };
            if WIDTH == 3 {
                put(
                    row / 4,
                    _mm256_and_si256(codes, _mm256_set1_epi8(3)),
                    2 * row % 8,
                );
                put(
                    2,
                    _mm256_srli_epi32::<2>(_mm256_and_si256(codes, _mm256_set1_epi8(4))),
                    row,
                );
            } else {
                put(WIDTH * row / 8, codes, WIDTH * row % 8);
            }
        }
        (0..WIDTH).for_each(|plane| {
            *planes.vector_mut::<32>(plane * Row::MAX_LEN + 32 * vector) = cast(packed[plane])
        });
    }
}

#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    let mut decoder = LevelDecoder::new(level, escaped);
    for row in Row::all(level.count, level.width) {
        // A row's last vector runs over into the next row, which is written after it.
        let out = out[row.start..].as_chunks_mut::<32>().0;
        decoder.row(&row, out.iter_mut(), |out, symbols| *out = cast(symbols));
    }
    decoder.escapes
}

pub(super) struct LevelDecoder<'a> {
    level: &'a Level<'a>,
    escaped: &'a Block,
    /// How many of `escaped` have been taken.
    pub(super) escapes: usize,
}

impl<'a> LevelDecoder<'a> {
    pub(super) fn new(level: &'a Level<'a>, escaped: &'a Block) -> Self {
        Self {
            level,
            escaped,
            escapes: 0,
        }
    }

    /// Gives `emit` each vector of the next row, with the next of `places`. Only the last can have
    /// bytes that are not symbols.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    pub(super) fn row<P>(
        &mut self,
        row: &Row,
        places: impl Iterator<Item = P>,
        mut emit: impl FnMut(P, __m256i),
    ) {
        let (level, mut unpacked) = (self.level, None);
        let (vectors, shift, mask) = scalar::packed_codes::<32>(level, row, &mut unpacked);
        let (shift, mask) = (
            _mm256_set1_epi32(shift.into()),
            _mm256_set1_epi8(mask as i8),
        );
        let (table, mut escapes, mut lanes) = (cast([level.table; 2]), self.escapes, 0);
        for (&bytes, place) in vectors.iter().zip(places) {
            let codes = _mm256_and_si256(_mm256_srlv_epi32(cast(bytes), shift), mask);
            let is_escape = _mm256_cmpeq_epi8(codes, mask);
            lanes = _mm256_movemask_epi8(is_escape) as u32;
            let half = |at: u32| {
                cast(
                    self.escaped.vector::<32>(escapes)[at as usize..]
                        .as_chunks::<16>()
                        .0[0],
                )
            };
            let halves = _mm256_set_m128i(half((lanes & 0xFFFF).count_ones()), half(0));
            escapes += lanes.count_ones() as usize;

            // An escape is -1, so within each half the running sum is -1, -2, and its complement 0, 1.
            let mut sums = _mm256_add_epi8(is_escape, _mm256_bslli_epi128::<1>(is_escape));
            sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<2>(sums));
            sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<4>(sums));
            sums = _mm256_add_epi8(sums, _mm256_bslli_epi128::<8>(sums));
            let expanded = _mm256_shuffle_epi8(halves, _mm256_xor_si256(sums, is_escape));
            emit(
                place,
                _mm256_blendv_epi8(_mm256_shuffle_epi8(table, codes), expanded, is_escape),
            );
        }
        self.escapes = escapes - (lanes & !last_lanes(row.len)).count_ones() as usize;
    }
}

/// A bit for each byte of a row's last vector that belongs to the row.
fn last_lanes(row_len: usize) -> u32 {
    u32::MAX >> (row_len.wrapping_neg() % 32)
}
