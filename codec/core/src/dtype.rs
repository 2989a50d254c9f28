//! Element types, and the Rust types that stand for them.
//!
//! The table below says what each dtype is, and compression, sharding and the tool all work from
//! its rows. Each format adds only its own code for a dtype. `docs/extending.md` has the steps.

use std::fmt;

use half::{bf16, f16};

use crate::number::Component::{self, Bool, PowerOfTwo, Signed, Unsigned};
use crate::number::Float;
use crate::{ErrorKind, Result};

/// Makes [`DType`] and its accessors from the rows of the table.
macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident, $name:literal, $count:literal x $component:expr;)*) => {
        /// The type of a tensor's elements. Values are little-endian.
        ///
        /// The elements of a *sub-byte* dtype are smaller than a byte. They are packed without
        /// gaps, the first in the lowest bits. A shape counts elements as always, and they must
        /// fill a whole number of bytes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(
                $(#[$doc])*
                $variant,
            )*
        }

        impl DType {
            /// Every dtype of this release: those of [`ALL`](Self::ALL), and the sub-byte ones.
            pub const ALL_WITH_SUB_BYTE: &'static [Self] = &[$(Self::$variant),*];

            /// The short name, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The size of one element, which is under 8 for a sub-byte dtype.
            /// [`len_of`](Self::len_of) gives sizes in bytes.
            #[inline]
            pub const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => const { $count * $component.bits() },)*
                }
            }

            /// The kind of number that an element is made of. A complex element is two of them.
            #[doc(hidden)]
            #[inline]
            pub const fn component(self) -> Component {
                match self {
                    $(Self::$variant => $component,)*
                }
            }
        }
    };
}

// A row is: the variant, its short name, and the numbers that make up one element.
// New rows go last, since programs may have stored `dtype as u8`.
dtypes! {
    /// A truth value in one byte, 0 or 1.
    Bool, "bool", 1 x Bool;
    /// An unsigned integer of 8 bits.
    U8, "u8", 1 x Unsigned { bits: 8 };
    /// An unsigned integer of 16 bits.
    U16, "u16", 1 x Unsigned { bits: 16 };
    /// An unsigned integer of 32 bits.
    U32, "u32", 1 x Unsigned { bits: 32 };
    /// An unsigned integer of 64 bits.
    U64, "u64", 1 x Unsigned { bits: 64 };
    /// A signed integer of 8 bits.
    I8, "i8", 1 x Signed { bits: 8 };
    /// A signed integer of 16 bits.
    I16, "i16", 1 x Signed { bits: 16 };
    /// A signed integer of 32 bits.
    I32, "i32", 1 x Signed { bits: 32 };
    /// A signed integer of 64 bits.
    I64, "i64", 1 x Signed { bits: 64 };
    /// An IEEE float of 16 bits.
    F16, "f16", 1 x Component::F16;
    /// A brain float: the top half of an `f32`.
    BF16, "bf16", 1 x Component::BF16;
    /// An IEEE float of 32 bits.
    F32, "f32", 1 x Component::F32;
    /// An IEEE float of 64 bits.
    F64, "f64", 1 x Component::F64;
    /// A complex number: two `f32`, the real part first.
    C64, "c64", 2 x Component::F32;
    /// A complex number: two `f64`, the real part first.
    C128, "c128", 2 x Component::F64;
    /// A float of 8 bits with 4 exponent bits and 3 mantissa bits. It has no infinities.
    F8E4M3, "f8e4m3", 1 x Component::Float(Float::without_infinities(4, 3));
    /// A float of 8 bits with 5 exponent bits and 2 mantissa bits: the top half of an `f16`.
    F8E5M2, "f8e5m2", 1 x Component::Float(Float::ieee(5, 2));
    /// A power of two from 2^-127 to 2^127, or NaN: the scale of a block of quantised weights. It
    /// has no sign and no zero.
    F8E8M0, "f8e8m0", 1 x PowerOfTwo;
    /// A float of 8 bits with 4 exponent bits and 3 mantissa bits. It has no infinities, and its
    /// only NaN takes the place of minus zero.
    F8E4M3FNUZ, "f8e4m3fnuz", 1 x Component::Float(Float::with_unsigned_zero(4, 3));
    /// A float of 8 bits with 5 exponent bits and 2 mantissa bits. It has no infinities, and its
    /// only NaN takes the place of minus zero.
    F8E5M2FNUZ, "f8e5m2fnuz", 1 x Component::Float(Float::with_unsigned_zero(5, 2));
    /// A float of 4 bits with 2 exponent bits and 1 mantissa bit. It is always finite.
    F4E2M1, "f4e2m1", 1 x Component::Float(Float::always_finite(2, 1));
    /// A float of 6 bits with 2 exponent bits and 3 mantissa bits. It is always finite.
    F6E2M3, "f6e2m3", 1 x Component::Float(Float::always_finite(2, 3));
    /// A float of 6 bits with 3 exponent bits and 2 mantissa bits. It is always finite.
    F6E3M2, "f6e3m2", 1 x Component::Float(Float::always_finite(3, 2));
}

impl DType {
    /// Every dtype of this release whose elements are whole bytes, so that `bits() / 8` is their
    /// size. Code that also handles sub-byte dtypes uses
    /// [`ALL_WITH_SUB_BYTE`](Self::ALL_WITH_SUB_BYTE).
    pub const ALL: &'static [Self] = WHOLE_BYTE.dtypes.split_at(WHOLE_BYTE.count).0;

    /// Whether an element is smaller than a byte.
    #[inline]
    pub const fn is_sub_byte(self) -> bool {
        self.bits() < 8
    }

    /// The size of `element_count` elements in bytes.
    ///
    /// ```
    /// use varwire_core::DType;
    ///
    /// assert_eq!(DType::F32.len_of(8)?, 32);
    /// assert_eq!(DType::F6E2M3.len_of(8)?, 6);
    /// assert!(DType::F4E2M1.len_of(3).is_err());
    /// # Ok::<(), varwire_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::SplitsByte`] if they do not fill whole bytes, and
    /// [`ErrorKind::ShapeOverflow`] if the size passes `u64::MAX`.
    pub fn len_of(self, element_count: u64) -> Result<u64> {
        let bit_count = u128::from(element_count) * u128::from(self.bits());
        if !bit_count.is_multiple_of(8) {
            return Err(ErrorKind::SplitsByte { dtype: self }.into());
        }
        u64::try_from(bit_count / 8).map_err(|_| ErrorKind::ShapeOverflow.into())
    }

    /// The size of one element in bytes. It is 0 for a sub-byte dtype, so only code that has ruled
    /// those out can use it.
    #[doc(hidden)]
    #[inline]
    pub const fn element_len(self) -> usize {
        self.bits() as usize / 8
    }

    /// The number of elements in a *group*, which is the fewest that fill whole bytes. It is 1
    /// unless the dtype is sub-byte.
    #[doc(hidden)]
    #[inline]
    pub const fn group_count(self) -> usize {
        // Each factor of 2 in the size of an element halves the count that is needed.
        8usize.div_ceil(1 << self.bits().trailing_zeros())
    }

    /// The size of a [group](Self::group_count) in bytes.
    #[doc(hidden)]
    #[inline]
    pub const fn group_len(self) -> usize {
        self.group_count() * self.bits() as usize / 8
    }
}

/// A list of dtypes that can be built in a constant. Only the first `count` belong to it.
struct List {
    dtypes: [DType; DType::ALL_WITH_SUB_BYTE.len()],
    count: usize,
}

/// The dtypes that are not sub-byte.
const WHOLE_BYTE: List = {
    let mut list = List {
        dtypes: [DType::Bool; _],
        count: 0,
    };
    let mut unseen = DType::ALL_WITH_SUB_BYTE;
    while let [dtype, rest @ ..] = unseen {
        if !dtype.is_sub_byte() {
            list.dtypes[list.count] = *dtype;
            list.count += 1;
        }
        unseen = rest;
    }
    list
};

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type whose values are the elements of one [`DType`].
///
/// Complex numbers are `[f32; 2]` and `[f64; 2]`. Floats of 8 bits or fewer have no Rust type:
/// make them with [`Variable::new`](crate::Variable::new), from a description and their bytes.
pub trait Element: sealed::Sealed {
    /// The dtype that this type stands for.
    const DTYPE: DType;
}

mod sealed {
    use bytemuck::{CheckedBitPattern, NoUninit, Pod};

    /// Keeps other crates from implementing [`Element`](super::Element), and says that an element
    /// can be viewed as bytes.
    pub trait Sealed: NoUninit + CheckedBitPattern<Bits: Pod + Send + Sync> + Send + Sync {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident,)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

// A dtype needs no Rust type. Those that have one get typed access to their values.
elements! {
    bool => Bool,
    u8 => U8,
    u16 => U16,
    u32 => U32,
    u64 => U64,
    i8 => I8,
    i16 => I16,
    i32 => I32,
    i64 => I64,
    f16 => F16,
    bf16 => BF16,
    f32 => F32,
    f64 => F64,
    [f32; 2] => C64,
    [f64; 2] => C128,
}
