"""Invalid files with a dist tensor that breaks a rule of dist.md."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..dist import REPLICATE, describe, in_blocks, new_mesh, shard
from ..variable import KINDS, PLACEMENTS, Fields, Variable, tensor
from .case import UNKNOWN, Case, Cases, frame, malformed, unknown, with_fields

LINE = new_mesh([0, 1], x=2)
GRID = new_mesh([0, 1, 2, 3], x=2, y=2)


def cases() -> Cases:
    valid = on_line()
    dense = with_fields(valid, kind=KINDS.index("dense"))
    same_names = {**GRID, "axis_names": ["x", "x"]}
    for name, why, variable in [
        ("absent", "A dist tensor has no dist table.", with_fields(valid, dist=None)),
        ("on_dense", "A dense tensor has a dist table.", dense),
        ("with_height", "A dist tensor has a height.", with_fields(valid, height=8)),
        ("mesh_index", "The mesh index is past the last mesh.", with_dist_fields(mesh=1)),
        ("mesh_no_axes", "A mesh has no axes.", held([8], new_mesh([0]), [])),
        ("mesh_id_count", "A mesh of 2 has 3 process ids.", on_line(process_ids=[0, 1, 2])),
        ("mesh_id_repeated", "A mesh repeats a process id.", on_line(process_ids=[0, 0])),
        ("mesh_id_large", "A process id is 2^63.", on_line(process_ids=[0, 2**63])),
        ("mesh_no_names", "A mesh has no axis names.", on_line(axis_names=[])),
        ("mesh_same_names", "Two axes have one name.", held([8], same_names, [REPLICATE] * 2)),
        ("placement_count", "A mesh of two axes has one placement.", held([8], GRID, [REPLICATE])),
        ("rank", "The rank is not in the mesh.", held([8], LINE, [REPLICATE], rank=2)),
        ("shard_dim", "The sharded dim does not exist.", held([8], LINE, [shard(1)])),
        ("block_size", "block_size is 0.", held([4], LINE, [in_blocks(0, 0)])),
        ("split_factor", "split_factor is 0.", held([4], LINE, [shard(0, split_factor=0)])),
        ("order_gap", "A dim's only order is 1.", held([4], LINE, [shard(0, order=1)])),
        ("order_repeated", "A dim has the order 0 twice.", held([2], GRID, [shard(0), shard(0)])),
        ("shape", "The shape is not that of the rank's piece.", held([5], LINE, [shard(0)])),
    ]:
        yield malformed(f"dist_{name}", why, frame(variable))

    data = frame(valid, override={"meshes": [LINE, new_mesh([], x=0)]})
    yield malformed("dist_mesh_unused", "A mesh that nothing uses has an axis of size 0.", data)

    # The shard's own shape does not overflow.
    half = tensor("x", "u16", [2**61, 0], dist=describe([2**62, 0], LINE, [shard(0)], rank=0))
    yield Case("dist_global_shape", "shape_overflow", "The global shape overflows.", frame(half))

    odd_reduction = {"kind": PLACEMENTS.index("partial"), "reduction": UNKNOWN}
    for name, label, variable in [
        ("split_rule", "split rule", with_dist_fields(split_rule=UNKNOWN)),
        ("placement_kind", "placement kind", with_dist_fields(placements=[{"kind": UNKNOWN}])),
        ("reduction", "reduction", with_dist_fields(placements=[odd_reduction])),
    ]:
        yield unknown(f"dist_unknown_{name}", f"{label} {UNKNOWN}", frame(variable))


def held(shape: list[int], mesh: Fields, placements: list[Fields], rank: int = 0) -> Variable:
    """A variable of this shape, which claims to be a shard of a global tensor of 8 elements."""
    return tensor("x", "f32", shape, dist=describe([8], mesh, placements, rank))


def on_line(**mesh_fields: Any) -> Variable:
    """A tensor that is replicated over `LINE`, with these fields of the mesh replaced."""
    return held([8], LINE | mesh_fields, [REPLICATE])


def with_dist_fields(**fields: Any) -> Variable:
    """A tensor that is replicated over `LINE`, with these fields of its `Dist` table replaced."""
    return replace(on_line(), dist_override=fields)
