//! Seeded values that look like real tensors, so that every codec has work to do.

use proptest::prelude::*;
use varwire::{Bytes, DType, Description, Variable};

use crate::strategies::{dtype, noise};

/// What values look like.
#[derive(Clone, Copy, Debug)]
pub enum Texture {
    /// Any bit patterns.
    Noise,
    /// Floats of about normal distribution, with a few of any bit pattern.
    Weights,
    /// The same, with the low half of each element zero.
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

/// `count` elements.
pub fn values(texture: Texture, dtype: DType, count: usize, seed: u64) -> Vec<u8> {
    let width = dtype.bits() as usize / 8;
    let mut bytes = noise((count * width) as u64, seed);
    let (dice, mut total) = (noise(8 * count as u64, !seed), seed);
    let dice = dice
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word));
    for (element, dice) in bytes.chunks_mut(width).zip(dice) {
        let normal = dice.to_le_bytes()[..6]
            .iter()
            .map(|&byte| f32::from(byte) - 127.5)
            .sum::<f32>()
            / 9000.0;
        match texture {
            Texture::Sparse(one_in) if (dice >> 20) % one_in > 0 => element.fill(0),
            Texture::Weights | Texture::Widened | Texture::Sparse(_) if dice >> 52 > 3 => {
                let top = match dtype {
                    DType::F64 | DType::C128 => (f64::from(normal).to_bits() >> 48) as u16,
                    DType::F16 | DType::F8E5M2 | DType::F8E4M3 => {
                        varwire::f16::from_f32(normal).to_bits()
                    }
                    _ => (normal.to_bits() >> 16) as u16,
                };
                element
                    .iter_mut()
                    .rev()
                    .zip(top.to_be_bytes())
                    .for_each(|(byte, top)| *byte = top);
            }
            Texture::Rising(step) => {
                total = total.wrapping_add(dice % step);
                element.copy_from_slice(&u128::from(total).to_le_bytes()[..width]);
            }
            Texture::Few(distinct) => element
                .iter_mut()
                .for_each(|byte| *byte = (*byte % distinct).wrapping_mul(seed as u8 | 1)),
            _ => {}
        }
        if let Texture::Widened = texture {
            element[..width / 2].fill(0);
        }
    }
    if let Texture::Repeats(period) = texture {
        (period * width..bytes.len()).for_each(|at| bytes[at] = bytes[at - period * width]);
    }
    bytes
}

/// A vector of such values.
pub fn tensor(texture: Texture, dtype: DType, count: usize, seed: u64) -> Variable {
    let values = Bytes::from(values(texture, dtype, count, seed));
    Variable::new(
        Description::new(dtype, &[count as u64]).unwrap(),
        values.into(),
    )
    .unwrap()
}

/// A vector of any dtype and texture, often around the edges of a codec's blocks.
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
    let dtype = prop_oneof![dtype(), Just(DType::BF16), Just(DType::F32)];
    let count = prop_oneof![4 => 0..3000usize, 1 => (1..70usize).prop_map(|rows| 256 * rows), 1 => 16_380..16_700usize, 1 => 32_768..50_000usize];
    (texture, dtype, count, any::<u64>())
        .prop_map(|(texture, dtype, count, seed)| tensor(texture, dtype, count, seed))
}
