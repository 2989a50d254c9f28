"""An adapter for each framework, as `_tensors.Adapter` describes it."""

from .._errors import Error

# For each dtype, its name in NumPy.
NUMPY_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
# The same in ml_dtypes. It has fp4 and fp6 too, but gives each element a whole byte.
ML_DTYPES_NAMES = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
}
# PyTorch and Paddle use the same names.
NAMES = NUMPY_NAMES | ML_DTYPES_NAMES


def no_such_dtype(framework: str, dtype: str, advice: str = "") -> Error:
    return Error(f"{framework} has no dtype for {dtype}{advice}", "unsupported")
