//! The status codes that the stand-in returns, with the values that they have in `cuda.h`.

use std::ffi::CStr;

/// A `CUresult`.
pub type Status = u32;

/// The result of a call, whose error is a status other than success.
pub type Outcome<T = ()> = Result<T, Status>;

pub const SUCCESS: Status = 0;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const NO_BINARY_FOR_GPU: Status = 209;
pub const NOT_FOUND: Status = 500;
pub const NOT_READY: Status = 600;
pub const STREAM_CAPTURE_INVALIDATED: Status = 901;
pub const UNKNOWN: Status = 999;

/// CUDA's name for a status, if it is one of the above.
pub fn name(status: Status) -> Option<&'static CStr> {
    match status {
        SUCCESS => Some(c"CUDA_SUCCESS"),
        INVALID_VALUE => Some(c"CUDA_ERROR_INVALID_VALUE"),
        OUT_OF_MEMORY => Some(c"CUDA_ERROR_OUT_OF_MEMORY"),
        NO_BINARY_FOR_GPU => Some(c"CUDA_ERROR_NO_BINARY_FOR_GPU"),
        NOT_FOUND => Some(c"CUDA_ERROR_NOT_FOUND"),
        NOT_READY => Some(c"CUDA_ERROR_NOT_READY"),
        STREAM_CAPTURE_INVALIDATED => Some(c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"),
        UNKNOWN => Some(c"CUDA_ERROR_UNKNOWN"),
        _ => None,
    }
}
