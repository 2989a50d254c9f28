//! Paddle's dtype codes.

use varwire_core::{DType, Error, ErrorKind, Result};

macro_rules! codes {
    ($($dtype:ident $code:literal),*) => {
        #[inline]
        pub(crate) fn from_code(code: i64) -> Result<DType> {
            match code {
                $($code => Ok(DType::$dtype),)*
                _ => Err(ErrorKind::UnknownCode { what: "dtype", code }.into()),
            }
        }

        #[inline]
        pub(crate) fn to_code(dtype: DType) -> Result<u64> {
            match dtype {
                $(DType::$dtype => Ok($code),)*
                _ => Err(Error::unrepresentable(format_args!("Paddle has no code for dtype {dtype}"))),
            }
        }
    };
}

codes! {
    Bool 0, I16 1, I32 2, I64 3, F16 4, F32 5, F64 6, U8 20, I8 21, BF16 22, C64 23, C128 24,
    F8E4M3 32, F8E5M2 33, U16 36, U32 37, U64 38
}
