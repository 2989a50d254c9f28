//! What the elements of a dtype are as numbers, and arithmetic on their raw bytes.
//!
//! Code that depends on the dtype matches on its [`Component`] and never on the dtype itself. It
//! then serves a new dtype without a change.

mod float;
mod native;

pub use float::{Float, Specials, power_of_two};
pub use native::Number;

/// The kind of number that an element is made of. A complex element is two of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    /// One byte that is 0 or 1.
    Bool,
    /// An integer without a sign.
    Unsigned {
        /// Its size.
        bits: u32,
    },
    /// An integer in two's complement.
    Signed {
        /// Its size.
        bits: u32,
    },
    /// A floating-point number.
    Float(Float),
    /// One byte that is only an exponent, as [`power_of_two`] reads it. It has no zero, so it is not
    /// a [`Float`], and cannot be summed.
    PowerOfTwo,
}

impl Component {
    /// Rust's [`f16`](crate::f16).
    pub const F16: Self = Self::Float(Float::ieee(5, 10));
    /// Rust's [`bf16`](crate::bf16).
    pub const BF16: Self = Self::Float(Float::ieee(8, 7));
    /// Rust's `f32`.
    pub const F32: Self = Self::Float(Float::ieee(8, 23));
    /// Rust's `f64`.
    pub const F64: Self = Self::Float(Float::ieee(11, 52));

    /// The size of one such number.
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool | Self::PowerOfTwo => 8,
            Self::Unsigned { bits } | Self::Signed { bits } => bits,
            Self::Float(float) => float.bits(),
        }
    }
}
