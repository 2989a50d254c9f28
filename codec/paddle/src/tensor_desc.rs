//! `TensorDesc`, the protobuf message that gives a dtype and a shape in saved tensors and programs.

use prost::Message;
use varwire_core::{DType, Description, Limits, Result, check_limit};

use crate::dtype;
use crate::proto::{Fields, derived};

/// The field number of [`TensorDesc::dims`].
const DIMS: u32 = 2;

/// The message, as `format-spec/paddle-saved.md` specifies it.
#[derive(Message)]
pub(crate) struct TensorDesc {
    /// The dtype's code, which is required. Paddle declares an enum, but prost would cut that to 32
    /// bits, and so turn some unknown codes into known ones.
    #[prost(int64, optional, tag = "1")]
    data_type: Option<i64>,
    /// In a program, a dim of -1 is one whose size is not known.
    #[prost(int64, repeated, packed = "false", tag = "2")]
    pub(crate) dims: Vec<i64>,
}

impl TensorDesc {
    /// The dtype and the shape of a variable. Fails if Paddle has no code for the dtype.
    pub(crate) fn of(description: &Description) -> Result<Self> {
        Ok(Self {
            data_type: Some(dtype::to_code(description.dtype())?),
            dims: description.shape().iter().map(|&dim| dim as i64).collect(),
        })
    }

    /// Decodes a `message` that is a `TensorDesc`.
    pub(crate) fn read(message: Fields<'_>, limits: &Limits) -> Result<Self> {
        Self::read_enclosing(message, &[], limits)
    }

    /// Decodes a `message` whose only repeated field is the dims of a nested `TensorDesc`. `path`
    /// lists the numbers of the fields that lead to that, the outermost first.
    pub(crate) fn read_enclosing<M: Message + Default>(
        message: Fields<'_>,
        path: &[u32],
        limits: &Limits,
    ) -> Result<M> {
        let mut dim_count = 0;
        count_dims(message, path, limits, &mut dim_count)?;
        derived::decode(message, dim_count * derived::INTEGER_LEN)
    }

    /// The dtype. Fails if its code is missing or unknown.
    pub(crate) fn dtype(&self) -> Result<DType> {
        let code = derived::required(self.data_type, "data_type")?;
        dtype::from_code(code)
    }
}

/// Adds the dims of the `TensorDesc` at `path` to `dim_count`, and fails at the first that is over
/// the limit. Protobuf merges a nested message that occurs twice, so every occurrence counts.
fn count_dims(
    mut message: Fields<'_>,
    path: &[u32],
    limits: &Limits,
    dim_count: &mut u64,
) -> Result<()> {
    if let Some((&number, inner_path)) = path.split_first() {
        while let Some(nested) = message.next_numbered(number)? {
            count_dims(nested.message()?, inner_path, limits, dim_count)?;
        }
        return Ok(());
    }

    while let Some(dims) = message.next_numbered(DIMS)? {
        dims.each_integer(|_| {
            *dim_count += 1;
            check_limit!(limits, max_rank, *dim_count)
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use varwire_core::ErrorKind;

    use super::*;

    fn read(message: &[u8]) -> Result<TensorDesc> {
        TensorDesc::read(Fields::new(message, 100), &Limits::default())
    }

    #[test]
    fn packed_dims_are_refused_at_the_first_that_is_over_the_limit() {
        // The dtype f32, and then 127 packed dims.
        let mut message = vec![0x08, 5, 0x12, 127];
        message.extend([1; 127]);

        let error = read(&message).unwrap_err();

        assert!(matches!(
            error.kind(),
            ErrorKind::OverLimit { value: 33, .. }
        ));
        assert_eq!(error.offset(), Some(100 + 4 + 32));
    }

    #[test]
    fn a_dtype_that_is_missing_is_not_taken_for_code_0() {
        let error = read(&[0x10, 3]).unwrap().dtype().unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::MissingField("data_type")));
    }

    #[test]
    fn a_dtype_code_is_not_cut_to_32_bits() {
        // The code is 2^32 + 5, and 5 is f32.
        let message = [0x08, 0x85, 0x80, 0x80, 0x80, 0x10];
        let error = read(&message).unwrap().dtype().unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::UnknownCode { .. }));
    }

    #[test]
    fn an_error_of_derived_code_points_at_the_start_of_the_message() {
        // A dim, and then a dtype that is a string.
        let error = read(&[0x10, 3, 0x0A, 0]).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Malformed(_)));
        assert_eq!(error.offset(), Some(100));
    }
}
