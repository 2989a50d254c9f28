"""Reads and checks the description of a dist tensor, as dist.md gives it."""

from __future__ import annotations

from typing import Any

from basics import I64_MAX, byte_len, known, require
from flatbuffer import Table

SPLIT_RULES = dict(enumerate(["ceil", "balanced"]))
PLACEMENT_KINDS = dict(enumerate(["replicate", "shard", "partial"]))
REDUCTIONS = dict(enumerate(["sum", "max", "min", "prod", "avg", "any", "all"]))


def read_mesh(table: Table) -> dict[str, Any]:
    shape, ids, names = table.u64s(0), table.u64s(1), table.strings(2)
    require(len(shape) > 0, "a mesh has no axes")
    require(0 not in shape, "a mesh has an axis of size 0")
    size = 1
    for axis_size in shape:
        size = min(size * axis_size, I64_MAX)
    require(len(ids) == size, "a mesh does not have one process id for each position")
    require(len(set(ids)) == len(ids), "a mesh repeats a process id")
    require(max(ids) <= I64_MAX, "a process id passes 2^63-1")
    require(len(names) == len(shape), "a mesh does not have one name for each axis")
    require(len(set(names)) == len(names), "a mesh repeats an axis name")
    return {"shape": shape, "process_ids": ids, "axis_names": names}


def read_dist(
    table: Table, meshes: list[dict[str, Any]], shape: list[int], element_size: int
) -> dict[str, Any]:
    """The description in a `Dist` table, which must give its rank a piece of this shape."""
    index = table.number(0, "I")
    require(index < len(meshes), f"there is no mesh {index}")
    dist: dict[str, Any] = {
        "global_shape": table.u64s(3),
        "rank": table.number(4, "Q"),
        "split": known(SPLIT_RULES, table.number(2, "B"), "split rule"),
        "mesh": meshes[index],
        "placements": [read_placement(placement) for placement in table.tables(1)],
    }
    byte_len(dist["global_shape"], element_size)
    require(shape == piece_shape(dist), "a dist tensor's shape is not that of its rank's piece")
    return dist


def read_placement(table: Table) -> dict[str, Any]:
    kind = known(PLACEMENT_KINDS, table.number(0, "B"), "placement kind")
    dim, order, factor = table.number(1, "I"), table.number(2, "I"), table.number(3, "Q", 1)
    reduction = table.number(4, "B")
    if kind == "shard":
        require(factor >= 1, "a split factor is 0")
        return {"kind": kind, "dim": dim, "order": order, "split_factor": factor}
    if kind == "partial":
        return {"kind": kind, "reduction": known(REDUCTIONS, reduction, "reduction")}
    return {"kind": kind}


def piece_shape(dist: dict[str, Any]) -> list[int]:
    mesh, placements = dist["mesh"], dist["placements"]
    require(len(placements) == len(mesh["shape"]), "there is not one placement for each axis")
    require(dist["rank"] in mesh["process_ids"], "the rank is not in the mesh")

    cuts = []
    position = mesh["process_ids"].index(dist["rank"])
    for size, placement in reversed(list(zip(mesh["shape"], placements))):
        position, coordinate = divmod(position, size)
        if placement["kind"] == "shard":
            dim, order, factor = placement["dim"], placement["order"], placement["split_factor"]
            cuts.append((order, dim, size, coordinate, factor))

    shape = list(dist["global_shape"])
    turns = [0] * len(shape)
    for order, dim, size, coordinate, factor in sorted(cuts):
        require(dim < len(shape), f"there is no dim {dim} to shard")
        require(order == turns[dim], f"the orders of dim {dim} are not 0, 1, 2 and so on")
        turns[dim] += 1
        shape[dim] = kept(shape[dim], size, coordinate, factor, dist["split"])
    return shape


def kept(n: int, k: int, i: int, factor: int, rule: str) -> int:
    """How many of `n` positions stay at the coordinate `i` of an axis of size `k`."""
    if n == 0:
        return 0
    if factor == 1 and rule == "balanced":
        return n // k + (1 if i < n % k else 0)
    # Runs of c positions are dealt to the k coordinates in turn; `ceil` deals a single round.
    c = -(-n // (k * factor))
    rounds, rest = divmod(n, c * k)
    return rounds * c + min(max(rest - i * c, 0), c)
