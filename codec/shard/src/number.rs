//! Converts between the bytes of a tensor's elements and the numbers that they are reduced in.
//!
//! A dtype is known only at run time, but the loops over its elements must be compiled for one type
//! to be fast. So those loops are written as a generic [`Job`], and [`run_job`] picks the
//! [`Encoding`] that fits the dtype.

use std::marker::PhantomData;

use varwire_core::number::{Component, Float, Number};
use varwire_core::{DType, Error, Result, bf16, f16};

use crate::accumulator::{Accumulator, Complex};

/// The size of the largest element that has an [`Encoding`]: a complex number of two `f64`.
pub(crate) const MAX_ELEMENT_LEN: usize = 16;

/// How the elements of one dtype are stored.
pub(crate) trait Encoding: Copy {
    /// The size of one element.
    const LEN: usize;

    /// The type that reductions of these elements are computed in.
    type Wide: Accumulator;

    /// Reads an element from exactly `LEN` bytes.
    fn load(self, bytes: &[u8]) -> Self::Wide;

    /// Rounds or wraps `value` to an element, and writes that to exactly `LEN` bytes.
    fn store(self, value: Self::Wide, bytes: &mut [u8]);
}

/// Work on elements of any dtype. It stands in for a closure, which cannot be generic.
pub(crate) trait Job {
    fn run<E: Encoding>(self, encoding: E);
}

/// Runs `job` with the encoding of `dtype`. Fails if its elements have no arithmetic.
pub(crate) fn run_job(dtype: DType, job: impl Job) -> Result<()> {
    let component = dtype.component();
    let component_count = dtype.bits() / component.bits();
    match (component_count, component) {
        (1, Component::Bool) => job.run(Integer::<u8>(PhantomData)),
        (1, Component::Unsigned { bits: 8 }) => job.run(Integer::<u8>(PhantomData)),
        (1, Component::Unsigned { bits: 16 }) => job.run(Integer::<u16>(PhantomData)),
        (1, Component::Unsigned { bits: 32 }) => job.run(Integer::<u32>(PhantomData)),
        (1, Component::Unsigned { bits: 64 }) => job.run(Integer::<u64>(PhantomData)),
        (1, Component::Signed { bits: 8 }) => job.run(Integer::<i8>(PhantomData)),
        (1, Component::Signed { bits: 16 }) => job.run(Integer::<i16>(PhantomData)),
        (1, Component::Signed { bits: 32 }) => job.run(Integer::<i32>(PhantomData)),
        (1, Component::Signed { bits: 64 }) => job.run(Integer::<i64>(PhantomData)),

        (1, Component::Float(float)) if float.bits() == 8 => job.run(ByteFloat(float)),
        (1, Component::F16) => job.run(NativeFloat::<f16>(PhantomData)),
        (1, Component::BF16) => job.run(NativeFloat::<bf16>(PhantomData)),
        (1, Component::F32) => job.run(NativeFloat::<f32>(PhantomData)),
        (1, Component::F64) => job.run(NativeFloat::<f64>(PhantomData)),

        (2, Component::F16) => job.run(FloatPair::<f16>(PhantomData)),
        (2, Component::BF16) => job.run(FloatPair::<bf16>(PhantomData)),
        (2, Component::F32) => job.run(FloatPair::<f32>(PhantomData)),
        (2, Component::F64) => job.run(FloatPair::<f64>(PhantomData)),

        _ => return Err(Error::unsupported(format_args!("reducing {dtype} values"))),
    }
    Ok(())
}

/// An integer of the Rust type `T`.
#[derive(Clone, Copy)]
struct Integer<T>(PhantomData<T>);

impl<T: Number<Wide = T> + Into<i128>> Encoding for Integer<T> {
    const LEN: usize = size_of::<T>();
    type Wide = i128;

    #[inline]
    fn load(self, bytes: &[u8]) -> i128 {
        T::load(bytes).into()
    }

    #[inline]
    fn store(self, value: i128, bytes: &mut [u8]) {
        // Keeping only the low bytes wraps the value, whether it is signed or not.
        bytes.copy_from_slice(&value.to_le_bytes()[..Self::LEN]);
    }
}

/// A float of one byte. Rust has no type for those, so it goes by its layout.
#[derive(Clone, Copy)]
struct ByteFloat(Float);

impl Encoding for ByteFloat {
    const LEN: usize = 1;
    type Wide = f32;

    #[inline]
    fn load(self, bytes: &[u8]) -> f32 {
        self.0.widen(bytes[0])
    }

    #[inline]
    fn store(self, value: f32, bytes: &mut [u8]) {
        bytes[0] = self.0.narrow(value);
    }
}

/// A float of the Rust type `T`.
#[derive(Clone, Copy)]
struct NativeFloat<T>(PhantomData<T>);

impl<T: Number<Wide: Accumulator>> Encoding for NativeFloat<T> {
    const LEN: usize = size_of::<T>();
    type Wide = T::Wide;

    #[inline]
    fn load(self, bytes: &[u8]) -> T::Wide {
        T::load(bytes)
    }

    #[inline]
    fn store(self, value: T::Wide, bytes: &mut [u8]) {
        T::store(value, bytes);
    }
}

/// A complex number: two floats of the Rust type `T`, the real part first.
#[derive(Clone, Copy)]
struct FloatPair<T>(PhantomData<T>);

impl<T: Number> Encoding for FloatPair<T>
where
    Complex<T::Wide>: Accumulator,
{
    const LEN: usize = 2 * size_of::<T>();
    type Wide = Complex<T::Wide>;

    #[inline]
    fn load(self, bytes: &[u8]) -> Self::Wide {
        let (real, imaginary) = bytes.split_at(size_of::<T>());
        Complex {
            real: T::load(real),
            imaginary: T::load(imaginary),
        }
    }

    #[inline]
    fn store(self, value: Self::Wide, bytes: &mut [u8]) {
        let (real, imaginary) = bytes.split_at_mut(size_of::<T>());
        T::store(value.real, real);
        T::store(value.imaginary, imaginary);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reports the size of an element, as its encoding has it.
    struct MeasureLen<'a>(&'a mut usize);

    impl Job for MeasureLen<'_> {
        fn run<E: Encoding>(self, _: E) {
            *self.0 = E::LEN;
        }
    }

    #[test]
    fn every_dtype_with_a_zero_has_an_encoding_of_its_size() {
        for &dtype in DType::ALL {
            let mut len = 0;
            if run_job(dtype, MeasureLen(&mut len)).is_err() {
                assert_eq!(dtype.component(), Component::PowerOfTwo);
                continue;
            }
            assert_eq!(len, dtype.element_len(), "{dtype}");
            assert!(len <= MAX_ELEMENT_LEN, "{dtype}");
        }
    }
}
