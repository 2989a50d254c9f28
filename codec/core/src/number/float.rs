//! The layout of a float, and conversions between `f32` and the floats of a byte or less.

/// The layout of a float: from the top, a sign bit, the exponent and the mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    /// The size of the exponent. It is biased as in IEEE 754, unless `specials` says otherwise.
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
    /// There is no infinity, and the pattern of minus zero is the only NaN. The bias is one more
    /// than in IEEE 754. Other projects call this "fnuz".
    UnsignedZero,
    /// Every pattern is a finite number.
    None,
}

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: u32 = 127;

/// The exact value of a [`Component::PowerOfTwo`](super::Component::PowerOfTwo): 2 to the power of
/// `byte - 127`, or NaN for 255.
#[inline]
pub fn power_of_two(byte: u8) -> f32 {
    match byte {
        // This one is too small for a normal `f32`.
        0 => f32::MIN_POSITIVE / 2.0,
        u8::MAX => f32::NAN,
        _ => f32::from_bits(u32::from(byte) << F32_MANTISSA_BITS),
    }
}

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

    /// A float that has no infinities, and whose only NaN takes the place of minus zero.
    pub const fn with_unsigned_zero(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            specials: Specials::UnsignedZero,
        }
    }

    /// A float that has neither infinities nor NaNs.
    pub const fn always_finite(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            specials: Specials::None,
        }
    }

    /// The size of one such float.
    #[inline]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    /// The exact value of a float of a byte or less, which is in the low bits of `pattern`. The
    /// other bits must be 0.
    #[inline]
    pub fn widen(self, pattern: u8) -> f32 {
        debug_assert!(u32::from(pattern) < 1 << self.bits());
        let sign_bit = self.sign_bit();
        if pattern == sign_bit && self.specials == Specials::UnsignedZero {
            return f32::NAN;
        }

        let magnitude = pattern & !sign_bit;
        let size = if magnitude < self.finite_count() {
            self.finite_value(magnitude)
        } else if magnitude == self.finite_count() && self.specials == Specials::Ieee {
            f32::INFINITY
        } else {
            return f32::NAN;
        };
        if pattern & sign_bit == 0 { size } else { -size }
    }

    /// The float of a byte or less that is nearest to `value`. A tie goes to the even mantissa. A
    /// value that is too large becomes infinity, or NaN if there is no infinity. Where there is no
    /// NaN either, such a value and NaN become the largest number of their sign.
    pub fn narrow(self, value: f32) -> u8 {
        let sign_bit = self.sign_bit();
        let sign = if value.is_sign_negative() {
            sign_bit
        } else {
            0
        };
        let highest_magnitude = sign_bit - 1;

        if value.is_nan() {
            return match self.specials {
                Specials::UnsignedZero => sign_bit,
                Specials::Ieee | Specials::OnlyNan | Specials::None => sign | highest_magnitude,
            };
        }

        let magnitude = self.nearest_magnitude(value.abs());
        match self.specials {
            Specials::UnsignedZero if magnitude == 0 => 0,
            Specials::UnsignedZero if magnitude > highest_magnitude => sign_bit,
            Specials::None => sign | magnitude.min(highest_magnitude),
            Specials::Ieee | Specials::OnlyNan | Specials::UnsignedZero => sign | magnitude,
        }
    }

    /// The magnitude that is nearest to `size`, or [`finite_count`](Self::finite_count) if `size`
    /// is too large.
    fn nearest_magnitude(self, size: f32) -> u8 {
        // Magnitudes rise with the values that they stand for, so a binary search finds the two
        // neighbours. The one after the last finite magnitude takes part as if it were finite too:
        // whatever rounds up to it has overflowed.
        let mut below = 0;
        let mut above = self.finite_count();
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
        if rounds_down { below } else { above }
    }

    /// The sign bit of a float of a byte or less. The bits below it are its *magnitude*.
    #[inline]
    fn sign_bit(self) -> u8 {
        debug_assert!(self.bits() <= 8);
        1 << (self.bits() - 1)
    }

    /// How many magnitudes are finite numbers. They are the lowest ones.
    #[inline]
    fn finite_count(self) -> u8 {
        let magnitude_count = self.sign_bit();
        match self.specials {
            Specials::Ieee => magnitude_count - (1 << self.mantissa_bits),
            Specials::OnlyNan => magnitude_count - 1,
            Specials::UnsignedZero | Specials::None => magnitude_count,
        }
    }

    /// The value that `magnitude` would have if no bit pattern were special.
    #[inline]
    fn finite_value(self, magnitude: u8) -> f32 {
        // Shifted so that the two mantissas line up, the bits are an `f32`, subnormals included.
        // Its exponent is read with the wrong bias, which a power of two puts right.
        let shifted = u32::from(magnitude) << (F32_MANTISSA_BITS - self.mantissa_bits);
        let correction = F32_BIAS - self.bias();
        let factor = f32::from_bits((F32_BIAS + correction) << F32_MANTISSA_BITS);
        f32::from_bits(shifted) * factor
    }

    /// What the exponent field holds for the number 1.
    #[inline]
    fn bias(self) -> u32 {
        let half_range = 1 << (self.exponent_bits - 1);
        match self.specials {
            Specials::UnsignedZero => half_range,
            Specials::Ieee | Specials::OnlyNan | Specials::None => half_range - 1,
        }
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
