//! The layouts of the `fields` codec, which say how an element is cut into fields, and the portable
//! code that cuts elements up and joins them again.
//!
//! A *field* is the bits of an element under a mask, moved together at the low end of a byte. Each
//! layout is a type of its own, so that its masks are constants in the loops that use them.

use crate::level::{Block, MAX_SYMBOL_COUNT};
use crate::word::{to_element, to_word};

/// A way to cut an element of `W` bytes into `N` fields.
pub(super) trait Layout<const W: usize, const N: usize> {
    /// The `layout` byte that the payload starts with.
    const ID: u8;
    /// The mask of each field. Together they cover each bit of an element once.
    const MASKS: [u64; N];
    /// Whether `Isa::split_floats` and `Isa::join_floats` are written for these masks.
    const HAS_KERNELS: bool = false;
    /// The two runs of each mask.
    const RUNS: [[BitRun; 2]; N] = BitRun::of_each(Self::MASKS);
}

/// Each byte is one field. This serves any data.
pub(super) struct Bytes;

impl Layout<1, 1> for Bytes {
    const ID: u8 = 0;
    const MASKS: [u64; 1] = [0xFF];
}

/// The exponent, then the sign with the mantissa.
pub(super) struct F8E4M3;

impl Layout<1, 2> for F8E4M3 {
    const ID: u8 = 1;
    const MASKS: [u64; 2] = [0x78, 0x87];
}

/// The exponent, then the sign with the mantissa.
pub(super) struct F8E5M2;

impl Layout<1, 2> for F8E5M2 {
    const ID: u8 = 2;
    const MASKS: [u64; 2] = [0x7C, 0x83];
}

/// The exponent, the sign with the low seven bits of the mantissa, then the top three.
pub(super) struct F16;

impl Layout<2, 3> for F16 {
    const ID: u8 = 3;
    const MASKS: [u64; 3] = [0x7C00, 0x807F, 0x0380];
}

/// The exponent, then the sign with the mantissa.
pub(super) struct BF16;

impl Layout<2, 2> for BF16 {
    const ID: u8 = 4;
    const MASKS: [u64; 2] = [0x7F80, 0x807F];
    const HAS_KERNELS: bool = true;
}

/// The top two bytes as in [`BF16`], then each of the other two.
pub(super) struct F32;

impl Layout<4, 4> for F32 {
    const ID: u8 = 5;
    const MASKS: [u64; 4] = [0x7F80_0000, 0x807F_0000, 0xFF00, 0xFF];
    const HAS_KERNELS: bool = true;
}

/// The low eight bits of the exponent, the sign with the top three, then the mantissa from the top.
pub(super) struct F64;

impl Layout<8, 9> for F64 {
    const ID: u8 = 6;
    const MASKS: [u64; 9] = [
        0x0FF0 << 48,
        0xF000 << 48,
        0x000F << 48,
        0xFF << 40,
        0xFF << 32,
        0xFF << 24,
        0xFF << 16,
        0xFF << 8,
        0xFF,
    ];
}

/// Cuts up the elements from position `start` on. Field `f` of element `i` goes to `fields[f][i]`.
#[inline(always)]
pub(super) fn split<const W: usize, const N: usize, L: Layout<W, N>>(
    elements: &[[u8; W]],
    start: usize,
    fields: &mut [Block; N],
) {
    debug_assert!(elements.len() <= MAX_SYMBOL_COUNT);
    // `min` changes nothing, but it spares the bounds checks on the blocks.
    let end = elements.len().min(MAX_SYMBOL_COUNT);
    for (index, element) in (start..end).zip(&elements[start..]) {
        let word = to_word(element);
        for (field, [low, high]) in fields.iter_mut().zip(&L::RUNS) {
            field[index] = low.gather(word) | high.gather(word);
        }
    }
}

/// Undoes [`split`], for as many elements as `elements` has room for.
#[inline(always)]
pub(super) fn join<const W: usize, const N: usize, L: Layout<W, N>>(
    mut fields: [&[u8]; N],
    elements: &mut [[u8; W]],
) {
    // With each field cut to the same length, the loop below needs no bounds checks.
    for field in &mut fields {
        *field = &field[..elements.len()];
    }

    for (index, element) in elements.iter_mut().enumerate() {
        let mut word = 0;
        for (field, [low, high]) in fields.iter().zip(&L::RUNS) {
            word |= low.scatter(field[index]) | high.scatter(field[index]);
        }
        *element = to_element(word);
    }
}

/// Adjacent bits of a mask, and how far they move down on the way into their field.
///
/// No mask has more than two runs. In `0x807F`, the low run `0x007F` stays where it is, and the
/// high run `0x8000` moves down by 8 to lie just above it.
#[derive(Clone, Copy)]
pub(super) struct BitRun {
    mask: u64,
    shift: u32,
}

impl BitRun {
    const fn of_each<const N: usize>(masks: [u64; N]) -> [[Self; 2]; N] {
        let mut runs = [[Self { mask: 0, shift: 0 }; 2]; N];
        let mut field = 0;
        while field < N {
            runs[field] = Self::both_of(masks[field]);
            field += 1;
        }
        runs
    }

    /// The low and the high run of `mask`. If it has only one run, the high one is empty.
    const fn both_of(mask: u64) -> [Self; 2] {
        // Adding the lowest set bit carries through the low run, and so clears it.
        let lowest_bit = mask & mask.wrapping_neg();
        let high_mask = mask & mask.wrapping_add(lowest_bit);
        let low_mask = mask ^ high_mask;

        let low = Self {
            mask: low_mask,
            shift: low_mask.trailing_zeros(),
        };
        let high = Self {
            mask: high_mask,
            shift: high_mask.trailing_zeros() - low_mask.count_ones(),
        };
        [low, high]
    }

    /// Moves the run from its place in an element to its place in the field.
    #[inline(always)]
    fn gather(self, word: u64) -> u8 {
        ((word & self.mask) >> self.shift) as u8
    }

    /// Moves the run from its place in the field to its place in an element.
    #[inline(always)]
    fn scatter(self, field: u8) -> u64 {
        (u64::from(field) << self.shift) & self.mask
    }
}
