"""The dist tensors that Paddle is asked to shard, and the `TensorDistAttr`s it is asked to write.

format-spec/dist.md explains the terms. The dicts here go into the vectors as they are.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

Json = dict[str, Any]


class ShardCase(NamedTuple):
    global_shape: list[int]
    mesh: Json
    # One for each axis of the mesh.
    placements: list[Json]


class PaddleBug(NamedTuple):
    """A result that is recorded as Paddle gave it, but is not behaviour to copy."""

    version: str
    case_name: str
    remark: str


def mesh(shape: list[int], ids: list[int] | None = None, names: list[str] | None = None) -> Json:
    """By default, the process ids count from 0 and the axes are x, y and z."""
    if ids is None:
        ids = list(range(math.prod(shape)))
    if names is None:
        names = ["x", "y", "z"][: len(shape)]
    return {"mesh_shape": shape, "process_ids": ids, "dim_names": names}


def shard(dim: int, **options: int) -> Json:
    """`options` are further arguments of Paddle's `Shard`: `shard_order` or `split_factor`."""
    return {"kind": "shard", "dim": dim, **options}


def partial(reduction: str) -> Json:
    return {"kind": "partial", "reduce": reduction}


REPLICATE: Json = {"kind": "replicate"}

SHARDS = {
    "even": ShardCase([4, 2], mesh([2]), [shard(0)]),
    "7_over_3": ShardCase([7], mesh([3]), [shard(0)]),
    "10_over_4": ShardCase([10], mesh([4]), [shard(0)]),
    "6_over_4": ShardCase([6], mesh([4]), [shard(0)]),
    "5_over_4": ShardCase([5], mesh([4]), [shard(0)]),
    "2_over_4": ShardCase([2], mesh([4]), [shard(0)]),
    "0_over_2": ShardCase([0], mesh([2]), [shard(0)]),
    "other_dim_is_0": ShardCase([0, 3], mesh([2]), [shard(1)]),
    "middle_dim": ShardCase([2, 7, 2], mesh([3]), [shard(1)]),
    "scalar": ShardCase([], mesh([2]), [REPLICATE]),
    "sparse_ids": ShardCase([5], mesh([3], ids=[7, 2, 4]), [shard(0)]),
    "mesh_2d": ShardCase([3, 7], mesh([2, 3]), [shard(0), shard(1)]),
    "mesh_2d_crossed_permuted": ShardCase(
        [4, 3], mesh([2, 3], ids=[5, 0, 9, 2, 7, 1]), [shard(1), shard(0)]
    ),
    "mesh_2d_one_replicated": ShardCase([3, 2], mesh([2, 2]), [REPLICATE, shard(0)]),
    "mesh_3d": ShardCase([2, 2, 3], mesh([2, 2, 2]), [shard(0), shard(1), shard(2)]),
    "mesh_3d_middle_axis": ShardCase([2], mesh([2, 2, 2]), [REPLICATE, shard(0), REPLICATE]),
    "mesh_3d_last_axis_1": ShardCase(
        [3, 3], mesh([2, 2, 1], ids=[3, 1, 0, 2]), [shard(1), shard(0), REPLICATE]
    ),
    # "Co-shard" is Paddle's word for several axes that split one dim.
    "co_shard": ShardCase([8], mesh([2, 2]), [shard(0), shard(0)]),
    "partial_sum": ShardCase([2], mesh([3], ids=[2, 0, 1]), [partial("Sum")]),
    "partial_max": ShardCase([2], mesh([2]), [partial("Max")]),
    "partial_avg": ShardCase([2], mesh([2]), [partial("Avg")]),
    "partial_avg_mesh_2d": ShardCase([2], mesh([2, 2]), [partial("Avg"), REPLICATE]),
    "partial_and_shard": ShardCase([3], mesh([2, 2]), [partial("Sum"), shard(0)]),
    "partial_twice": ShardCase([2], mesh([2, 2]), [partial("Sum"), partial("Sum")]),
}

# Only Paddle 3 is given these.
SHARDS_V3 = {
    "mesh_3d_permuted": ShardCase(
        [5, 3],
        mesh([2, 3, 2], ids=[11, 3, 8, 0, 5, 9, 1, 14, 2, 7, 4, 6]),
        [shard(1), shard(0), REPLICATE],
    ),
    "co_shard_reversed": ShardCase(
        [12], mesh([2, 3]), [shard(0, shard_order=1), shard(0, shard_order=0)]
    ),
    "co_shard_uneven": ShardCase([7], mesh([2, 3]), [shard(0), shard(0)]),
    "co_shard_uneven_reversed": ShardCase(
        [7], mesh([2, 3]), [shard(0, shard_order=1), shard(0, shard_order=0)]
    ),
    "co_shard_3_axes": ShardCase(
        [11], mesh([2, 2, 2]), [shard(0, shard_order=order) for order in (2, 0, 1)]
    ),
    "co_shard_and_shard": ShardCase([4, 3], mesh([2, 2, 2]), [shard(0), shard(1), shard(0)]),
    "split_factor_2": ShardCase([8], mesh([2]), [shard(0, split_factor=2)]),
    "split_factor_3_inner_dim": ShardCase([2, 12], mesh([2]), [shard(1, split_factor=3)]),
    "split_factor_uneven": ShardCase([10], mesh([2]), [shard(0, split_factor=2)]),
    "split_factor_overrun": ShardCase([5], mesh([2]), [shard(0, split_factor=2)]),
    "split_factor_outer_axis": ShardCase([8], mesh([2, 2]), [shard(0, split_factor=2), shard(0)]),
    "split_factor_inner_axis": ShardCase([8], mesh([2, 2]), [shard(0), shard(0, split_factor=2)]),
}

BUGS = [
    PaddleBug("2.6.2", "mesh_3d", "wrong mesh strides: ranks 4-7 raise"),
    PaddleBug(
        "2.6.2",
        "mesh_3d_middle_axis",
        "wrong mesh strides: ranks 4 and 5 get the wrong shard, 6 and 7 raise",
    ),
    PaddleBug("2.6.2", "partial_avg_mesh_2d", "filled as for Sum but labelled Avg"),
    PaddleBug("3.3.1", "partial_avg_mesh_2d", "Avg is replaced by Sum"),
    PaddleBug("2.6.2", "partial_max", "zero is not the identity of Max"),
    PaddleBug("3.3.1", "partial_max", "zero is not the identity of Max"),
]

# The fields to set in a `TensorDistAttr`. Any that is left out keeps Paddle's default.
# `dims_mapping` has, for each dim of the tensor, the axis of the mesh that splits it, or -1.
ATTRS: dict[str, Json] = {
    "default": {},
    "no_mesh": {"dims_mapping": [0, -1]},
    "scalar": {**mesh([2]), "dims_mapping": []},
    "replicated": {**mesh([2]), "dims_mapping": [-1, -1]},
    "shard_dim_0": {**mesh([2]), "dims_mapping": [0, -1]},
    "mesh_2d": {**mesh([2, 2]), "dims_mapping": [1, 0]},
    "mesh_3d": {
        **mesh([2, 1, 2], ids=[3, 1, 0, 2], names=["dp", "pp", "mp"]),
        "dims_mapping": [2, -1, 0],
    },
    "wide_ids_utf8_name": {
        **mesh([3], ids=[300, 7, 70000], names=["数据"]),
        "dims_mapping": [-1, 0],
    },
    "all_fields": {
        **mesh([2]),
        "dims_mapping": [0, -1],
        "batch_dim": 1,
        "dynamic_dims": [True, False],
        "chunk_id": 3,
    },
    "negative_scalars": {**mesh([2]), "dims_mapping": [0], "batch_dim": -1, "chunk_id": -1},
    "partial_is_lost": {**mesh([2]), "dims_mapping": [-1, -1], "partial_dims": [0]},
    "annotated_is_lost": {
        **mesh([2]),
        "dims_mapping": [0, -1],
        "annotated": {"dims_mapping": True},
    },
}

# Only Paddle 3 is given these.
ATTRS_V3: dict[str, Json] = {
    "co_shard": {**mesh([2, 2]), "multi_dims_mapping": [[1, 0], []]},
    "split_factor_is_lost": {**mesh([2]), "dims_mapping": [0, -1], "split_factor": [0, 2]},
}
