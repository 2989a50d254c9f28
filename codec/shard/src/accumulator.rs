//! The types that a running sum, product or extreme is kept in while terms are reduced.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

/// A number with the arithmetic that reductions need.
pub(crate) trait Accumulator: Copy + PartialOrd {
    fn one() -> Self;

    fn plus(self, other: Self) -> Self;

    fn times(self, other: Self) -> Self;

    /// Turns the sum of `count` terms into their mean.
    fn divided_by(self, count: usize) -> Self;

    /// The greater of the two, or a NaN if either is one.
    #[inline]
    fn maximum(self, other: Self) -> Self {
        extreme(self, other, Ordering::Greater)
    }

    /// The lesser of the two, or a NaN if either is one.
    #[inline]
    fn minimum(self, other: Self) -> Self {
        extreme(self, other, Ordering::Less)
    }
}

/// Returns `candidate` if it lies beyond `best` in `direction`, and otherwise `best`. A NaN wins
/// over any number, and the later of two NaNs wins.
#[inline]
fn extreme<T: PartialOrd>(best: T, candidate: T, direction: Ordering) -> T {
    if is_nan(&candidate) {
        return candidate;
    }
    if !is_nan(&best) && candidate.partial_cmp(&best) == Some(direction) {
        candidate
    } else {
        best
    }
}

/// Only a NaN cannot be compared with itself.
#[inline]
fn is_nan<T: PartialOrd>(value: &T) -> bool {
    value.partial_cmp(value).is_none()
}

/// All integers are accumulated in `i128`. A sum of 64-bit terms cannot overflow there, so their
/// mean is exact.
impl Accumulator for i128 {
    #[inline]
    fn one() -> Self {
        1
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }

    #[inline]
    fn divided_by(self, count: usize) -> Self {
        self / count as Self
    }
}

macro_rules! impl_accumulator_for_float {
    ($float:ty) => {
        impl Accumulator for $float {
            #[inline]
            fn one() -> Self {
                1.0
            }

            #[inline]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                self * other
            }

            #[inline]
            fn divided_by(self, count: usize) -> Self {
                self / count as Self
            }
        }
    };
}

impl_accumulator_for_float!(f32);
impl_accumulator_for_float!(f64);

/// A complex number. The derived order compares the real parts first, as NumPy does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Complex<T> {
    pub(crate) real: T,
    pub(crate) imaginary: T,
}

impl<T> Accumulator for Complex<T>
where
    T: Accumulator + From<f32> + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    #[inline]
    fn one() -> Self {
        Self {
            real: T::from(1.0),
            imaginary: T::from(0.0),
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self {
            real: self.real + other.real,
            imaginary: self.imaginary + other.imaginary,
        }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        Self {
            real: self.real * other.real - self.imaginary * other.imaginary,
            imaginary: self.real * other.imaginary + self.imaginary * other.real,
        }
    }

    #[inline]
    fn divided_by(self, count: usize) -> Self {
        Self {
            real: self.real.divided_by(count),
            imaginary: self.imaginary.divided_by(count),
        }
    }
}
