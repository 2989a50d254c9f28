//! Where a level's codes lie in its payload.
//!
//! The codes fill a grid of eight rows, row by row. The eight codes of a column take as many bytes
//! as a code has bits, and each of those bytes goes to a different *plane*. Here are 24 codes of
//! two bits, with each byte written from its lowest bits up:
//!
//! ```text
//!              column 0       column 1       column 2
//! plane 0     0  3  6  9     1  4  7 10     2  5  8 11      rows 0 to 3
//! plane 1    12 15 18 21    13 16 19 22    14 17 20 23      rows 4 to 7
//! ```
//!
//! So consecutive codes are at the same bits of consecutive bytes. One shift and one mask unpack a
//! whole vector of them, at any vector size.
//!
//! Codes of three bits would straddle bytes. Their low two bits are packed as above, and their high
//! bits go to a third plane, where row `r` has bit `r`.

use super::block::MAX_SYMBOL_COUNT;

pub(crate) const ROW_COUNT: usize = 8;

/// The most codes in a row, and so the most bytes in a plane.
pub(crate) const MAX_COLUMN_COUNT: usize = MAX_SYMBOL_COUNT / ROW_COUNT;

/// The plane that has the high bits of three-bit codes.
pub(crate) const HIGH_BIT_PLANE: usize = 2;

/// One row of the grid.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// Which row it is, from 0 to 7.
    pub(crate) index: u8,
    /// The position of its first code in the level.
    pub(crate) start: usize,
    /// How many codes it has. The last rows can be short, or even empty.
    pub(crate) count: usize,
    /// The plane that has its codes, as `byte >> shift & mask`. Of three-bit codes, this gives only
    /// the low two bits.
    pub(crate) plane: usize,
    pub(crate) shift: u8,
    pub(crate) mask: u8,
}

/// The columns in a grid of `code_count` codes, which is also the length of each plane.
#[inline(always)]
pub(crate) fn column_count(code_count: usize) -> usize {
    code_count.div_ceil(ROW_COUNT)
}

impl Row {
    /// The rows of a grid of `code_count` codes of `code_bits` bits, in order.
    #[inline(always)]
    pub(crate) fn all(code_count: usize, code_bits: u8) -> impl Iterator<Item = Self> {
        let column_count = column_count(code_count);
        let packed_bits = if code_bits == 3 { 2 } else { code_bits };
        (0..ROW_COUNT as u8).map(move |index| {
            let start = (usize::from(index) * column_count).min(code_count);
            let first_bit_in_column = index * packed_bits;
            Self {
                index,
                start,
                count: column_count.min(code_count - start),
                plane: usize::from(first_bit_in_column / 8),
                shift: first_bit_in_column % 8,
                mask: (1 << packed_bits) - 1,
            }
        })
    }
}
