//! The frame's codes for dtypes and encodings.

use varwire_core::{DType, Error, ErrorKind, Result};

use super::schema;
use crate::section::Encoding;

/// Pairs each of these dtypes with the value of the same name in the schema.
macro_rules! dtype_codes {
    ($($name:ident),* $(,)?) => {
        #[inline(always)]
        pub(super) fn dtype_code(dtype: DType) -> Result<schema::DType> {
            match dtype {
                $(DType::$name => Ok(schema::DType::$name),)*
                _ => Err(Error::unrepresentable(format_args!("the frame has no dtype {dtype:?}"))),
            }
        }

        #[inline(always)]
        pub(super) fn dtype_of(code: u8) -> Result<DType> {
            match schema::DType(code) {
                $(schema::DType::$name => Ok(DType::$name),)*
                _ => Err(unknown_code("dtype", code)),
            }
        }
    };
}

dtype_codes! {
    Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128, F8E4M3, F8E5M2,
    F8E8M0, F8E4M3FNUZ, F8E5M2FNUZ, F4E2M1, F6E2M3, F6E3M2,
}

#[inline(always)]
pub(super) fn encoding_code(encoding: Encoding) -> schema::Encoding {
    match encoding {
        Encoding::Raw => schema::Encoding::Raw,
        Encoding::Chunks => schema::Encoding::Chunks,
    }
}

#[inline(always)]
pub(super) fn encoding_of(code: u8) -> Result<Encoding> {
    match schema::Encoding(code) {
        schema::Encoding::Raw => Ok(Encoding::Raw),
        schema::Encoding::Chunks => Ok(Encoding::Chunks),
        _ => Err(unknown_code("encoding", code)),
    }
}

#[cold]
pub(super) fn unknown_code(what: &'static str, code: u8) -> Error {
    let code = code.into();
    ErrorKind::UnknownCode { what, code }.into()
}
