"""Reads and checks the description of a dist tensor, as dist.md gives it.

A dist tensor is one rank's shard of a global tensor. The ranks form a grid, the mesh, and a
placement for each axis of the mesh says how the ranks along that axis share the tensor.
"""

from __future__ import annotations

from typing import NamedTuple

import schema
from basics import I64_MAX, Json, div_ceil, look_up, require, values_len
from flatbuffer import U8, U32, U64, Table
from schema import DistField, MeshField, PlacementField


class Cut(NamedTuple):
    """How one axis of the mesh splits one dim of the tensor. Cuts sort by their `order`."""

    # Its turn among the axes that split this dim.
    order: int
    dim: int
    axis_size: int
    # Where the rank lies along the axis.
    coordinate: int
    split_factor: int
    block_size: int


def read_mesh(table: Table) -> Json:
    """The mesh in a `Mesh` table."""
    shape = table.u64s(MeshField.SHAPE)
    ids = table.u64s(MeshField.PROCESS_IDS)
    names = table.strings(MeshField.AXIS_NAMES)

    require(len(shape) > 0, "a mesh has no axes")
    require(0 not in shape, "a mesh has an axis of size 0")
    position_count = 1
    for axis_size in shape:
        # The cap keeps a hostile shape from making this a number of millions of digits.
        position_count = min(position_count * axis_size, I64_MAX)

    require(len(ids) == position_count, "a mesh does not have one process id for each position")
    require(len(set(ids)) == len(ids), "a mesh repeats a process id")
    require(max(ids) <= I64_MAX, "a process id passes 2^63-1")
    require(len(names) == len(shape), "a mesh does not have one name for each axis")
    require(len(set(names)) == len(names), "a mesh repeats an axis name")
    return {"shape": shape, "process_ids": ids, "axis_names": names}


def read_dist(table: Table, meshes: list[Json], shape: list[int], element_bits: int) -> Json:
    """The description in a `Dist` table, which must give its rank a shard of this shape."""
    mesh_index = table.number(DistField.MESH, U32)
    require(mesh_index < len(meshes), f"there is no mesh {mesh_index}")
    dist: Json = {
        "global_shape": table.u64s(DistField.GLOBAL_SHAPE),
        "rank": table.number(DistField.RANK, U64),
        "split": look_up(schema.SPLIT_RULES, table.number(DistField.SPLIT_RULE, U8), "split rule"),
        "mesh": meshes[mesh_index],
        "placements": [read_placement(item) for item in table.tables(DistField.PLACEMENTS)],
    }

    # The length is not needed, but working it out rejects an invalid global shape.
    values_len(dist["global_shape"], element_bits)
    require(shape == shard_shape(dist), "a dist tensor's shape is not that of its rank's shard")
    return dist


def read_placement(table: Table) -> Json:
    """The placement in a `Placement` table."""
    kind = look_up(schema.PLACEMENT_KINDS, table.number(PlacementField.KIND, U8), "placement kind")
    # Even a field that this kind ignores must lie inside the header, so all of them are read.
    dim = table.number(PlacementField.DIM, U32)
    order = table.number(PlacementField.ORDER, U32)
    split_factor = table.number(PlacementField.SPLIT_FACTOR, U64, schema.DEFAULT_SPLIT_FACTOR)
    reduction = table.number(PlacementField.REDUCTION, U8)
    block_size = table.number(PlacementField.BLOCK_SIZE, U64, schema.DEFAULT_BLOCK_SIZE)

    if kind == "shard":
        require(split_factor >= 1, "a split factor is 0")
        return {"kind": kind, "dim": dim, "order": order, "split_factor": split_factor}
    if kind == "blocks":
        require(block_size >= 1, "a block size is 0")
        return {"kind": kind, "dim": dim, "order": order, "block_size": block_size}
    if kind == "partial":
        return {"kind": kind, "reduction": look_up(schema.REDUCTIONS, reduction, "reduction")}
    return {"kind": kind}


def shard_shape(dist: Json) -> list[int]:
    """The shape of the shard that a description gives its rank."""
    shape = list(dist["global_shape"])
    # For each dim, the number of axes that have split it so far.
    cut_counts = [0] * len(shape)
    for cut in sorted(cuts_of(dist)):
        dim = cut.dim
        require(dim < len(shape), f"there is no dim {dim} to shard")
        require(cut.order == cut_counts[dim], f"the orders of dim {dim} are not 0, 1, 2 and so on")
        cut_counts[dim] += 1
        shape[dim] = kept_count(shape[dim], cut, dist["split"])
    return shape


def cuts_of(dist: Json) -> list[Cut]:
    """A cut for each axis of the mesh whose placement is `shard` or `blocks`."""
    axis_sizes = dist["mesh"]["shape"]
    process_ids = dist["mesh"]["process_ids"]
    placements = dist["placements"]
    require(len(placements) == len(axis_sizes), "there is not one placement for each axis")
    require(dist["rank"] in process_ids, "the rank is not in the mesh")

    # The ids are in row-major order, so the rank's coordinates come out from the last axis back.
    position = process_ids.index(dist["rank"])
    cuts = []
    for axis_size, placement in zip(reversed(axis_sizes), reversed(placements)):
        position, coordinate = divmod(position, axis_size)
        if placement["kind"] in ("shard", "blocks"):
            cut = Cut(
                order=placement["order"],
                dim=placement["dim"],
                axis_size=axis_size,
                coordinate=coordinate,
                split_factor=placement.get("split_factor", 1),
                block_size=placement.get("block_size", 1),
            )
            cuts.append(cut)
    return cuts


def kept_count(index_count: int, cut: Cut, split_rule: str) -> int:
    """How many of a dim's `index_count` indices the rank keeps after this cut."""
    if index_count == 0:
        return 0

    if cut.block_size > 1:
        # The ranks take runs of blocks in order, so this one's begin where the earlier ones' end.
        block_count = div_ceil(index_count, cut.block_size)
        first = first_block(block_count, cut.axis_size, cut.coordinate, split_rule)
        end = first_block(block_count, cut.axis_size, cut.coordinate + 1, split_rule)
        return min(end * cut.block_size, index_count) - min(first * cut.block_size, index_count)

    if split_rule == "balanced" and cut.split_factor == 1:
        # The first ranks each take one of the indices that are left over.
        share, left_over = divmod(index_count, cut.axis_size)
        return share + 1 if cut.coordinate < left_over else share

    # Runs of indices are dealt to the ranks in turn, like cards. `ceil` deals a single round.
    run_size = div_ceil(index_count, cut.axis_size * cut.split_factor)
    full_round_count, left_over = divmod(index_count, run_size * cut.axis_size)
    left_at_last_turn = max(left_over - cut.coordinate * run_size, 0)
    return full_round_count * run_size + min(left_at_last_turn, run_size)


def first_block(block_count: int, axis_size: int, coordinate: int, split_rule: str) -> int:
    """Where the run of blocks begins that the rank at this coordinate keeps."""
    if split_rule == "ceil":
        return coordinate * div_ceil(block_count, axis_size)
    share, left_over = divmod(block_count, axis_size)
    return coordinate * share + min(coordinate, left_over)
