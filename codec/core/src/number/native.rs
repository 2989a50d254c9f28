//! Arithmetic on raw little-endian elements, at any alignment.

use std::convert::identity;
use std::ops::Add;

use bytemuck::Pod;
use half::{bf16, f16};

/// An element type that can be summed.
pub trait Number: Pod {
    /// The type that sums are kept in: `f32` for the 16-bit floats.
    type Wide: Copy + PartialOrd;

    /// Widens exactly.
    fn widen(self) -> Self::Wide;
    /// Rounds to nearest.
    fn narrow(wide: Self::Wide) -> Self;
    /// Adds, wrapping if these are integers.
    fn sum(a: Self::Wide, b: Self::Wide) -> Self::Wide;

    /// Reads one element.
    #[inline]
    fn load(bytes: &[u8]) -> Self::Wide {
        bytemuck::pod_read_unaligned::<Self>(bytes).widen()
    }

    /// Reads every element.
    #[inline]
    fn load_all(bytes: &[u8]) -> impl Iterator<Item = Self::Wide> {
        bytes.chunks_exact(size_of::<Self>()).map(Self::load)
    }

    /// Writes one element.
    #[inline]
    fn store(wide: Self::Wide, bytes: &mut [u8]) {
        bytes.copy_from_slice(bytemuck::bytes_of(&Self::narrow(wide)));
    }
}

macro_rules! numbers {
    ($($type:ty),+ { wide: $wide:ty, widen: $widen:expr, narrow: $narrow:expr, sum: $sum:expr }) => {$(
        impl Number for $type {
            type Wide = $wide;

            #[inline]
            fn widen(self) -> $wide {
                $widen(self)
            }

            #[inline]
            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }

            #[inline]
            fn sum(a: $wide, b: $wide) -> $wide {
                $sum(a, b)
            }
        }
    )+};
}

numbers!(
    u8,
    u16,
    u32,
    u64,
    i8,
    i16,
    i32,
    i64 {
        wide: Self,
        widen: identity,
        narrow: identity,
        sum: Self::wrapping_add
    }
);
numbers!(
    f32,
    f64 {
        wide: Self,
        widen: identity,
        narrow: identity,
        sum: Add::add
    }
);
numbers!(
    f16,
    bf16 {
        wide: f32,
        widen: Self::to_f32,
        narrow: Self::from_f32,
        sum: Add::add
    }
);

/// Evaluates `$body` with `$T` as the [`Number`] that a dtype's elements are made of, or evaluates
/// `$otherwise` if Rust has no such type. A complex element counts as two numbers.
#[doc(hidden)]
#[macro_export]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, $otherwise:expr) => {{
        use $crate::number::Component;
        match $dtype.component() {
            Component::Unsigned { bits: 8 } => {
                type $T = u8;
                $body
            }
            Component::Unsigned { bits: 16 } => {
                type $T = u16;
                $body
            }
            Component::Unsigned { bits: 32 } => {
                type $T = u32;
                $body
            }
            Component::Unsigned { bits: 64 } => {
                type $T = u64;
                $body
            }
            Component::Signed { bits: 8 } => {
                type $T = i8;
                $body
            }
            Component::Signed { bits: 16 } => {
                type $T = i16;
                $body
            }
            Component::Signed { bits: 32 } => {
                type $T = i32;
                $body
            }
            Component::Signed { bits: 64 } => {
                type $T = i64;
                $body
            }
            Component::F16 => {
                type $T = $crate::f16;
                $body
            }
            Component::BF16 => {
                type $T = $crate::bf16;
                $body
            }
            Component::F32 => {
                type $T = f32;
                $body
            }
            Component::F64 => {
                type $T = f64;
                $body
            }
            _ => $otherwise,
        }
    }};
}
