"""Describes dist tensors, in the form of expected.json. dist.md explains the terms.

The shape of a rank's shard is found by listing its indices one by one. The reference reader counts
them by a formula instead, so each checks the other.
"""

from __future__ import annotations

import itertools

from .packing import div_ceil
from .variable import Fields, Variable, tensor

REPLICATE = {"kind": "replicate"}


def shard(dim: int, *, order: int = 0, split_factor: int = 1) -> Fields:
    """The placement of a mesh axis that splits `dim`."""
    return {"kind": "shard", "dim": dim, "order": order, "split_factor": split_factor}


def in_blocks(dim: int, block_size: int, *, order: int = 0) -> Fields:
    """The placement of a mesh axis that splits `dim` only between blocks."""
    return {"kind": "blocks", "dim": dim, "order": order, "block_size": block_size}


def partial(reduction: str) -> Fields:
    """The placement of a mesh axis whose ranks' values give the tensor under `reduction`."""
    return {"kind": "partial", "reduction": reduction}


def new_mesh(process_ids: list[int], **axis_sizes: int) -> Fields:
    """A mesh whose axes are named by the keywords, as in `new_mesh([0, 1], x=2)`."""
    return {
        "shape": list(axis_sizes.values()),
        "process_ids": process_ids,
        "axis_names": list(axis_sizes),
    }


def describe(
    global_shape: list[int], mesh: Fields, placements: list[Fields], rank: int, split: str = "ceil"
) -> Fields:
    """The description of the shard that `rank` holds."""
    return {
        "global_shape": global_shape,
        "rank": rank,
        "split": split,
        "mesh": mesh,
        "placements": placements,
    }


def dist_tensor(name: str, dist: Fields) -> Variable:
    """An f32 variable of noise, with the shape that the description gives its rank."""
    shape = [len(held_indices(dist, dim)) for dim in range(len(dist["global_shape"]))]
    return tensor(name, "f32", shape, dist=dist)


def held_indices(dist: Fields, dim: int) -> list[int]:
    """The indices along `dim` of the global tensor that the rank holds."""
    axis_sizes = dist["mesh"]["shape"]
    placements = dist["placements"]
    coordinates = coordinates_of(dist["rank"], dist["mesh"])

    splitting_axes = [axis for axis in range(len(placements)) if placements[axis].get("dim") == dim]
    splitting_axes.sort(key=lambda axis: placements[axis]["order"])

    indices = list(range(dist["global_shape"][dim]))
    for axis in splitting_axes:
        split_factor = placements[axis].get("split_factor", 1)
        block_size = placements[axis].get("block_size", 1)
        numbers = list(range(div_ceil(len(indices), block_size)))
        kept = keep(numbers, axis_sizes[axis], coordinates[axis], split_factor, dist["split"])
        indices = [index for place, index in enumerate(indices) if place // block_size in kept]
    return indices


def coordinates_of(rank: int, mesh: Fields) -> tuple[int, ...]:
    """Where a rank lies along each axis of the mesh."""
    axis_ranges = [range(axis_size) for axis_size in mesh["shape"]]
    row_major = list(itertools.product(*axis_ranges))
    return row_major[mesh["process_ids"].index(rank)]


def keep(
    indices: list[int], axis_size: int, coordinate: int, split_factor: int, split_rule: str
) -> list[int]:
    """The indices that stay at one coordinate of an axis, by the table in dist.md."""
    run_size = div_ceil(len(indices), axis_size * split_factor)
    if split_factor > 1:
        kept = []
        for position, index in enumerate(indices):
            run = position // run_size
            if run % axis_size == coordinate:
                kept.append(index)
        return kept

    if split_rule == "ceil":
        start = coordinate * run_size
        return indices[start : start + run_size]

    share, left_over = divmod(len(indices), axis_size)
    start = coordinate * share + min(coordinate, left_over)
    end = (coordinate + 1) * share + min(coordinate + 1, left_over)
    return indices[start:end]
