"""Paddle's tensors, from version 2.6 on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle.base import core

from .._kinds import Kind, LoDTensor, SelectedRows
from .._tensors import converted
from .._tensors import view_of as view_of_any
from .._varwire import View
from . import NAMES, no_such_dtype, numpy

NAME = "paddle"
# The tensor of static graphs and scopes, which Paddle 3 has renamed.
DenseTensor = getattr(core, "DenseTensor", None) or core.LoDTensor
TYPES: tuple[type, ...] = (paddle.Tensor, DenseTensor, core.SelectedRows)

_dtypes = {
    ours: getattr(paddle, theirs) for ours, theirs in NAMES.items() if hasattr(paddle, theirs)
}
_ours_by_dtype = {dtype: ours for ours, dtype in _dtypes.items()}


def view_of(tensor: Any) -> View | Kind:
    if isinstance(tensor, core.SelectedRows):
        return SelectedRows(tensor.get_tensor(), tensor.rows(), tensor.height())
    if isinstance(tensor, DenseTensor):
        if not tensor._is_initialized():
            raise TypeError("the tensor has no values yet")
        return with_lod(paddle.Tensor(tensor), tensor.lod())
    if tensor.is_selected_rows():
        return view_of(tensor.get_selected_rows())
    if not tensor.is_dense():
        raise TypeError("varwire has no kind of tensor for Paddle's sparse and dist tensors")
    return with_lod(tensor, tensor.get_tensor().lod())


def with_lod(tensor: Any, lod: list[list[int]]) -> View:
    view = view_of_values(tensor)
    return view.with_lod(lod) if lod else view


def view_of_values(tensor: Any) -> View:
    dtype = _ours_by_dtype.get(tensor.dtype)
    if dtype is None:
        raise TypeError(f"varwire has no dtype for {tensor.dtype}")
    shape = tensor.shape
    count = math.prod(shape)
    if count == 0:
        return View.at(None, 0, 0, dtype, shape, 0, [0] * len(shape))
    if not tensor._is_initialized():
        raise TypeError("the tensor has no values yet")
    is_on_gpu = tensor.place.is_gpu_place() and not paddle.is_compiled_with_rocm()
    if not is_on_gpu and not tensor.place.is_cpu_place():
        return view_of_values(tensor.detach().cpu()).read_only()
    if not tensor.is_contiguous():
        # `contiguous` changes the tensor that it is called on.
        return view_of_values(tensor.detach().contiguous()).read_only()

    # A tensor's memory can be replaced, and this one keeps the present memory alive.
    owner = DenseTensor()
    owner._share_data_with(tensor.get_tensor())
    if is_on_gpu:
        ordinal = tensor.place.gpu_device_id()
        stream = paddle.device.cuda.current_stream(ordinal).cuda_stream
        return View.on_gpu(owner, ordinal, tensor.data_ptr(), stream, dtype, shape)
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    byte_len = count * tensor.element_size()
    return View.at(owner, tensor.data_ptr(), byte_len, dtype, shape, 0, strides)


def is_plain(tensor: Any) -> bool:
    if type(tensor) is not paddle.Tensor or not tensor.is_dense():
        return False
    return tensor.place.is_cpu_place() and tensor.stop_gradient and not tensor.get_tensor().lod()


def mark_written(tensor: Any) -> None:
    if isinstance(tensor, paddle.Tensor) and tensor.is_dense():
        tensor._bump_inplace_version()


def tensor_of(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
    if dtype not in _dtypes:
        raise no_such_dtype("Paddle", dtype)
    # Paddle takes NumPy's uint16 for bf16, and has no other way in for fp8.
    is_fp8 = dtype.startswith("f8")
    carrier = "u8" if is_fp8 else {"bf16": "u16"}.get(dtype, dtype)
    array = numpy.tensor_of(memory._writable(), carrier, shape)
    tensor = paddle.Tensor(value=array, place=core.CPUPlace(), zero_copy=array.size > 0)
    if is_fp8:
        return tensor.view(_dtypes[dtype])
    if tensor.dtype != _dtypes[dtype]:
        raise no_such_dtype("Paddle", dtype)
    return tensor


def to_device(tensor: Any, device: Any) -> Any:
    return tensor.to(device.replace("cuda", "gpu") if isinstance(device, str) else device)


def gpu_allocator(device: Any) -> None:
    """Paddle 2.6 can make an empty tensor only on its current device."""
    return None


def to_lod_tensor(tensor: LoDTensor) -> Any:
    theirs = DenseTensor()
    fill(theirs, tensor.values)
    theirs.set_lod(tensor.lod)
    return theirs


def to_selected_rows(tensor: SelectedRows) -> Any:
    rows = converted(tensor, "np")
    theirs = core.SelectedRows(rows.rows.tolist(), rows.height)
    fill(theirs.get_tensor(), tensor.values)
    return theirs


def fill(target: Any, values: Any) -> None:
    # What `get_tensor` gives does not keep its owner alive.
    owner = tensor_of(*view_of_any(values).parts(copy=False)[:3])
    target._copy_from(owner.get_tensor(), core.CPUPlace())
