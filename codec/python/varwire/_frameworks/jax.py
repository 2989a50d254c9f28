"""JAX's arrays, which never change. On the CPU they share their memory with NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .._message import Message
from .._varwire import View
from . import no_such_dtype, numpy

NAME = "jax"
TYPES: tuple[type, ...] = (jax.Array,)

# JAX would take a subclass of dict for a leaf.
jax.tree_util.register_pytree_node(
    Message,
    lambda message: ([message[name] for name in sorted(message)], tuple(sorted(message))),
    lambda names, tensors: Message(zip(names, tensors, strict=True)),
)


def view_of(tensor: Any) -> View:
    ordinal = gpu_of(tensor)
    if ordinal is None:
        return numpy.view_of(np.asarray(tensor)).read_only()
    # JAX does not tell its stream.
    address = tensor.block_until_ready().unsafe_buffer_pointer()
    dtype = numpy.name_of(tensor.dtype)
    return View.on_gpu(tensor, ordinal, address, None, dtype, tensor.shape).read_only()


def gpu_of(tensor: Any) -> int | None:
    """The one GPU of NVIDIA's that has all its values, in row-major order."""
    device, *others = tensor.devices()
    if others or "cuda" not in device.client.platform_version:
        return None
    is_row_major = tensor.format.layout.major_to_minor == tuple(range(tensor.ndim))
    is_on_device = tensor.sharding.memory_kind == "device"
    return device.local_hardware_id if is_row_major and is_on_device else None


def is_plain(tensor: Any) -> bool:
    return tensor.devices() == {jax.devices("cpu")[0]} and isinstance(tensor.dtype, np.dtype)


def mark_written(tensor: Any) -> None:
    pass


def tensor_of(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
    array = numpy.tensor_of(memory, dtype, shape)
    # JAX would narrow the values without a word.
    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise no_such_dtype("JAX", dtype, "; set jax_enable_x64")
    return jax.device_put(array, jax.devices("cpu")[0], may_alias=True)


def to_device(tensor: Any, device: Any) -> Any:
    if isinstance(device, str):
        platform, _, index = device.partition(":")
        device = jax.devices(platform)[int(index or 0)]
    return jax.device_put(tensor, device)


def gpu_allocator(device: Any) -> None:
    return None
