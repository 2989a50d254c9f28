"""Describes dist tensors, and finds a rank's piece by listing its indices one by one."""

from __future__ import annotations

import itertools

from .frame import Fields, Variable, tensor

REPLICATE = {"kind": "replicate"}


def shard(dim: int, order: int = 0, split_factor: int = 1) -> Fields:
    return {"kind": "shard", "dim": dim, "order": order, "split_factor": split_factor}


def partial(reduction: str) -> Fields:
    return {"kind": "partial", "reduction": reduction}


def mesh(process_ids: list[int], **axes: int) -> Fields:
    return {"shape": list(axes.values()), "process_ids": process_ids, "axis_names": list(axes)}


def describe(
    global_shape: list[int], on: Fields, placements: list[Fields], rank: int, split: str = "ceil"
) -> Fields:
    return {
        "global_shape": global_shape,
        "rank": rank,
        "split": split,
        "mesh": on,
        "placements": placements,
    }


def piece(name: str, dist: Fields) -> Variable:
    """A variable with the shape that the description gives its rank."""
    sizes = dist["mesh"]["shape"]
    coordinates = dict(zip(dist["mesh"]["process_ids"], itertools.product(*map(range, sizes))))
    axes = list(zip(dist["placements"], sizes, coordinates[dist["rank"]]))
    shape = []
    for dim, n in enumerate(dist["global_shape"]):
        indices = list(range(n))
        cuts = [axis for axis in axes if axis[0].get("dim") == dim]
        for placement, k, i in sorted(cuts, key=lambda axis: axis[0]["order"]):
            indices = keep(indices, k, i, placement["split_factor"], dist["split"])
        shape.append(len(indices))
    return tensor(name, "f32", shape, dist=dist)


def keep(indices: list[int], k: int, i: int, f: int, rule: str) -> list[int]:
    c = (len(indices) + k * f - 1) // (k * f)
    if f > 1:
        return [index for p, index in enumerate(indices) if p // c % k == i]
    if rule == "ceil":
        return indices[i * c : (i + 1) * c]
    q, r = divmod(len(indices), k)
    return indices[i * q + min(i, r) : (i + 1) * q + min(i + 1, r)]
