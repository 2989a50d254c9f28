//! The arithmetic of reductions, for each dtype.

use varwire_core::number::{Float, Number};
use varwire_core::{DType, Error, Reduction, Result, bf16, f16};

/// How the elements of one dtype are read into a type that reductions are kept in.
pub(crate) trait Term {
    const LEN: usize;
    type Wide: Wide;

    fn load(bytes: &[u8]) -> Self::Wide;
    fn store(wide: Self::Wide, bytes: &mut [u8]);
}

pub(crate) trait Wide: Copy + PartialOrd {
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, count: usize) -> Self;

    /// `other` if it is `wanted` against this one, or if it is a NaN.
    #[inline]
    fn pick(self, other: Self, wanted: std::cmp::Ordering) -> Self {
        let is_nan = |value: &Self| value.partial_cmp(value).is_none();
        if is_nan(&other) || !is_nan(&self) && other.partial_cmp(&self) == Some(wanted) {
            other
        } else {
            self
        }
    }
}

macro_rules! wide {
    ($type:ty: $one:expr, |$a:ident, $b:ident| $plus:expr, $times:expr, $over:expr) => {
        impl Wide for $type {
            const ONE: Self = $one;

            #[inline]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }

            #[inline]
            fn over(self, $b: usize) -> Self {
                let $a = self;
                $over
            }
        }
    };
}

wide!(i128: 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b), a / b as i128);
wide!(f32: 1.0, |a, b| a + b, a * b, a / b as f32);
wide!(f64: 1.0, |a, b| a + b, a * b, a / b as f64);
wide!([f32; 2]: [1.0, 0.0], |a, b| [a[0] + b[0], a[1] + b[1]], [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]], a.map(|part| part.over(b)));
wide!([f64; 2]: [1.0, 0.0], |a, b| [a[0] + b[0], a[1] + b[1]], [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]], a.map(|part| part.over(b)));

pub(crate) struct E4m3;
pub(crate) struct E5m2;

macro_rules! terms {
    ($($type:ty),* => $wide:ty, $len:expr, |$bytes:ident, $value:ident| $load:expr, $store:expr) => {$(
        impl Term for $type {
            const LEN: usize = $len;
            type Wide = $wide;

            #[inline]
            fn load($bytes: &[u8]) -> $wide { $load }

            #[inline]
            fn store($value: $wide, $bytes: &mut [u8]) { $store }
        }
    )*};
}

terms!(u8, u16, u32, u64, i8, i16, i32, i64 => i128, size_of::<Self>(), |bytes, value| <Self as Number>::load(bytes).into(), <Self as Number>::store(value as Self, bytes));
terms!(f16, bf16, f32, f64 => <Self as Number>::Wide, size_of::<Self>(), |bytes, value| <Self as Number>::load(bytes), <Self as Number>::store(value, bytes));
terms!([f32; 2], [f64; 2] => Self, size_of::<Self>(), |bytes, value| load_parts(bytes), store_parts(value, bytes));
terms!(E4m3 => f32, 1, |bytes, value| Float::without_infinities(4, 3).widen(bytes[0]), bytes[0] = Float::without_infinities(4, 3).narrow(value));
terms!(E5m2 => f32, 1, |bytes, value| Float::ieee(5, 2).widen(bytes[0]), bytes[0] = Float::ieee(5, 2).narrow(value));

#[inline]
fn load_parts<T: Number<Wide = T>>(bytes: &[u8]) -> [T; 2] {
    let (real, imaginary) = bytes.split_at(size_of::<T>());
    [real, imaginary].map(T::load)
}

#[inline]
fn store_parts<T: Number<Wide = T>>(parts: [T; 2], bytes: &mut [u8]) {
    bytes
        .chunks_exact_mut(size_of::<T>())
        .zip(parts)
        .for_each(|(bytes, part)| T::store(part, bytes));
}

/// Work that is generic over a [`Term`].
pub(crate) trait ForTerm {
    type Output;

    fn run<T: Term>(self) -> Self::Output;
}

pub(crate) fn for_dtype<W: ForTerm>(dtype: DType, work: W) -> Result<W::Output> {
    macro_rules! dispatch {
        ($($dtype:pat => $type:ty),*) => {
            match dtype {
                $($dtype => Ok(work.run::<$type>()),)*
                _ => Err(Error::unsupported(format_args!("reducing {dtype} values"))),
            }
        };
    }
    use DType::*;
    dispatch!(
        Bool | U8 => u8, U16 => u16, U32 => u32, U64 => u64, I8 => i8, I16 => i16, I32 => i32, I64 => i64,
        F8E4M3 => E4m3, F8E5M2 => E5m2, F16 => f16, BF16 => bf16, F32 => f32, F64 => f64,
        C64 => [f32; 2], C128 => [f64; 2]
    )
}

/// The arithmetic that a reduction comes to on this dtype.
pub(crate) fn arithmetic(reduction: Reduction, dtype: DType) -> Result<Reduction> {
    use Reduction::*;
    match (reduction, dtype) {
        (Sum | Max | Any, DType::Bool) => Ok(Max),
        (Prod | Min | Avg | All, DType::Bool) => Ok(Min),
        (Sum | Max | Min | Prod | Avg, _) => Ok(reduction),
        _ => Err(Error::unsupported(format_args!(
            "the reduction {reduction} of {dtype} values"
        ))),
    }
}
