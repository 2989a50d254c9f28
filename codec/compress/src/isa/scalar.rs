//! The portable kernels, which define what the vector kernels must give. [`Isa`](super::Isa) says
//! what each one does.
//!
//! Whether a symbol is escaped cannot be predicted, so these loops have no branch on the data.

use std::hint::select_unpredictable;

use super::{Prefetcher, Stores};
use crate::level::{Block, HIGH_BIT_PLANE, Level, MAX_COLUMN_COUNT, Row, Table, column_count};

#[inline(always)]
pub(super) fn vectorize<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(super) fn encode_level(
    symbols: &Block,
    count: usize,
    table: &Table,
    planes: &mut Block,
    escaped: &mut Block,
    _prefetcher: &mut Prefetcher,
) -> usize {
    // Without vectors, the fastest table has an entry for every symbol.
    let mut code_of = [table.escape(); 256];
    for (&symbol, &code) in table.slot_symbols.iter().zip(&table.slot_codes) {
        code_of[usize::from(symbol)] = code;
    }

    // Each row adds its bits to the planes, so they must start as zeros.
    let (planes, _) = planes.as_chunks_mut::<MAX_COLUMN_COUNT>();
    for plane in &mut planes[..usize::from(table.code_bits)] {
        plane[..column_count(count)].fill(0);
    }

    let mut code_buffer = [0; MAX_COLUMN_COUNT];
    let mut escape_count = 0;
    for row in Row::all(count, table.code_bits) {
        let codes = &mut code_buffer[..row.count];
        for (&symbol, code) in symbols[row.start..].iter().zip(codes.iter_mut()) {
            *code = code_of[usize::from(symbol)];
            // Every symbol is written here. Unless it is escaped, the next one overwrites it.
            escaped[escape_count] = symbol;
            escape_count += usize::from(*code == table.escape());
        }

        for (byte, code) in planes[row.plane].iter_mut().zip(codes.iter()) {
            *byte |= (code & row.mask) << row.shift;
        }
        if table.code_bits == 3 {
            for (byte, code) in planes[HIGH_BIT_PLANE].iter_mut().zip(codes.iter()) {
                let high_bit = code >> 2;
                *byte |= high_bit << row.index;
            }
        }
    }
    escape_count
}

pub(super) fn decode_level(level: &Level, escaped: &Block, out: &mut Block) -> usize {
    let mut escape_count = 0;
    for row in level.rows() {
        // The row's codes are unpacked into `out`, and each is then replaced by its symbol.
        let cells = &mut out[row.start..][..row.count];
        level.unpack_row(&row, cells);
        for cell in cells {
            let code = *cell;
            let is_escape = code == level.escape();
            let next_escaped = escaped[escape_count];
            // The mask changes nothing, but it spares a bounds check.
            let from_table = level.symbols[usize::from(code & 15)];
            *cell = select_unpredictable(is_escape, next_escaped, from_table);
            escape_count += usize::from(is_escape);
        }
    }
    escape_count
}

/// Splits no elements, and so leaves them all to the portable code of the `fields` codec.
pub(super) fn split_floats<const W: usize>(
    _elements: &[[u8; W]],
    _fields: &mut [Block],
    _prefetcher: &mut Prefetcher,
) -> usize {
    0
}

/// Exists only so that every instruction set has the same functions.
pub(super) fn join_floats<const W: usize>(
    _level: &Level,
    _escaped: &Block,
    _other_fields: &[&[u8]],
    _out: &mut [[u8; W]],
    _stores: Stores,
    _prefetcher: Prefetcher,
) -> usize {
    unreachable!("can_join_floats is false for the scalar set")
}

pub(super) fn nonzero_masks(flags: &[[u8; 64]], masks: &mut [u64]) {
    for (flags, mask) in flags.iter().zip(masks) {
        let (eights, _) = flags.as_chunks::<8>();
        let mask_bytes = std::array::from_fn(|index| nonzero_bits(eights[index]));
        *mask = u64::from_le_bytes(mask_bytes);
    }
}

/// A byte whose bit `i` is set if `bytes[i]` is not zero. It works on all eight at once.
#[inline(always)]
fn nonzero_bits(bytes: [u8; 8]) -> u8 {
    const LOW_SEVEN_BITS: u64 = 0x7F7F_7F7F_7F7F_7F7F;
    /// The sum of `1 << (7 * k)` for `k` from 0 to 7.
    const GATHER: u64 = 0x0002_0408_1020_4081;

    // Adding 0x7F to a byte's low seven bits carries into its top bit, unless they are all zero.
    let word = u64::from_le_bytes(bytes);
    let carried = (word & LOW_SEVEN_BITS) + LOW_SEVEN_BITS;
    let top_bits = (carried | word) & !LOW_SEVEN_BITS;

    // The product moves the top bit of byte `i` up by `7 * (7 - i)`, to bit `i` of the top byte.
    (top_bits.wrapping_mul(GATHER) >> 56) as u8
}
