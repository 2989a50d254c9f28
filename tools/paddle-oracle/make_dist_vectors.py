"""Regenerate shards.json and dist_attr.json by running real Paddle.

    python make_dist_vectors.py OUT_DIR PYTHON_WITH_2.6.2 PYTHON_WITH_3.3.1

Going from a whole tensor to a shard needs no communication, and Paddle reads
PADDLE_TRAINER_ID on every call, so one process plays each rank in turn.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
R: Json = {"kind": "replicate"}


def s(dim: int, **options: int) -> Json:
    return {"kind": "shard", "dim": dim, **options}


def p(reduce: str) -> Json:
    return {"kind": "partial", "reduce": reduce}


def mesh(shape: list[int], ids: list[int] | None = None, names: list[str] | None = None) -> Json:
    return {
        "mesh_shape": shape,
        "process_ids": ids or list(range(math.prod(shape))),
        "dim_names": names or ["x", "y", "z"][: len(shape)],
    }


# name: (global shape, mesh, one placement per mesh axis)
SHARDS: dict[str, tuple[list[int], Json, list[Json]]] = {
    "even": ([4, 2], mesh([2]), [s(0)]),
    "7_over_3": ([7], mesh([3]), [s(0)]),
    "10_over_4": ([10], mesh([4]), [s(0)]),
    "6_over_4": ([6], mesh([4]), [s(0)]),
    "5_over_4": ([5], mesh([4]), [s(0)]),
    "2_over_4": ([2], mesh([4]), [s(0)]),
    "0_over_2": ([0], mesh([2]), [s(0)]),
    "other_dim_is_0": ([0, 3], mesh([2]), [s(1)]),
    "middle_dim": ([2, 7, 2], mesh([3]), [s(1)]),
    "scalar": ([], mesh([2]), [R]),
    "sparse_ids": ([5], mesh([3], [7, 2, 4]), [s(0)]),
    "mesh_2d": ([3, 7], mesh([2, 3]), [s(0), s(1)]),
    "mesh_2d_crossed_permuted": ([4, 3], mesh([2, 3], [5, 0, 9, 2, 7, 1]), [s(1), s(0)]),
    "mesh_2d_one_replicated": ([3, 2], mesh([2, 2]), [R, s(0)]),
    "mesh_3d": ([2, 2, 3], mesh([2, 2, 2]), [s(0), s(1), s(2)]),
    "mesh_3d_middle_axis": ([2], mesh([2, 2, 2]), [R, s(0), R]),
    "mesh_3d_last_axis_1": ([3, 3], mesh([2, 2, 1], [3, 1, 0, 2]), [s(1), s(0), R]),
    "co_shard": ([8], mesh([2, 2]), [s(0), s(0)]),
    "partial_sum": ([2], mesh([3], [2, 0, 1]), [p("Sum")]),
    "partial_max": ([2], mesh([2]), [p("Max")]),
    "partial_avg": ([2], mesh([2]), [p("Avg")]),
    "partial_avg_mesh_2d": ([2], mesh([2, 2]), [p("Avg"), R]),
    "partial_and_shard": ([3], mesh([2, 2]), [p("Sum"), s(0)]),
    "partial_twice": ([2], mesh([2, 2]), [p("Sum"), p("Sum")]),
}
SHARDS_V3: dict[str, tuple[list[int], Json, list[Json]]] = {
    "mesh_3d_permuted": (
        [5, 3],
        mesh([2, 3, 2], [11, 3, 8, 0, 5, 9, 1, 14, 2, 7, 4, 6]),
        [s(1), s(0), R],
    ),
    "co_shard_reversed": ([12], mesh([2, 3]), [s(0, shard_order=1), s(0, shard_order=0)]),
    "co_shard_uneven": ([7], mesh([2, 3]), [s(0), s(0)]),
    "co_shard_uneven_reversed": ([7], mesh([2, 3]), [s(0, shard_order=1), s(0, shard_order=0)]),
    "co_shard_3_axes": ([11], mesh([2, 2, 2]), [s(0, shard_order=o) for o in (2, 0, 1)]),
    "co_shard_and_shard": ([4, 3], mesh([2, 2, 2]), [s(0), s(1), s(0)]),
    "split_factor_2": ([8], mesh([2]), [s(0, split_factor=2)]),
    "split_factor_3_inner_dim": ([2, 12], mesh([2]), [s(1, split_factor=3)]),
    "split_factor_uneven": ([10], mesh([2]), [s(0, split_factor=2)]),
    "split_factor_overrun": ([5], mesh([2]), [s(0, split_factor=2)]),
    "split_factor_outer_axis": ([8], mesh([2, 2]), [s(0, split_factor=2), s(0)]),
    "split_factor_inner_axis": ([8], mesh([2, 2]), [s(0), s(0, split_factor=2)]),
}

# Recorded as Paddle ran them, but not behaviour to copy.
BUGS: dict[tuple[str, str], str] = {
    ("2.6.2", "mesh_3d"): "wrong mesh strides: ranks 4-7 raise",
    (
        "2.6.2",
        "mesh_3d_middle_axis",
    ): "wrong mesh strides: ranks 4 and 5 get the wrong shard, 6 and 7 raise",
    ("2.6.2", "partial_avg_mesh_2d"): "filled as for Sum but labelled Avg",
    ("3.3.1", "partial_avg_mesh_2d"): "Avg is replaced by Sum",
    ("2.6.2", "partial_max"): "zero is not the identity of Max",
    ("3.3.1", "partial_max"): "zero is not the identity of Max",
}

# Any field left out keeps Paddle's default.
ATTRS: dict[str, Json] = {
    "default": {},
    "no_mesh": {"dims_mapping": [0, -1]},
    "scalar": {**mesh([2]), "dims_mapping": []},
    "replicated": {**mesh([2]), "dims_mapping": [-1, -1]},
    "shard_dim_0": {**mesh([2]), "dims_mapping": [0, -1]},
    "mesh_2d": {**mesh([2, 2]), "dims_mapping": [1, 0]},
    "mesh_3d": {**mesh([2, 1, 2], [3, 1, 0, 2], ["dp", "pp", "mp"]), "dims_mapping": [2, -1, 0]},
    "wide_ids_utf8_name": {**mesh([3], [300, 7, 70000], ["数据"]), "dims_mapping": [-1, 0]},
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
ATTRS_V3: dict[str, Json] = {
    "co_shard": {**mesh([2, 2]), "multi_dims_mapping": [[1, 0], []]},
    "split_factor_is_lost": {**mesh([2]), "dims_mapping": [0, -1], "split_factor": [0, 2]},
}

SHARDS_NOTE = (
    "Every case was run. indices: row-major offsets into the global tensor, in local row-major "
    "order. zeros: the rank holds zeros of local_shape. "
    "unallocated: Paddle gave the local tensor no buffer. "
    "error: Paddle raised on that rank. The last rank of each case is outside the mesh. "
    "placements were asked for; placements_seen is what Paddle then reports. "
    "paddle_bug: a remark on a result that should not be copied. "
    "dims_mapping is derived from placements: for each tensor dim, its mesh axes, outermost first."
)
ATTRS_NOTE = (
    "Every case was run. set: what was assigned. "
    "fields: what the same Paddle parses back from hex. "
    "parsed_by: what each other Paddle parses from hex. enums: as exposed to Python."
)


def brief(error: Exception) -> str:
    return " ".join(str(error).split("[Hint")[0].split("(at /")[0].split())[:100]


def to_placement(spec: Json) -> Any:
    from paddle.base import core

    if spec["kind"] == "shard":
        return core.Shard(
            spec["dim"], **{k: v for k, v in spec.items() if k not in ("kind", "dim")}
        )
    if spec["kind"] == "partial":
        return core.Partial(getattr(core.ReduceType, "kRed" + spec["reduce"]))
    return core.Replicate()


def run_shard(shape: list[int], grid: Json, placements: list[Json]) -> Json:
    import numpy as np
    import paddle
    import paddle.distributed as dist

    ids = grid["process_ids"]
    process_mesh = dist.ProcessMesh(np.reshape(ids, grid["mesh_shape"]).tolist(), grid["dim_names"])
    # Counting from 1 keeps element 0 apart from the zeros of a partial placement.
    whole = np.arange(1, math.prod(shape) + 1, dtype="int64").reshape(shape)
    ranks: list[Json] = []
    seen: list[str] | None = None
    for rank in [*ids, max(ids) + 1]:
        os.environ["PADDLE_TRAINER_ID"] = str(rank)
        try:
            tensor = dist.shard_tensor(
                paddle.to_tensor(whole), process_mesh, [to_placement(x) for x in placements]
            )
        except (ValueError, RuntimeError) as error:
            ranks.append({"rank": rank, "error": brief(error)})
            continue
        seen = seen or [str(x) for x in tensor.placements]
        local = tensor._local_value()
        row: Json = {"rank": rank, "local_shape": list(local.shape)}
        if not local._is_initialized():
            row |= {"indices": [], "unallocated": True}
        elif local.numpy().any():
            row["indices"] = (local.numpy().ravel() - 1).tolist()
        else:
            row |= {"indices": [], "zeros": True}
        ranks.append(row)
    axes = sorted(range(len(placements)), key=lambda a: placements[a].get("shard_order", 0))
    mapping = [[a for a in axes if placements[a].get("dim") == dim] for dim in range(len(shape))]
    return {
        "global_shape": shape,
        **grid,
        "placements": placements,
        "placements_seen": seen,
        "dims_mapping": mapping,
        "ranks": ranks,
    }


def serialize(spec: Json) -> str:
    from paddle.base import core

    attr = core.TensorDistAttr()
    for key, value in spec.items():
        if key == "mesh_shape":
            attr.process_mesh = core.ProcessMesh(value, spec["process_ids"], spec["dim_names"])
        elif key == "partial_dims":
            attr._set_partial_dims(value)
        elif key == "split_factor":
            attr._set_split_factor(*value)
        elif key not in ("process_ids", "dim_names"):
            setattr(attr, key, value)
    return str(attr.serialize_to_string().hex())


def parse(data: str) -> Json:
    from paddle.base import core

    attr = core.TensorDistAttr()
    attr.parse_from_string(bytes.fromhex(data))
    grid = attr.process_mesh
    mapping = "multi_dims_mapping" if hasattr(attr, "multi_dims_mapping") else "dims_mapping"
    return {
        "mesh_shape": grid.shape if grid else [],
        "process_ids": grid.process_ids if grid else [],
        "dim_names": grid.dim_names if grid else [],
        **{key: getattr(attr, key) for key in (mapping, "batch_dim", "dynamic_dims", "chunk_id")},
        "partial_dims": sorted(attr._partial_dims()),
    }


def generate() -> Json:
    import paddle
    from paddle.base import core

    version = paddle.__version__
    is_v3 = version.startswith("3.")
    shards = SHARDS | SHARDS_V3 if is_v3 else SHARDS
    attrs = ATTRS | ATTRS_V3 if is_v3 else ATTRS
    enums = (core.ReduceType, core.DataType, core.VarDesc.VarType)
    return {
        "paddle": version,
        "shards": [
            {"paddle": version, "name": n, **run_shard(*case)} for n, case in shards.items()
        ],
        "attrs": [
            {"paddle": version, "name": n, "set": a, "hex": serialize(a)} for n, a in attrs.items()
        ],
        "enums": {e.__name__: {k: int(v) for k, v in e.__members__.items()} for e in enums},
    }


def ask(python: str, *args: str) -> Any:
    """Run this file as a worker under another interpreter."""
    done = subprocess.run(
        [python, "-B", __file__, *args], check=True, stdout=subprocess.PIPE, text=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def write(path: Path, head: Json, cases: list[Json]) -> None:
    """Write one case per line, so that diffs stay readable."""
    rows = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    path.write_text(f'{json.dumps(head)[:-1]}, "cases": [\n{rows}\n]}}\n')


def main(out: Path, pythons: list[str]) -> None:
    runs = [ask(python, "--generate") for python in pythons]
    attrs = [case for run in runs for case in run["attrs"]]
    for python, run in zip(pythons, runs, strict=True):
        for case, fields in zip(
            attrs, ask(python, "--parse", *(case["hex"] for case in attrs)), strict=True
        ):
            if case["paddle"] == run["paddle"]:
                case["fields"] = fields
            else:
                case.setdefault("parsed_by", {})[run["paddle"]] = fields
    shards = [case for run in runs for case in run["shards"]]
    for case in shards:
        if remark := BUGS.get((case["paddle"], case["name"])):
            case["paddle_bug"] = remark
    write(out / "shards.json", {"note": SHARDS_NOTE}, shards)
    write(
        out / "dist_attr.json",
        {"note": ATTRS_NOTE, "enums": {r["paddle"]: r["enums"] for r in runs}},
        attrs,
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--generate"]:
            print(json.dumps(generate()))
        case ["--parse", *blobs]:
            print(json.dumps([parse(blob) for blob in blobs]))
        case [directory, *interpreters] if interpreters:
            main(Path(directory), interpreters)
        case _:
            sys.exit(__doc__)
