//! Single numbers and elements of any dtype, for printing and statistics.
//!
//! Everything here works from a dtype's [`Component`], the kind of number that its elements are
//! made of. So a new dtype needs no change in the tool.

use std::fmt;

use serde::{Serialize, Serializer};
use varwire::number::{Component, Float, power_of_two};
use varwire::{DType, bf16, f16};

/// One number, held exactly. A complex element is two of them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    Integer(i128),
    /// An `f32` or a narrower float. It is kept apart from `Double` so that it prints no digits
    /// that it lacks.
    Single(f32),
    Double(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Debug` gives a whole float its `.0`, and a very large or small one an exponent.
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

/// JSON has no NaN or infinity, so those are the strings `"NaN"`, `"inf"` and `"-inf"`.
impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Self::Integer(value) = *self {
            return serializer.serialize_i128(value);
        }
        let value = self.to_f64();
        if value.is_finite() {
            serializer.serialize_f64(value)
        } else {
            serializer.collect_str(self)
        }
    }
}

/// One element of a tensor, as the tool shows it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Element {
    Bool(bool),
    Number(Scalar),
    /// Several numbers, such as the real and the imaginary part of a complex element.
    Parts(Vec<Scalar>),
}

impl Element {
    /// Every element of a tensor's `values`, in order.
    pub fn all(dtype: DType, values: &[u8]) -> impl Iterator<Item = Self> + Clone {
        let element_count = values.len() / dtype.group_len() * dtype.group_count();
        (0..element_count).map(move |position| Self::at(dtype, values, position))
    }

    /// The element at `position` in `values`, which must have that many.
    pub fn at(dtype: DType, values: &[u8], position: usize) -> Self {
        let group_len = dtype.group_len();
        let group_start = position / dtype.group_count() * group_len;
        let group = &values[group_start..][..group_len];
        if !dtype.is_sub_byte() {
            return Self::new(dtype, group);
        }

        let mut numbers = Vec::new();
        for_each_scalar(dtype, group, |scalar| numbers.push(scalar));
        Self::Number(numbers[position % dtype.group_count()])
    }

    /// The element that fills `bytes`, whose dtype is not sub-byte.
    pub fn new(dtype: DType, bytes: &[u8]) -> Self {
        debug_assert_eq!(bytes.len(), dtype.element_len());

        // A bool that is neither 0 nor 1 is shown as the integer that it stores.
        if dtype.component() == Component::Bool
            && let [byte @ (0 | 1)] = *bytes
        {
            return Self::Bool(byte == 1);
        }

        let mut parts = Vec::new();
        for_each_scalar(dtype, bytes, |scalar| parts.push(scalar));
        match parts[..] {
            [number] => Self::Number(number),
            _ => Self::Parts(parts),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Parts(parts) => {
                let parts: Vec<String> = parts.iter().map(Scalar::to_string).collect();
                write!(f, "({})", parts.join(", "))
            }
        }
    }
}

/// Visits the numbers in `bytes`, which are whole elements. For a sub-byte dtype they are whole
/// [groups](DType::group_len). A bool is the integer that it stores.
///
/// It takes a visitor so that the dtype is looked at once, and each kind of number gets its own
/// tight loop.
#[inline]
pub fn for_each_scalar(dtype: DType, bytes: &[u8], visit: impl FnMut(Scalar)) {
    debug_assert!(bytes.len().is_multiple_of(dtype.group_len()));
    match dtype.component() {
        Component::Bool => integers(bytes, u8::from_le_bytes, visit),
        Component::Unsigned { bits: 8 } => integers(bytes, u8::from_le_bytes, visit),
        Component::Unsigned { bits: 16 } => integers(bytes, u16::from_le_bytes, visit),
        Component::Unsigned { bits: 32 } => integers(bytes, u32::from_le_bytes, visit),
        Component::Unsigned { bits: 64 } => integers(bytes, u64::from_le_bytes, visit),
        Component::Signed { bits: 8 } => integers(bytes, i8::from_le_bytes, visit),
        Component::Signed { bits: 16 } => integers(bytes, i16::from_le_bytes, visit),
        Component::Signed { bits: 32 } => integers(bytes, i32::from_le_bytes, visit),
        Component::Signed { bits: 64 } => integers(bytes, i64::from_le_bytes, visit),
        Component::F16 => singles(bytes, f16::from_le_bytes, visit),
        Component::BF16 => singles(bytes, bf16::from_le_bytes, visit),
        Component::F32 => singles(bytes, f32::from_le_bytes, visit),
        Component::F64 => doubles(bytes, visit),
        Component::Float(float) if float.bits() == 8 => {
            singles(bytes, |[byte]| float.widen(byte), visit);
        }
        Component::Float(float) if dtype.is_sub_byte() => {
            packed_floats(bytes, float, visit);
        }
        Component::PowerOfTwo => singles(bytes, |[byte]| power_of_two(byte), visit),
        // No dtype is made of any other kind of number, as a test below checks. One that was would
        // be shown as its bytes.
        _ => integers(bytes, u8::from_le_bytes, visit),
    }
}

/// Visits integers of `LEN` bytes each.
#[inline]
fn integers<const LEN: usize, T: Into<i128>>(
    bytes: &[u8],
    decode: impl Fn([u8; LEN]) -> T,
    mut visit: impl FnMut(Scalar),
) {
    let (numbers, _) = bytes.as_chunks();
    for &number in numbers {
        visit(Scalar::Integer(decode(number).into()));
    }
}

/// Visits floats of `LEN` bytes each, which an `f32` holds exactly.
#[inline]
fn singles<const LEN: usize, T: Into<f32>>(
    bytes: &[u8],
    decode: impl Fn([u8; LEN]) -> T,
    mut visit: impl FnMut(Scalar),
) {
    let (numbers, _) = bytes.as_chunks();
    for &number in numbers {
        visit(Scalar::Single(decode(number).into()));
    }
}

/// Visits floats of less than a byte, which are packed from the lowest bit up.
#[inline]
fn packed_floats(bytes: &[u8], float: Float, mut visit: impl FnMut(Scalar)) {
    let mask = (1 << float.bits()) - 1;
    // The bits that have been read but not yet visited.
    let mut pending = 0u16;
    let mut pending_bits = 0;
    for &byte in bytes {
        pending |= u16::from(byte) << pending_bits;
        pending_bits += 8;
        while pending_bits >= float.bits() {
            visit(Scalar::Single(float.widen(pending as u8 & mask)));
            pending >>= float.bits();
            pending_bits -= float.bits();
        }
    }
}

#[inline]
fn doubles(bytes: &[u8], mut visit: impl FnMut(Scalar)) {
    let (numbers, _) = bytes.as_chunks();
    for &number in numbers {
        visit(Scalar::Double(f64::from_le_bytes(number)));
    }
}

/// The index, along each dim, of the element at a row-major position.
pub fn unravel(mut position: u64, shape: &[u64]) -> Vec<u64> {
    debug_assert!(!shape.contains(&0), "an empty tensor has no elements");
    let mut index = vec![0; shape.len()];
    for dim in (0..shape.len()).rev() {
        index[dim] = position % shape[dim];
        position /= shape[dim];
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The largest, smallest and special values of the OCP 8-bit floating point specification.
    #[test]
    fn reads_the_8_bit_floats() {
        let cases = [
            (DType::F8E4M3, 0x7E, "448.0"),
            (DType::F8E4M3, 0x01, "0.001953125"),
            (DType::F8E4M3, 0xB8, "-1.0"),
            (DType::F8E4M3, 0x7F, "NaN"),
            (DType::F8E5M2, 0x7B, "57344.0"),
            (DType::F8E5M2, 0x3C, "1.0"),
            (DType::F8E5M2, 0xFC, "-inf"),
            (DType::F8E5M2, 0x7D, "NaN"),
        ];
        for (dtype, byte, expected) in cases {
            assert_eq!(Element::new(dtype, &[byte]).to_string(), expected);
        }
    }

    #[test]
    fn reads_every_dtype_as_numbers_and_not_as_bytes() {
        for &dtype in DType::ALL_WITH_SUB_BYTE {
            // Eight elements take as many bytes as one takes bits.
            let eight_elements = vec![0; dtype.bits() as usize];

            let mut number_count = 0;
            for_each_scalar(dtype, &eight_elements, |_| number_count += 1);

            let expected_count = 8 * dtype.bits() / dtype.component().bits();
            assert_eq!(number_count, expected_count, "{dtype}");
        }
    }
}
