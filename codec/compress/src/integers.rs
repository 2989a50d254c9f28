//! Codec 5: blocks of integers as bit-packed residuals, from their minimum or from their neighbour.

use bitpacking::{BitPacker, BitPacker4x};
use varwire_core::DType;

use crate::Isa;
use crate::cursor::{Decoded, Sink, Source};
use crate::word::{by_width, load, store, width_of};

const BLOCK_COUNT: usize = BitPacker4x::BLOCK_LEN;
const DIFFERENCES: u8 = 128;

pub(crate) fn encode(isa: Isa, dtype: DType, data: &[u8], sink: &mut Sink) -> Option<()> {
    let (width, signed) = (
        width_of(dtype),
        matches!(dtype, DType::I8 | DType::I16 | DType::I32),
    );
    sink.put(&[width as u8])?;
    isa.vectorize(
        #[inline(always)]
        || by_width!(width, encode_blocks(data, signed, sink)),
    )
}

#[inline(always)]
fn encode_blocks<const W: usize>(data: &[u8], signed: bool, sink: &mut Sink) -> Option<()> {
    // Extending the sign keeps small negative numbers beside small positive ones.
    let sign = if signed { 1 << (8 * W - 1) } else { 0 };
    let value = |element| (load::<W>(element) ^ sign).wrapping_sub(sign) as i64;
    let (packer, elements) = (BitPacker4x::new(), data.as_chunks::<W>().0);
    let mut previous = value(elements.first()?);
    sink.put(&previous.to_le_bytes())?;
    let (mut values, mut differences) = ([0; BLOCK_COUNT + 1], [0; BLOCK_COUNT]);
    for block in elements.chunks(BLOCK_COUNT) {
        let count = block.len();
        values[0] = previous;
        values[1..]
            .iter_mut()
            .zip(block)
            .for_each(|(out, element)| *out = value(element));
        (0..BLOCK_COUNT).for_each(|at| differences[at] = values[at + 1].wrapping_sub(values[at]));
        previous = values[count];

        let relative = span(&differences[..count]);
        // In sorted numbers, the two ends show that differences are shorter, which saves a pass.
        let ends = span(&[values[1], values[count]]);
        let plain = if relative.1 < ends.1 {
            ends
        } else {
            span(&values[1..=count])
        };
        let (flag, numbers, (base, bits)) = match relative.1 < plain.1 {
            true => (DIFFERENCES, &differences[..count], relative),
            false => (0, &values[1..=count], plain),
        };
        let base_bits = 65 - (base ^ base >> 63).leading_zeros() as usize;
        let base_len = if base == 0 { 0 } else { base_bits.div_ceil(8) };
        sink.put(&[bits | flag, base_len as u8])?;
        sink.put(&base.to_le_bytes()[..base_len])?;
        for (shift, bits) in halves(bits) {
            let mut half = [0; BLOCK_COUNT];
            for (out, number) in half.iter_mut().zip(numbers) {
                *out = (number.wrapping_sub(base) as u64 >> shift) as u32;
            }
            packer.compress(
                &half,
                sink.claim(BitPacker4x::compressed_block_size(bits))?,
                bits,
            );
        }
    }
    Some(())
}

/// The least of `numbers`, and the bits that their offsets from it need.
#[inline(always)]
fn span(numbers: &[i64]) -> (i64, u8) {
    let (mut min, mut max) = (i64::MAX, i64::MIN);
    numbers
        .iter()
        .for_each(|&number| (min, max) = (min.min(number), max.max(number)));
    (min, 64 - max.abs_diff(min).leading_zeros() as u8)
}

/// The shift and the size of the low and the high part of the residuals, where they have any bits.
#[inline(always)]
fn halves(bits: u8) -> impl Iterator<Item = (u32, u8)> {
    [(0, bits.min(32)), (32, bits.saturating_sub(32))]
        .into_iter()
        .filter(|&(_, bits)| bits > 0)
}

pub(crate) fn decode(isa: Isa, source: &mut Source, out: &mut [u8]) -> Decoded<()> {
    let width = source.width(out.len())?;
    isa.vectorize(
        #[inline(always)]
        || by_width!(width, decode_blocks(source, out)),
    )
}

#[inline(always)]
fn decode_blocks<const W: usize>(source: &mut Source, out: &mut [u8]) -> Decoded<()> {
    let (packer, mut previous) = (BitPacker4x::new(), u64::from_le_bytes(source.array()?));
    let mut half = [0; BLOCK_COUNT];
    for block in out.as_chunks_mut::<W>().0.chunks_mut(BLOCK_COUNT) {
        let [mode, base_len] = source.array()?;
        let bits = mode & !DIFFERENCES;
        if bits > 64 || base_len > 8 {
            return Err("a block has over 64 bits");
        }
        let base = source.take(base_len.into())?;
        let sign = base
            .last()
            .map_or(0, |&top| i64::from(top as i8 >> 7) as u64);
        let base = base
            .iter()
            .rfold(sign, |base, &byte| base << 8 | u64::from(byte));

        let mut values = [base; BLOCK_COUNT];
        for (shift, bits) in halves(bits) {
            packer.decompress(
                source.take(BitPacker4x::compressed_block_size(bits))?,
                &mut half,
                bits,
            );
            for (value, &part) in values.iter_mut().zip(&half) {
                *value = value.wrapping_add(u64::from(part) << shift);
            }
        }
        if mode & DIFFERENCES == 0 {
            block
                .iter_mut()
                .zip(&values)
                .for_each(|(element, &value)| *element = store(value));
            previous = values[BLOCK_COUNT - 1];
        } else {
            for (element, &difference) in block.iter_mut().zip(&values) {
                previous = previous.wrapping_add(difference);
                *element = store(previous);
            }
        }
    }
    Ok(())
}
