"""PyTorch's tensors. They are read through their storage, which works for every dtype and for
parameters that require a gradient."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .._errors import Error
from .._kinds import DistTensor, Kind, LoDTensor, Placement, SelectedRows, Sharding
from .._tensors import Allocator, converted
from .._varwire import View
from . import NAMES, no_such_dtype

NAME = "pt"
TYPES: tuple[type, ...] = (torch.Tensor,)

_dtypes = {ours: getattr(torch, theirs) for ours, theirs in NAMES.items() if hasattr(torch, theirs)}
_ours_by_dtype = {dtype: ours for ours, dtype in _dtypes.items()}
# One of its elements is two of varwire's.
FP4_PAIR = getattr(torch, "float4_e2m1fn_x2", None)

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def view_of(tensor: Any) -> View | Kind:
    if type(tensor) not in PLAIN_TYPES or tensor.layout is not torch.strided or tensor.is_nested:
        kind = kind_of(tensor)
        if kind is not None:
            return kind
    if not (tensor.is_cpu or is_on_gpu(tensor)) or tensor.is_conj() or tensor.is_neg():
        return view_of_copy(tensor)

    dtype = _ours_by_dtype.get(tensor.dtype)
    if dtype is not None:
        return view_as(tensor, dtype)
    if tensor.dtype is FP4_PAIR and tensor.dim() > 0:
        return view_as(tensor, "u8").cast("f4e2m1", [*tensor.shape[:-1], 2 * tensor.shape[-1]])
    raise TypeError(f"varwire has no dtype for {tensor.dtype}")


def is_on_gpu(tensor: Any) -> bool:
    # PyTorch calls AMD's GPUs "cuda" too.
    return tensor.is_cuda and not torch.version.hip


def view_as(tensor: Any, dtype: str) -> View:
    if not tensor.is_cpu:
        return view_on_gpu(tensor, dtype)
    storage = tensor.untyped_storage()
    try:
        address = storage.data_ptr()
    except RuntimeError:
        raise TypeError("the tensor has no memory of its own") from None
    start = tensor.storage_offset()
    return View.at(storage, address, storage.nbytes(), dtype, tensor.shape, start, tensor.stride())


def view_on_gpu(tensor: Any, dtype: str) -> View:
    if not tensor.is_contiguous():
        return view_on_gpu(tensor.detach().contiguous(), dtype).read_only()
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    owner = tensor.untyped_storage()
    return View.on_gpu(owner, tensor.device.index, tensor.data_ptr(), stream, dtype, tensor.shape)


def view_of_copy(tensor: Any) -> View:
    if tensor.is_meta:
        raise TypeError("a tensor on the meta device has no values")
    view = view_of(tensor.detach().cpu().resolve_conj().resolve_neg())
    assert isinstance(view, View)
    return view.read_only()


def kind_of(tensor: Any) -> Kind | None:
    """It is None for a subclass that keeps its values as a plain tensor does."""
    if is_dtensor(tensor):
        return from_dtensor(tensor)
    if tensor.layout is torch.sparse_coo and tensor.sparse_dim() == 1:
        return SelectedRows(tensor._values(), tensor._indices()[0], tensor.shape[0])
    if tensor.layout is torch.jagged and tensor.is_contiguous() and tensor._ragged_idx == 1:
        return LoDTensor(tensor.values(), [tensor.offsets().tolist()])
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"varwire has no kind of tensor for this one of the layout {tensor.layout}")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"{type(tensor).__name__} does not keep its values as a plain tensor does")
    return None


def is_dtensor(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def from_dtensor(tensor: Any) -> DistTensor:
    mesh = tensor.device_mesh
    if mesh.get_coordinate() is None:
        raise TypeError("this rank is not in the DTensor's mesh")
    placements = [placement_of(placement) for placement in tensor.placements]
    ranks = mesh.mesh.flatten().tolist()
    sharding = Sharding(ranks, placements, mesh.shape, mesh.mesh_dim_names or ())
    return DistTensor(tensor.detach().to_local(), list(tensor.shape), sharding, mesh.get_rank())


def placement_of(placement: Any) -> Placement:
    if hasattr(placement, "split_factor"):
        return Placement("shard", placement.dim, split_factor=int(placement.split_factor))
    if placement.is_shard():
        return Placement("shard", placement.dim)
    if placement.is_replicate():
        return Placement("replicate")
    # Its subclasses stand for other reductions than their `reduce_op` says.
    if type(placement).__name__ == "Partial":
        return Placement("partial", reduction=placement.reduce_op.replace("product", "prod"))
    raise TypeError(f"varwire has no placement for {placement!r}")


def tensor_of(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
    their_dtype, shape = their_form(dtype, shape)
    if len(memory) == 0:
        return torch.empty(shape, dtype=their_dtype, device="cpu")
    # PyTorch would write to memory that is read-only.
    flat = torch.frombuffer(memory._writable(), dtype=their_dtype)
    return flat if len(shape) == 1 else flat.view(shape)


def their_form(dtype: str, shape: Sequence[int]) -> tuple[Any, Sequence[int]]:
    if dtype in _dtypes:
        return _dtypes[dtype], shape
    if dtype == "f4e2m1" and FP4_PAIR is not None and shape[-1] % 2 == 0:
        return FP4_PAIR, [*shape[:-1], shape[-1] // 2]
    raise no_such_dtype("PyTorch", dtype)


def to_device(tensor: Any, device: Any) -> Any:
    return tensor.to(device)


def gpu_allocator(device: Any) -> Allocator | None:
    def allocate(dtype: str, shape: Sequence[int]) -> Any:
        their_dtype, shape = their_form(dtype, shape)
        return torch.empty(shape, dtype=their_dtype, device=device)

    return allocate if torch.device(device).type == "cuda" and not torch.version.hip else None


def is_plain(tensor: Any) -> bool:
    is_dense = tensor.layout is torch.strided and not tensor.is_nested and not tensor.is_quantized
    return type(tensor) is torch.Tensor and is_dense and tensor.is_cpu and not tensor.requires_grad


def mark_written(tensor: Any) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def to_jagged(tensor: LoDTensor) -> Any:
    if len(tensor.lod) != 1:
        raise Error(f"a jagged tensor has one level, not {len(tensor.lod)}", "unrepresentable")
    offsets = torch.tensor(tensor.lod[0])
    return torch.nested.nested_tensor_from_jagged(converted(tensor.values, NAME), offsets)


def to_sparse(tensor: SelectedRows) -> Any:
    rows = converted(tensor, NAME)
    shape = (rows.height, *rows.values.shape[1:])
    return torch.sparse_coo_tensor(rows.rows[None], rows.values, shape, check_invariants=True)


def to_dtensor(tensor: DistTensor, mesh: Any) -> Any:
    from torch.distributed.tensor import DTensor

    sharding = tensor.sharding
    is_same_mesh = (
        mesh.mesh.flatten().tolist() == sharding.ranks and [*mesh.shape] == sharding.shape
    )
    if not is_same_mesh or mesh.get_rank() != tensor.rank:
        raise Error("the shard is for another mesh or rank", "invalid_dist")
    if sharding.split != "ceil":
        raise Error(f"PyTorch has no {sharding.split} split", "unrepresentable")

    whole = torch.empty(tensor.global_shape, device="meta")
    placements = to_placements(sharding.placements)
    values = converted(tensor.values, NAME)
    return DTensor.from_local(values, mesh, placements, shape=whole.shape, stride=whole.stride())


def to_placements(placements: Iterable[Placement]) -> list[Any]:
    from torch.distributed.tensor.placement_types import Partial, Replicate, Shard, _StridedShard

    theirs: list[Any] = []
    last_orders: dict[int, int] = {}
    for placement in placements:
        if placement.kind == "replicate":
            theirs.append(Replicate())
        elif placement.kind == "partial":
            theirs.append(Partial(placement.reduction.replace("prod", "product")))
        elif placement.kind != "shard" or placement.order < last_orders.get(placement.dim, 0):
            raise Error(f"PyTorch has no placement for {placement}", "unrepresentable")
        else:
            last_orders[placement.dim] = placement.order
            if placement.split_factor == 1:
                theirs.append(Shard(placement.dim))
            else:
                theirs.append(_StridedShard(placement.dim, split_factor=placement.split_factor))
    return theirs
