//! Compares a record of saved tensors with the parameter that a program declares in its place.

use varwire_core::Description;
use varwire_paddle::saved::Parameter;

use crate::text::escape;

/// How well a record agrees with its parameter. Later variants are better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    /// They differ in their number of elements.
    None,
    /// They have as many elements, but the dtype or the shape differs. Paddle's quantisers write
    /// such files, and Paddle loads what the record says.
    ElementCount,
    Exact,
}

impl Agreement {
    /// A dtype or shape that the parameter does not declare agrees with any.
    pub fn of(parameter: &Parameter, record: &Description) -> Self {
        let declared_dtype = parameter.dtype.unwrap_or(record.dtype());
        let declared_shape = parameter.shape.as_deref().unwrap_or(record.shape());
        if declared_dtype == record.dtype() && declared_shape == record.shape() {
            Self::Exact
        } else if element_count(declared_shape) == element_count(record.shape()) {
            Self::ElementCount
        } else {
            Self::None
        }
    }
}

/// Gives text such as `w is i8 [4, 2] and not f32 [4, 2]`.
pub fn describe_difference(parameter: &Parameter, record: &Description) -> String {
    let name = escape(&parameter.name);
    let dtype = record.dtype();
    let shape = record.shape();
    let declared_dtype = parameter.dtype.unwrap_or(dtype);
    let declared_shape = parameter.shape.as_deref().unwrap_or(shape);
    format!("{name} is {dtype} {shape:?} and not {declared_dtype} {declared_shape:?}")
}

/// It saturates, since nothing has checked a program's shapes for overflow.
fn element_count(shape: &[u64]) -> u64 {
    let mut count = 1u64;
    for &dim in shape {
        count = count.saturating_mul(dim);
    }
    count
}
