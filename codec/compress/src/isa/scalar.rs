//! The portable kernels. They have no branch that depends on the data.

use std::hint::select_unpredictable;

use super::Ahead;
use crate::symbols::{Block, Level, Row, Table};

#[inline(always)]
pub(super) fn run<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(super) fn encode_level(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escaped: &mut Block,
    _: &mut Ahead,
) -> usize {
    let mut code_of = [table.highest(); 256];
    for (&symbol, &code) in table.slot_symbols.iter().zip(&table.slot_codes) {
        code_of[usize::from(symbol)] = code;
    }
    let (planes, mut codes, mut escapes) = (
        planes.as_chunks_mut::<{ Row::MAX_LEN }>().0,
        [0; Row::MAX_LEN],
        0,
    );
    planes[..table.width.into()]
        .iter_mut()
        .for_each(|plane| plane[..count.div_ceil(8)].fill(0));
    for row in Row::all(count, table.width) {
        let codes = &mut codes[..row.len];
        for (&symbol, code) in symbols[row.start..].iter().zip(&mut *codes) {
            *code = code_of[usize::from(symbol)];
            escaped[escapes] = symbol;
            escapes += usize::from(*code == table.highest());
        }
        planes[row.plane]
            .iter_mut()
            .zip(&*codes)
            .for_each(|(byte, code)| *byte |= (code & row.mask) << row.shift);
        if table.width == 3 {
            planes[2]
                .iter_mut()
                .zip(&*codes)
                .for_each(|(byte, code)| *byte |= code >> 2 << row.index);
        }
    }
    escapes
}

pub(super) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    let mut count = 0;
    for row in Row::all(level.count, level.width) {
        let codes = &mut out[row.start..][..row.len];
        unpack(level, &row, codes);
        for code in codes {
            let is_escape = *code == level.highest();
            *code = select_unpredictable(
                is_escape,
                escaped[count],
                level.table[usize::from(*code & 15)],
            );
            count += usize::from(is_escape);
        }
    }
    count
}

/// Writes the codes of a row.
#[inline(always)]
pub(super) fn unpack(level: &Level, row: &Row, codes: &mut [u8]) {
    let Row {
        index,
        plane,
        shift,
        mask,
        ..
    } = *row;
    codes
        .iter_mut()
        .zip(level.plane(plane))
        .for_each(|(code, byte)| *code = byte >> shift & mask);
    if level.width == 3 {
        codes
            .iter_mut()
            .zip(level.plane(2))
            .for_each(|(code, byte)| *code |= (byte >> index & 1) << 2);
    }
}

pub(super) fn split_floats<const W: usize>(_: &[[u8; W]], _: &mut [Block], _: &mut Ahead) -> usize {
    0
}

pub(super) fn join_floats<const W: usize>(
    _: &Level,
    _: &Block,
    _: &[&[u8]],
    _: &mut [[u8; W]],
    _: bool,
    _: Ahead,
) -> usize {
    unreachable!("joins_floats is false for the scalar set")
}

pub(super) fn nonzero_masks(flags: &[[u8; 64]], masks: &mut [u64]) {
    const LOW_BITS: u64 = 0x7F7F_7F7F_7F7F_7F7F;
    for (flags, mask) in flags.iter().zip(masks) {
        *mask = u64::from_le_bytes(std::array::from_fn(|index| {
            let word = u64::from_le_bytes(flags.as_chunks().0[index]);
            let top_bits = (((word & LOW_BITS) + LOW_BITS) | word) & !LOW_BITS;
            // The product gathers the top bit of each byte in the top byte.
            (top_bits.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8
        }));
    }
}

/// For a vector kernel: a row's bytes in vectors of `N`, and the shift and mask that give its codes.
#[inline(always)]
#[cfg(target_arch = "x86_64")]
pub(super) fn packed_codes<'a, const N: usize>(
    level: &'a Level,
    row: &Row,
    unpacked: &'a mut Option<[u8; Row::MAX_LEN]>,
) -> (&'a [[u8; N]], u8, u8) {
    let count = row.len.div_ceil(N);
    match level.plane(row.plane).as_chunks().0.get(..count) {
        Some(vectors) if level.width != 3 => (vectors, row.shift, row.mask),
        // The codes are in two planes, or the payload ends inside their last vector.
        _ => {
            let codes = unpacked.insert([0; _]);
            unpack(level, row, &mut codes[..row.len]);
            (&codes.as_chunks().0[..count], 0, level.highest())
        }
    }
}
