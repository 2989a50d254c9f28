//! Single numbers of any dtype, for printing and statistics.

use std::fmt;

use serde::{Serialize, Serializer};
use varwire::number::Float;
use varwire::{DType, bf16, f16};

/// One number, held exactly. A complex element is two of them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scalar {
    Integer(i128),
    /// Also the narrower floats. It is kept apart from `Double` to print no digits that it lacks.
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

/// Visits the numbers in `bytes`, which are whole elements. A bool is the integer that it stores.
#[inline]
pub fn for_each(dtype: DType, bytes: &[u8], mut visit: impl FnMut(Scalar)) {
    macro_rules! each {
        ($type:ty, $variant:ident, $convert:expr) => {
            for &element in bytes.as_chunks().0 {
                visit(Scalar::$variant($convert(<$type>::from_le_bytes(element))));
            }
        };
    }
    match dtype {
        DType::U16 => each!(u16, Integer, i128::from),
        DType::U32 => each!(u32, Integer, i128::from),
        DType::U64 => each!(u64, Integer, i128::from),
        DType::I8 => each!(i8, Integer, i128::from),
        DType::I16 => each!(i16, Integer, i128::from),
        DType::I32 => each!(i32, Integer, i128::from),
        DType::I64 => each!(i64, Integer, i128::from),
        DType::F8E4M3 => each!(u8, Single, |bits| Float::without_infinities(4, 3)
            .widen(bits)),
        DType::F8E5M2 => each!(u8, Single, |bits| Float::ieee(5, 2).widen(bits)),
        DType::F16 => each!(f16, Single, f16::to_f32),
        DType::BF16 => each!(bf16, Single, bf16::to_f32),
        DType::F32 | DType::C64 => each!(f32, Single, f32::from),
        DType::F64 | DType::C128 => each!(f64, Double, f64::from),
        _ => each!(u8, Integer, i128::from),
    }
}

/// The numbers in `bytes`.
pub fn collect(dtype: DType, bytes: &[u8]) -> Vec<Scalar> {
    let mut scalars = Vec::new();
    for_each(dtype, bytes, |scalar| scalars.push(scalar));
    scalars
}

/// One element as text.
pub fn element_text(dtype: DType, element: &[u8]) -> String {
    match (dtype, &collect(dtype, element)[..]) {
        (DType::Bool, [Scalar::Integer(bit @ (0 | 1))]) => (*bit == 1).to_string(),
        (_, [real, imaginary]) => format!("({real}, {imaginary})"),
        (_, scalars) => scalars.iter().map(Scalar::to_string).collect(),
    }
}

/// The index of the element at a row-major position.
pub fn unravel(mut position: u64, shape: &[u64]) -> Vec<u64> {
    let mut index = shape.to_vec();
    for dim in index.iter_mut().rev() {
        (*dim, position) = (position % *dim, position / *dim);
    }
    index
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
        match *self {
            _ if !self.to_f64().is_finite() => serializer.collect_str(self),
            Self::Integer(value) => serializer.serialize_i128(value),
            _ => serializer.serialize_f64(self.to_f64()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The largest, smallest and special values of the OCP 8-bit floating point specification.
    #[test]
    fn reads_the_8_bit_floats() {
        let text = |dtype, bytes: &[u8]| {
            bytes
                .iter()
                .map(|&b| element_text(dtype, &[b]))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            text(DType::F8E4M3, &[0x7E, 0x01, 0xB8, 0x7F]),
            ["448.0", "0.001953125", "-1.0", "NaN"]
        );
        assert_eq!(
            text(DType::F8E5M2, &[0x7B, 0x3C, 0xFC, 0x7D]),
            ["57344.0", "1.0", "-inf", "NaN"]
        );
    }
}
