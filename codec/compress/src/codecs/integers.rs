//! Codec 5: integers that lie close together, such as ids and offsets.
//!
//! The elements are cut into blocks of 128. A block holds either their values, or the differences
//! between neighbours if those lie closer together. The least of these numbers is the block's
//! *base*. What each number has above the base is its *residual*, and the residuals are packed
//! with as few bits as the largest needs. For the values 50, 53, 51 the base is 50, and the
//! residuals 0, 3, 1 take two bits each.

use bitpacking::{BitPacker, BitPacker4x};
use varwire_core::DType;
use varwire_core::number::Component;

use crate::cursor::{ReadResult, Sink, Source};
use crate::isa::Isa;
use crate::word::{as_elements, as_elements_mut, by_width, to_element, to_word, width_of};

/// The elements in a block. Only the last block can have fewer.
const BLOCK_COUNT: usize = BitPacker4x::BLOCK_LEN;

/// This bit of a block's first byte says that it holds differences. The other bits are the size of
/// its residuals.
const DIFFERENCES_FLAG: u8 = 128;

/// Where some numbers lie.
#[derive(Clone, Copy)]
struct Span {
    /// The least of the numbers.
    base: i64,
    /// The bits that their residuals need.
    bits: u8,
}

/// The packer takes numbers of up to 32 bits, so residuals are packed as a low and a high half.
#[derive(Clone, Copy)]
struct Half {
    /// Where the half starts in a residual.
    shift: u32,
    /// How many of its bits are in use.
    bits: u8,
}

/// Writes the width, the first value, and the blocks. It gives `None` if `data` is empty.
pub(super) fn encode(isa: Isa, dtype: DType, data: &[u8], sink: &mut Sink) -> Option<()> {
    let width = width_of(dtype);
    let component = dtype.component();
    sink.put(&[width as u8])?;
    isa.vectorize(
        #[inline(always)]
        || by_width!(width, encode_blocks(component, data, sink)),
    )
}

#[inline(always)]
fn encode_blocks<const W: usize>(component: Component, data: &[u8], sink: &mut Sink) -> Option<()> {
    // An element of eight bytes fills the word, so its sign needs no extending.
    let sign_bit = match component {
        Component::Signed { .. } if W < 8 => 1 << (8 * W - 1),
        _ => 0,
    };

    let packer = BitPacker4x::new();
    let elements = as_elements::<W>(data);
    let mut previous = to_value(elements.first()?, sign_bit);
    sink.put(&previous.to_le_bytes())?;

    // A block's values come after the last value of the block before, so that one loop without a
    // special case finds all the differences.
    let mut previous_and_values = [0; 1 + BLOCK_COUNT];
    let mut differences = [0; BLOCK_COUNT];
    for block in elements.chunks(BLOCK_COUNT) {
        let count = block.len();
        previous_and_values[0] = previous;
        for (value, element) in previous_and_values[1..].iter_mut().zip(block) {
            *value = to_value(element, sign_bit);
        }
        subtract_neighbours(&previous_and_values, &mut differences);
        previous = previous_and_values[count];

        let values = &previous_and_values[1..=count];
        let differences = &differences[..count];
        let difference_span = Span::of(differences);

        // The first and the last value need no more bits than all the values do. In sorted numbers,
        // those two are enough to show that differences are shorter, which saves a pass.
        let mut value_span = Span::of(&[values[0], values[count - 1]]);
        if value_span.bits <= difference_span.bits {
            value_span = Span::of(values);
        }

        let (flag, numbers, span) = if difference_span.bits < value_span.bits {
            (DIFFERENCES_FLAG, differences, difference_span)
        } else {
            (0, values, value_span)
        };
        write_block(packer, flag, numbers, span, sink)?;
    }
    Some(())
}

/// The value of an element whose sign is at `sign_bit`, which is 0 if there is none to extend.
/// Extending the sign keeps small negative numbers beside small positive ones.
#[inline(always)]
fn to_value<const W: usize>(element: &[u8; W], sign_bit: u64) -> i64 {
    // If the sign bit was set, the subtraction borrows through all the higher bits and sets them.
    (to_word(element) ^ sign_bit).wrapping_sub(sign_bit) as i64
}

/// Writes how much each value exceeds the one before it.
#[inline(always)]
fn subtract_neighbours(values: &[i64; 1 + BLOCK_COUNT], differences: &mut [i64; BLOCK_COUNT]) {
    let neighbours = values.iter().zip(&values[1..]);
    for (difference, (&before, &value)) in differences.iter_mut().zip(neighbours) {
        *difference = value.wrapping_sub(before);
    }
}

/// Writes one block of `numbers`, which lie within `span`.
#[inline(always)]
fn write_block(
    packer: BitPacker4x,
    flag: u8,
    numbers: &[i64],
    span: Span,
    sink: &mut Sink,
) -> Option<()> {
    let base_len = signed_len(span.base);
    sink.put(&[span.bits | flag, base_len as u8])?;
    sink.put(&span.base.to_le_bytes()[..base_len])?;

    for half in Half::all_in_use(span.bits) {
        // A short block is filled up with residuals of 0.
        let mut parts = [0; BLOCK_COUNT];
        for (part, number) in parts.iter_mut().zip(numbers) {
            let residual = number.wrapping_sub(span.base) as u64;
            *part = (residual >> half.shift) as u32;
        }
        let packed = sink.claim(half.packed_len())?;
        packer.compress(&parts, packed, half.bits);
    }
    Some(())
}

/// Reads what [`encode`] writes.
pub(super) fn decode(isa: Isa, source: &mut Source, out: &mut [u8]) -> ReadResult<()> {
    let width = source.take_width(out.len())?;
    isa.vectorize(
        #[inline(always)]
        || by_width!(width, decode_blocks(source, out)),
    )
}

#[inline(always)]
fn decode_blocks<const W: usize>(source: &mut Source, out: &mut [u8]) -> ReadResult<()> {
    let packer = BitPacker4x::new();
    let mut previous = u64::from_le_bytes(source.array()?);
    let mut parts = [0; BLOCK_COUNT];

    for block in as_elements_mut::<W>(out).chunks_mut(BLOCK_COUNT) {
        let [bits_and_flag, base_len] = source.array()?;
        let bits = bits_and_flag & !DIFFERENCES_FLAG;
        if bits > 64 || base_len > 8 {
            return Err("a block has over 64 bits");
        }
        let base = from_signed_bytes(source.take(base_len.into())?);

        let mut numbers = [base; BLOCK_COUNT];
        for half in Half::all_in_use(bits) {
            let packed = source.take(half.packed_len())?;
            packer.decompress(packed, &mut parts, half.bits);
            for (number, &part) in numbers.iter_mut().zip(&parts) {
                *number = number.wrapping_add(u64::from(part) << half.shift);
            }
        }

        if bits_and_flag & DIFFERENCES_FLAG == 0 {
            for (element, &value) in block.iter_mut().zip(&numbers) {
                *element = to_element(value);
            }
            // This is wrong for a short block, but no block follows a short one.
            previous = numbers[BLOCK_COUNT - 1];
        } else {
            for (element, &difference) in block.iter_mut().zip(&numbers) {
                previous = previous.wrapping_add(difference);
                *element = to_element(previous);
            }
        }
    }
    Ok(())
}

/// The fewest bytes that hold `number` in two's complement. Zero takes none.
#[inline(always)]
fn signed_len(number: i64) -> usize {
    if number == 0 {
        return 0;
    }
    let without_sign = if number < 0 { !number } else { number };
    let bits_with_sign = 1 + (64 - without_sign.leading_zeros());
    (bits_with_sign as usize).div_ceil(8)
}

/// Extends a little-endian number of up to 8 bytes in two's complement to 64 bits.
#[inline(always)]
fn from_signed_bytes(bytes: &[u8]) -> u64 {
    let is_negative = bytes.last().is_some_and(|&top| top >= 0x80);
    let mut number = if is_negative { u64::MAX } else { 0 };
    for &byte in bytes.iter().rev() {
        number = number << 8 | u64::from(byte);
    }
    number
}

impl Span {
    #[inline(always)]
    fn of(numbers: &[i64]) -> Self {
        debug_assert!(!numbers.is_empty());
        let mut min = i64::MAX;
        let mut max = i64::MIN;
        for &number in numbers {
            min = min.min(number);
            max = max.max(number);
        }
        let largest_residual = max.abs_diff(min);
        Self {
            base: min,
            bits: 64 - largest_residual.leading_zeros() as u8,
        }
    }
}

impl Half {
    /// The halves in which residuals of `bits` bits have any, the low one first.
    #[inline(always)]
    fn all_in_use(bits: u8) -> impl Iterator<Item = Self> {
        let low = Self {
            shift: 0,
            bits: bits.min(32),
        };
        let high = Self {
            shift: 32,
            bits: bits.saturating_sub(32),
        };
        [low, high].into_iter().filter(|half| half.bits > 0)
    }

    /// The size of this half of a whole block's residuals, once they are packed.
    #[inline(always)]
    fn packed_len(self) -> usize {
        BitPacker4x::compressed_block_size(self.bits)
    }
}
