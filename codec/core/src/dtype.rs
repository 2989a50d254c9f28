//! Element types, and the Rust types that stand for them.

use std::fmt;

use half::{bf16, f16};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bits:literal,)*) => {
        /// The type of a tensor's elements. Values are little-endian.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every dtype of this release.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The short name, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of one element. It counts bits so that sub-byte dtypes can be added.
            #[inline]
            pub const fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

dtypes! {
    /// in one byte
    Bool "bool" 8,
    U8 "u8" 8,
    U16 "u16" 16,
    U32 "u32" 32,
    U64 "u64" 64,
    I8 "i8" 8,
    I16 "i16" 16,
    I32 "i32" 32,
    I64 "i64" 64,
    /// (IEEE binary16)
    F16 "f16" 16,
    /// (the top half of an `f32`)
    BF16 "bf16" 16,
    F32 "f32" 32,
    F64 "f64" 64,
    /// (two `f32`, the real part first)
    C64 "c64" 64,
    /// (two `f64`, the real part first)
    C128 "c128" 128,
    /// (4 exponent bits, 3 mantissa bits, no infinities)
    F8E4M3 "f8e4m3" 8,
    /// (5 exponent bits, 2 mantissa bits)
    F8E5M2 "f8e5m2" 8,
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type whose values are the elements of one [`DType`].
///
/// Complex numbers are `[f32; 2]` and `[f64; 2]`. The 8-bit floats have no Rust type: use their
/// bytes.
pub trait Element: sealed::Sealed {
    /// The dtype that this type stands for.
    const DTYPE: DType;
}

mod sealed {
    use bytemuck::{CheckedBitPattern, NoUninit, Pod};

    pub trait Sealed: NoUninit + CheckedBitPattern<Bits: Pod + Send + Sync> + Send + Sync {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements! {
    bool => Bool, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, [f32; 2] => C64, [f64; 2] => C128
}
