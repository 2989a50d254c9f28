//! The 8-bit floats, by way of `f32`.

use half::f16;

/// One of the two formats.
#[derive(Clone, Copy, Debug)]
pub enum Float8 {
    /// No infinities, and one NaN of each sign.
    E4M3,
    /// The top half of an f16.
    E5M2,
}

impl Float8 {
    /// Widens exactly.
    #[inline]
    pub fn widen(self, bits: u8) -> f32 {
        match self {
            Self::E4M3 if bits & 0x7F == 0x7F => f32::NAN,
            Self::E4M3 => self.finite(bits),
            Self::E5M2 => f16::from_bits(u16::from(bits) << 8).to_f32(),
        }
    }

    /// Rounds to nearest, ties to even. What overflows becomes infinity, or NaN if there is none.
    pub fn narrow(self, value: f32) -> u8 {
        let (mut low, mut high) = (
            0,
            if matches!(self, Self::E4M3) {
                0x7F
            } else {
                0x7C
            },
        );
        while high - low > 1 {
            let middle = u8::midpoint(low, high);
            *(if self.finite(middle) <= value.abs() {
                &mut low
            } else {
                &mut high
            }) = middle;
        }
        let halfway = f32::midpoint(self.finite(low), self.finite(high));
        let magnitude = match value.abs().partial_cmp(&halfway) {
            None => 0x7F,
            Some(order) if order.is_lt() || order.is_eq() && low % 2 == 0 => low,
            Some(_) => high,
        };
        magnitude | u8::from(value.is_sign_negative()) << 7
    }

    /// The value that these bits would have if no exponent were reserved.
    #[inline]
    fn finite(self, bits: u8) -> f32 {
        // Moved into an f32's fields, the exponent has a bias of 127 in place of 7 or 15.
        let (shift, scale) = if matches!(self, Self::E4M3) {
            (20, 120)
        } else {
            (21, 112)
        };
        f32::from_bits(u32::from(bits & 0x80) << 24 | u32::from(bits & 0x7F) << shift)
            * f32::from_bits((127 + scale) << 23)
    }
}

#[cfg(test)]
mod tests {
    use super::Float8::*;

    #[test]
    fn every_number_narrows_to_itself() {
        for format in [E4M3, E5M2] {
            for bits in (0..=255).filter(|&bits| !format.widen(bits).is_nan()) {
                assert_eq!(format.narrow(format.widen(bits)), bits);
            }
        }
    }

    #[test]
    fn ties_go_to_even_and_overflow_is_not_hidden() {
        assert_eq!(
            [17.0, 19.0, 464.0, 465.0, f32::NAN].map(|x| E4M3.narrow(x)),
            [0x58, 0x5A, 0x7E, 0x7F, 0x7F]
        );
        assert_eq!(
            [9.0, 11.0, 61439.0, -61440.0].map(|x| E5M2.narrow(x)),
            [0x48, 0x4A, 0x7B, 0xFC]
        );
    }
}
