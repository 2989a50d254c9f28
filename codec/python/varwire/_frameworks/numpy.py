"""NumPy's arrays. The dtypes that it lacks come from the package ml_dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._varwire import View
from . import ML_DTYPES_NAMES, NAMES, NUMPY_NAMES, no_such_dtype

NAME = "np"
TYPES: tuple[type, ...] = (np.ndarray, np.generic)

# These are used for each tensor, so they are looked up only once.
ndarray = np.ndarray
view_of_array = View.of_array

_ours_by_name = {theirs: ours for ours, theirs in NAMES.items()}
_dtypes = {ours: np.dtype(theirs) for ours, theirs in NUMPY_NAMES.items()}
_ours_by_dtype = {dtype: ours for ours, dtype in _dtypes.items()}


def view_of(tensor: Any) -> View:
    if type(tensor) is not ndarray:
        if isinstance(tensor, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask")
        if isinstance(tensor, np.generic):
            return view_of(np.asarray(tensor)).read_only()
        tensor = np.asarray(tensor)

    dtype = _ours_by_dtype.get(tensor.dtype)
    if dtype is None:
        dtype = name_of(tensor.dtype)
        if not tensor.dtype.isnative:
            return view_of(tensor.astype(tensor.dtype.newbyteorder())).read_only()
        _ours_by_dtype[tensor.dtype] = dtype
    return view_of_array(tensor, dtype)


def name_of(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _ours_by_name:
        raise TypeError(f"varwire has no dtype for {dtype}")
    return _ours_by_name[dtype.name]


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) is np.ndarray and tensor.dtype.isnative and tensor.dtype.name in _ours_by_name
    )


def mark_written(tensor: Any) -> None:
    pass


def tensor_of(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
    try:
        their_dtype = _dtypes[dtype]
    except KeyError:
        their_dtype = _dtypes[dtype] = extra_dtype(dtype)
    return ndarray(shape, their_dtype, memory)


def extra_dtype(dtype: str) -> np.dtype[Any]:
    if dtype not in ML_DTYPES_NAMES:
        raise no_such_dtype("NumPy", dtype)
    try:
        import ml_dtypes
    except ImportError:
        raise no_such_dtype("NumPy", dtype, "; install ml_dtypes") from None
    return np.dtype(getattr(ml_dtypes, ML_DTYPES_NAMES[dtype]))


def to_device(tensor: Any, device: Any) -> Any:
    raise ValueError(f"NumPy's arrays cannot be on {device}")


def gpu_allocator(device: Any) -> None:
    return None
