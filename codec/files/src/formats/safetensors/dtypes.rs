//! The names that safetensors has for varwire's dtypes.

use safetensors::tensor::Dtype as Code;
use varwire_core::{DType, Error, Result};

/// A dtype that is not listed here cannot be read from safetensors or written to them.
const CODES: &[(DType, Code)] = &[
    (DType::Bool, Code::BOOL),
    (DType::U8, Code::U8),
    (DType::U16, Code::U16),
    (DType::U32, Code::U32),
    (DType::U64, Code::U64),
    (DType::I8, Code::I8),
    (DType::I16, Code::I16),
    (DType::I32, Code::I32),
    (DType::I64, Code::I64),
    (DType::F16, Code::F16),
    (DType::BF16, Code::BF16),
    (DType::F32, Code::F32),
    (DType::F64, Code::F64),
    (DType::C64, Code::C64),
    (DType::F8E4M3, Code::F8_E4M3),
    (DType::F8E5M2, Code::F8_E5M2),
    (DType::F8E8M0, Code::F8_E8M0),
    (DType::F8E4M3FNUZ, Code::F8_E4M3FNUZ),
    (DType::F8E5M2FNUZ, Code::F8_E5M2FNUZ),
    (DType::F4E2M1, Code::F4),
    (DType::F6E2M3, Code::F6_E2M3),
    (DType::F6E3M2, Code::F6_E3M2),
];

/// The dtype that `code` stands for. Fails if varwire has none.
pub fn dtype_of(code: Code) -> Result<DType> {
    match CODES.iter().find(|(_, listed)| *listed == code) {
        Some(&(dtype, _)) => Ok(dtype),
        None => Err(Error::unsupported(format_args!("dtype {code}"))),
    }
}

/// The code for `dtype`. Fails if safetensors has none.
pub fn code_of(dtype: DType) -> Result<Code> {
    match CODES.iter().find(|(listed, _)| *listed == dtype) {
        Some(&(_, code)) => Ok(code),
        None => Err(Error::unrepresentable(format_args!(
            "safetensors has no dtype {dtype}"
        ))),
    }
}
