//! The layout of a float, and conversions between `f32` and the floats of one byte.

/// The layout of a float: from the top, a sign bit, the exponent and the mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    /// The size of the exponent, which is biased by half its range, as in IEEE 754.
    pub exponent_bits: u32,
    /// The size of the mantissa, without its implied leading bit.
    pub mantissa_bits: u32,
    /// Which bit patterns are not finite numbers.
    pub specials: Specials,
}

/// Which bit patterns of a [`Float`] are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// As in IEEE 754: the highest exponent is infinity if the mantissa is 0, and NaN otherwise.
    Ieee,
    /// There is no infinity. Only the pattern with every exponent and mantissa bit set is NaN.
    OnlyNan,
}

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: u32 = 127;

/// The sign bit of a float of one byte. The other seven bits are its magnitude.
const SIGN: u8 = 0x80;

/// A magnitude that is NaN whatever the [`Specials`].
const NAN: u8 = 0x7F;

impl Float {
    /// A float with infinities and NaNs as in IEEE 754.
    pub const fn ieee(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            specials: Specials::Ieee,
        }
    }

    /// A float that gives up its infinities for a wider range.
    pub const fn without_infinities(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            specials: Specials::OnlyNan,
        }
    }

    /// The size of one such float.
    #[inline]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    /// The exact value of a float of one byte.
    #[inline]
    pub fn widen(self, byte: u8) -> f32 {
        debug_assert_eq!(self.bits(), 8);
        let magnitude = byte & !SIGN;
        let size = if magnitude < self.first_special() {
            self.finite_value(magnitude)
        } else if magnitude == self.first_special() && self.specials == Specials::Ieee {
            f32::INFINITY
        } else {
            return f32::NAN;
        };
        if byte & SIGN == 0 { size } else { -size }
    }

    /// The float of one byte that is nearest to `value`. A tie goes to the even mantissa. A value
    /// that is too large becomes infinity, or NaN if there is no infinity.
    pub fn narrow(self, value: f32) -> u8 {
        debug_assert_eq!(self.bits(), 8);
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        if value.is_nan() {
            return sign | NAN;
        }

        // Magnitudes rise with the values that they stand for, so a binary search finds the two
        // neighbours. The first special magnitude takes part as if it were the next finite one:
        // whatever rounds up to it has overflowed.
        let size = value.abs();
        let mut below = 0;
        let mut above = self.first_special();
        while above - below > 1 {
            let middle = u8::midpoint(below, above);
            if self.finite_value(middle) <= size {
                below = middle;
            } else {
                above = middle;
            }
        }

        let halfway = f32::midpoint(self.finite_value(below), self.finite_value(above));
        let rounds_down = size < halfway || (size == halfway && below % 2 == 0);
        sign | if rounds_down { below } else { above }
    }

    /// The lowest magnitude that is not a finite number.
    #[inline]
    fn first_special(self) -> u8 {
        match self.specials {
            Specials::Ieee => NAN >> self.mantissa_bits << self.mantissa_bits,
            Specials::OnlyNan => NAN,
        }
    }

    /// The value that `magnitude` would have if no bit pattern were special.
    #[inline]
    fn finite_value(self, magnitude: u8) -> f32 {
        // Shifted so that the two mantissas line up, the bits are an `f32`, subnormals included.
        // Its exponent is read with the wrong bias, which a power of two puts right.
        let shifted = u32::from(magnitude) << (F32_MANTISSA_BITS - self.mantissa_bits);
        let bias = (1 << (self.exponent_bits - 1)) - 1;
        let correction = F32_BIAS - bias;
        let power_of_two = f32::from_bits((F32_BIAS + correction) << F32_MANTISSA_BITS);
        f32::from_bits(shifted) * power_of_two
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::Float;

    const E4M3: Float = Float::without_infinities(4, 3);
    const E5M2: Float = Float::ieee(5, 2);

    #[test]
    fn e5m2_is_the_top_half_of_an_f16() {
        for byte in 0..=u8::MAX {
            let expected = f16::from_bits(u16::from(byte) << 8).to_f32();
            if expected.is_nan() {
                assert!(E5M2.widen(byte).is_nan());
            } else {
                assert_eq!(E5M2.widen(byte).to_bits(), expected.to_bits());
            }
        }
    }

    #[test]
    fn every_number_narrows_to_itself() {
        for float in [E4M3, E5M2] {
            for byte in 0..=u8::MAX {
                let value = float.widen(byte);
                if !value.is_nan() {
                    assert_eq!(float.narrow(value), byte);
                }
            }
        }
    }

    #[test]
    fn a_tie_goes_to_the_even_mantissa() {
        assert_eq!(E4M3.narrow(17.0), 0x58); // 16
        assert_eq!(E4M3.narrow(19.0), 0x5A); // 20
        assert_eq!(E5M2.narrow(9.0), 0x48); // 8
        assert_eq!(E5M2.narrow(11.0), 0x4A); // 12
    }

    #[test]
    fn overflow_is_not_hidden() {
        assert_eq!(E4M3.narrow(464.0), 0x7E); // 448, the largest
        assert_eq!(E4M3.narrow(465.0), 0x7F); // NaN
        assert_eq!(E4M3.narrow(f32::NAN), 0x7F);
        assert_eq!(E5M2.narrow(61439.0), 0x7B); // 57344, the largest
        assert_eq!(E5M2.narrow(-61440.0), 0xFC); // minus infinity
    }
}
