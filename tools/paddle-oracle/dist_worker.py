"""Runs under one release of Paddle for make_dist_vectors.py, and prints what it finds as JSON.

    python dist_worker.py --generate      runs every case that this release can
    python dist_worker.py --parse HEX...  parses serialized `TensorDistAttr`s

Going from a whole tensor to a shard needs no communication, and Paddle reads PADDLE_TRAINER_ID on
every call, so one process plays each rank in turn.
"""

from __future__ import annotations

import json
import math
import os
import sys
from typing import Any

import numpy as np
import paddle
import paddle.distributed
from paddle.base import core

from dist_cases import ATTRS, ATTRS_V3, SHARDS, SHARDS_V3, Json, ShardCase

MAX_ERROR_CHARS = 100


def generate() -> Json:
    version = paddle.__version__
    shard_cases = dict(SHARDS)
    attr_cases = dict(ATTRS)
    if version.startswith("3."):
        shard_cases.update(SHARDS_V3)
        attr_cases.update(ATTRS_V3)

    shards = []
    for name, case in shard_cases.items():
        shards.append({"paddle": version, "name": name, **run_shard_case(case)})

    attrs = []
    for name, fields in attr_cases.items():
        serialized = serialize_attr(fields)
        attrs.append({"paddle": version, "name": name, "set": fields, "hex": serialized.hex()})

    enums = {}
    for enum in (core.ReduceType, core.DataType, core.VarDesc.VarType):
        enums[enum.__name__] = {name: int(code) for name, code in enum.__members__.items()}

    return {"paddle": version, "shards": shards, "attrs": attrs, "enums": enums}


def run_shard_case(case: ShardCase) -> Json:
    """Shards a tensor for each rank of the mesh, and for one rank outside it."""
    process_ids = case.mesh["process_ids"]
    nested_ids = np.reshape(process_ids, case.mesh["mesh_shape"]).tolist()
    mesh = paddle.distributed.ProcessMesh(nested_ids, case.mesh["dim_names"])

    # Each element is its own row-major offset plus 1, which keeps the first one apart from the
    # zeros of a partial placement.
    element_count = math.prod(case.global_shape)
    whole = np.arange(1, element_count + 1, dtype="int64").reshape(case.global_shape)

    outside_rank = max(process_ids) + 1
    ranks = []
    placements_seen = None
    for rank in [*process_ids, outside_rank]:
        os.environ["PADDLE_TRAINER_ID"] = str(rank)
        try:
            placements = [to_paddle_placement(placement) for placement in case.placements]
            tensor = paddle.distributed.shard_tensor(paddle.to_tensor(whole), mesh, placements)
        except (ValueError, RuntimeError) as error:
            ranks.append({"rank": rank, "error": shorten(error)})
            continue
        if not placements_seen:
            placements_seen = [str(placement) for placement in tensor.placements]
        ranks.append({"rank": rank, **describe_shard(tensor._local_value())})

    return {
        "global_shape": case.global_shape,
        **case.mesh,
        "placements": case.placements,
        "placements_seen": placements_seen,
        "dims_mapping": dims_mapping(case),
        "ranks": ranks,
    }


def to_paddle_placement(placement: Json) -> Any:
    if placement["kind"] == "shard":
        options = {key: value for key, value in placement.items() if key not in ("kind", "dim")}
        return core.Shard(placement["dim"], **options)
    if placement["kind"] == "partial":
        # Paddle calls the reductions kRedSum, kRedMax and so on.
        return core.Partial(getattr(core.ReduceType, "kRed" + placement["reduce"]))
    return core.Replicate()


def describe_shard(shard: paddle.Tensor) -> Json:
    """A shard's shape, and which elements of the whole tensor it holds."""
    description: Json = {"local_shape": list(shard.shape), "indices": []}
    if not shard._is_initialized():
        description["unallocated"] = True
    elif shard.numpy().any():
        description["indices"] = (shard.numpy().ravel() - 1).tolist()
    else:
        description["zeros"] = True
    return description


def dims_mapping(case: ShardCase) -> list[list[int]]:
    """For each dim of the tensor, the axes of the mesh that split it, outermost first."""
    mapping = []
    for dim in range(len(case.global_shape)):
        axes = []
        for axis, placement in enumerate(case.placements):
            if placement.get("dim") == dim:
                axes.append(axis)
        # The sort is stable, so axes without an order stay in the mesh's order.
        axes.sort(key=lambda axis: case.placements[axis].get("shard_order", 0))
        mapping.append(axes)
    return mapping


def shorten(error: Exception) -> str:
    """The start of an error's text on one line, without Paddle's hint and its source location."""
    text = str(error)
    for marker in ("[Hint", "(at /"):
        text = text.split(marker)[0]
    one_line = " ".join(text.split())
    return one_line[:MAX_ERROR_CHARS]


def serialize_attr(fields: Json) -> bytes:
    """Paddle's bytes for a `TensorDistAttr` in which these fields have been set."""
    attr = core.TensorDistAttr()
    for name, value in fields.items():
        if name == "mesh_shape":
            attr.process_mesh = core.ProcessMesh(value, fields["process_ids"], fields["dim_names"])
        elif name in ("process_ids", "dim_names"):
            # These are set with `mesh_shape`.
            continue
        elif name == "partial_dims":
            attr._set_partial_dims(value)
        elif name == "split_factor":
            attr._set_split_factor(*value)
        else:
            setattr(attr, name, value)
    return attr.serialize_to_string()


def parse_attr(serialized: bytes) -> Json:
    """The fields that Paddle finds in a serialized `TensorDistAttr`."""
    attr = core.TensorDistAttr()
    attr.parse_from_string(serialized)

    fields: Json = {"mesh_shape": [], "process_ids": [], "dim_names": []}
    mesh = attr.process_mesh
    if mesh:
        fields["mesh_shape"] = mesh.shape
        fields["process_ids"] = mesh.process_ids
        fields["dim_names"] = mesh.dim_names

    # A newer Paddle has a list of axes for each dim, where an older one has a single axis.
    if hasattr(attr, "multi_dims_mapping"):
        fields["multi_dims_mapping"] = attr.multi_dims_mapping
    else:
        fields["dims_mapping"] = attr.dims_mapping

    fields["batch_dim"] = attr.batch_dim
    fields["dynamic_dims"] = attr.dynamic_dims
    fields["chunk_id"] = attr.chunk_id
    fields["partial_dims"] = sorted(attr._partial_dims())
    return fields


def main() -> None:
    args = sys.argv[1:]
    if args == ["--generate"]:
        print(json.dumps(generate()))
    elif args and args[0] == "--parse":
        attrs = [parse_attr(bytes.fromhex(text)) for text in args[1:]]
        print(json.dumps(attrs))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
