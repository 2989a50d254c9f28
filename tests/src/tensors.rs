//! Seeded values that look like real tensors, so that every codec has work to do.

use proptest::prelude::*;
use proptest::sample::select;
use varwire::number::Component;
use varwire::{Bytes, DType, Description, Variable, f16};

use crate::noise::noise;

/// What values look like.
#[derive(Clone, Copy, Debug)]
pub enum Texture {
    /// Any bit patterns.
    Noise,
    /// Floats of about normal distribution, with a few of any bit pattern.
    Weights,
    /// Weights that came from a narrower type: the low half of each element is zero.
    Widened,
    /// Weights with one in so many kept, and the rest zero.
    Sparse(u64),
    /// Integers that rise by steps below this.
    Rising(u64),
    /// Bytes of so many distinct values.
    Few(u8),
    /// Noise that repeats after so many elements.
    Repeats(usize),
}

/// A tensor of one dim, with `count` elements of this texture.
pub fn tensor(texture: Texture, dtype: DType, count: usize, seed: u64) -> Variable {
    let description = Description::new(dtype, &[count as u64]).unwrap();
    let values = Bytes::from(values(texture, dtype, count, seed));
    Variable::new(description, values.into()).unwrap()
}

/// The bytes of `count` elements of this texture.
pub fn values(texture: Texture, dtype: DType, count: usize, seed: u64) -> Vec<u8> {
    // The codecs see sub-byte elements as bytes, so it is the bytes that get the texture.
    if dtype.is_sub_byte() {
        let len = dtype.len_of(count as u64).unwrap();
        return values(texture, DType::U8, len as usize, seed);
    }

    // Every texture starts as noise, and overwrites some or all of it.
    let element_len = dtype.element_len();
    let mut bytes = noise((count * element_len) as u64, seed);

    // Each element also gets a roll: 64 random bits that decide what becomes of it.
    let roll_bytes = noise(8 * count as u64, !seed);
    let (rolls, _) = roll_bytes.as_chunks();
    let rolls = rolls.iter().map(|&roll| u64::from_le_bytes(roll));
    let elements = bytes.chunks_mut(element_len).zip(rolls);

    match texture {
        Texture::Noise => {}
        Texture::Weights => {
            for (element, roll) in elements {
                write_weight(element, dtype, roll);
            }
        }
        Texture::Widened => {
            for (element, roll) in elements {
                write_weight(element, dtype, roll);
                element[..element_len / 2].fill(0);
            }
        }
        Texture::Sparse(one_in) => {
            for (element, roll) in elements {
                if (roll >> 20).is_multiple_of(one_in) {
                    write_weight(element, dtype, roll);
                } else {
                    element.fill(0);
                }
            }
        }
        Texture::Rising(step_bound) => {
            let mut total = seed;
            for (element, roll) in elements {
                total = total.wrapping_add(roll % step_bound);
                write_integer(element, total);
            }
        }
        Texture::Few(distinct_count) => {
            // An odd factor keeps the values distinct, and scatters them over the range of a byte.
            let factor = seed as u8 | 1;
            for byte in &mut bytes {
                *byte = (*byte % distinct_count).wrapping_mul(factor);
            }
        }
        Texture::Repeats(period) => {
            let period_len = period * element_len;
            for index in period_len..bytes.len() {
                bytes[index] = bytes[index - period_len];
            }
        }
    }
    bytes
}

/// Gives an element of noise the sign, the exponent and the top of the mantissa of a weight.
fn write_weight(element: &mut [u8], dtype: DType, roll: u64) {
    // About one element in a thousand stays noise, as an outlier that a codec must escape.
    let is_outlier = roll >> 54 == 0;
    if is_outlier {
        return;
    }

    // A sum of uniform numbers is close to normal. This one has a deviation of about 0.02.
    let mut sum = 0.0;
    for &byte in &roll.to_le_bytes()[..6] {
        sum += f32::from(byte) - 127.5;
    }
    let top_bytes = top_bits(sum / 9000.0, dtype).to_be_bytes();
    for (byte, top_byte) in element.iter_mut().rev().zip(top_bytes) {
        *byte = top_byte;
    }
}

/// The top 16 bits of `weight` as the Rust float whose exponent is most like that of `dtype`.
/// Integers get the bits of an `f32`.
fn top_bits(weight: f32, dtype: DType) -> u16 {
    const F32_EXPONENT_BITS: u32 = 8;
    match dtype.component() {
        Component::Float(float) if float.exponent_bits < F32_EXPONENT_BITS => {
            f16::from_f32(weight).to_bits()
        }
        Component::Float(float) if float.exponent_bits > F32_EXPONENT_BITS => {
            (f64::from(weight).to_bits() >> 48) as u16
        }
        _ => (weight.to_bits() >> 16) as u16,
    }
}

/// Writes as many low bytes of `value` as `element` holds, and zeros above them.
fn write_integer(element: &mut [u8], value: u64) {
    element.fill(0);
    for (byte, value_byte) in element.iter_mut().zip(value.to_le_bytes()) {
        *byte = value_byte;
    }
}

/// A tensor of one dim, of any dtype and texture.
pub fn any_tensor() -> impl Strategy<Value = Variable> {
    let texture = prop_oneof![
        1 => Just(Texture::Noise),
        4 => Just(Texture::Weights),
        1 => Just(Texture::Widened),
        2 => prop_oneof![2..40u64, 200..100_000u64].prop_map(Texture::Sparse),
        2 => (0..64u32).prop_map(|bits| Texture::Rising(1 << bits)),
        2 => (1..20u8).prop_map(Texture::Few),
        1 => (1..300usize).prop_map(Texture::Repeats),
    ];
    // Most real weights have one of these two dtypes, so they come up most often.
    let dtype = prop_oneof![
        select(DType::ALL_WITH_SUB_BYTE),
        Just(DType::BF16),
        Just(DType::F32)
    ];
    // Codecs work in blocks, so many counts lie on the edge of a block or near it.
    let count = prop_oneof![
        4 => 0..3000usize,
        1 => (1..70usize).prop_map(|block_count| 256 * block_count),
        1 => 16_380..16_700usize,
        1 => 32_768..50_000usize,
    ];
    (texture, dtype, count, any::<u64>()).prop_map(|(texture, dtype, count, seed)| {
        let count = count.next_multiple_of(dtype.group_count());
        tensor(texture, dtype, count, seed)
    })
}
