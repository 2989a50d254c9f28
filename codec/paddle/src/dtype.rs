//! The numbers that stand for dtypes in Paddle's headers, saved tensors and protobuf programs.
//!
//! A dtype needs a row here only if Paddle has a code for it. Encoders refuse any other dtype.

use varwire_core::{DType, Error, ErrorKind, Result};

/// Makes the conversions in both directions from the rows of the table.
macro_rules! codes {
    ($($dtype:ident = $code:literal,)*) => {
        /// The dtype that `code` stands for. Fails if the table has no such code.
        #[inline]
        pub(crate) fn from_code(code: i64) -> Result<DType> {
            match code {
                $($code => Ok(DType::$dtype),)*
                _ => Err(ErrorKind::UnknownCode { what: "dtype", code }.into()),
            }
        }

        /// The code that stands for `dtype`. Fails if Paddle has none.
        #[inline]
        pub(crate) fn to_code(dtype: DType) -> Result<i64> {
            match dtype {
                $(DType::$dtype => Ok($code),)*
                _ => Err(no_code(dtype)),
            }
        }
    };
}

// These are the values of `VariableMessage.Type` in `format-spec/proto/paddle.proto`.
codes! {
    Bool = 0,
    I16 = 1,
    I32 = 2,
    I64 = 3,
    F16 = 4,
    F32 = 5,
    F64 = 6,
    U8 = 20,
    I8 = 21,
    BF16 = 22,
    C64 = 23,
    C128 = 24,
    F8E4M3 = 32,
    F8E5M2 = 33,
    U16 = 36,
    U32 = 37,
    U64 = 38,
}

/// Whether a Paddle process can receive `dtype`. It sends and loads every dtype of the table, but
/// on receiving any other than these it throws, misreads the values or overwrites its heap.
#[inline]
pub(crate) fn is_receivable(dtype: DType) -> bool {
    matches!(
        dtype,
        DType::Bool | DType::I32 | DType::I64 | DType::F32 | DType::F64
    )
}

#[cold]
fn no_code(dtype: DType) -> Error {
    Error::unrepresentable(format_args!("Paddle has no code for dtype {dtype}"))
}
