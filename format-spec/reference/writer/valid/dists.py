"""Valid files of dist tensors, with each placement and split rule of dist.md."""

from __future__ import annotations

from dataclasses import replace

from ..dist import REPLICATE, describe, dist_tensor, in_blocks, new_mesh, partial, shard
from ..encoders import none
from ..frame import Message
from ..variable import PLACEMENTS, REDUCTIONS, SPLIT_RULES, Fields, tensor
from .case import I64_MAX, Case, Cases, one_frame

LINE = new_mesh([0, 1, 2, 3], x=4)
GRID = new_mesh([5, 3, 8, 0, I64_MAX, 1], dp=2, mp=3)


def cases() -> Cases:
    yield split_rules()
    yield two_axes()
    yield placements()
    yield edges()
    yield blocks()


def split_rules() -> Case:
    """Dims that four ranks cannot share evenly: one longer than four, and one shorter."""
    variables = []
    for rule in SPLIT_RULES:
        for size in (10, 2):
            for rank in LINE["process_ids"]:
                dist = describe([size, 2], LINE, [shard(0)], rank, rule)
                variables.append(dist_tensor(f"{rule}_{size}_rank{rank}", dist))
    return one_frame("dist_split_rules", variables)


def two_axes() -> Case:
    def every_rank(name: str, placements: list[Fields], rule: str) -> Message:
        variables = []
        for rank in GRID["process_ids"]:
            dist = describe([13, 3], GRID, placements, rank, rule)
            variables.append(dist_tensor(f"rank{rank}", dist))
        return Message(variables, name)

    with_factors = [shard(0, order=0, split_factor=3), shard(0, order=1, split_factor=2)]
    messages = [
        every_rank("two_dims", [shard(1), shard(0)], "ceil"),
        every_rank("one_dim", [shard(0, order=0), shard(0, order=1)], "ceil"),
        every_rank("one_dim_reversed", [shard(0, order=1), shard(0, order=0)], "ceil"),
        every_rank("split_factor", with_factors, "balanced"),
    ]
    return Case("dist_two_axes", messages)


def placements() -> Case:
    variables = []
    for reduction in REDUCTIONS:
        dist = describe([2], GRID, [partial(reduction), REPLICATE], rank=8)
        variables.append(dist_tensor(reduction, dist))

    to_be_chunked = dist_tensor("chunked", describe([90], LINE, [shard(0)], rank=1))
    variables += [
        dist_tensor("scalar", describe([], LINE, [REPLICATE], rank=2)),
        tensor("dense", "f32", [3], lod=[[0, 3]]),
        dist_tensor("two_partials", describe([3], GRID, [partial("max"), partial("sum")], rank=0)),
        dist_tensor("alone", describe([3], new_mesh([9], x=1), [shard(0)], rank=9)),
        replace(to_be_chunked, codecs=[none]),
    ]
    return one_frame("dist_placements", variables, chunk_len=64)


def edges() -> Case:
    # A reader ignores the fields that belong to another kind of placement.
    foreign_fields = [
        {"kind": PLACEMENTS.index("replicate"), "dim": 9, "order": 4, "split_factor": 0},
        {"kind": PLACEMENTS.index("shard"), "reduction": REDUCTIONS.index("prod")},
    ]
    ordinary = dist_tensor("foreign_fields", describe([7], GRID, [REPLICATE, shard(0)], rank=3))

    # This dim is too long to list its indices, so the shard's shape is given.
    huge_dim = describe([I64_MAX, 0], LINE, [shard(0)], rank=3)

    variables = [
        replace(ordinary, dist_override={"placements": foreign_fields}),
        dist_tensor("empty_dim", describe([0, 2], LINE, [shard(0, split_factor=2)], rank=1)),
        dist_tensor("huge_factor", describe([10], LINE, [shard(0, split_factor=2**63)], rank=1)),
        tensor("huge_dim", "u8", [2**61 - 1, 0], dist=huge_dim),
    ]
    # The first mesh has an unknown field, and nothing uses the last.
    meshes = [{**GRID, "later": 1}, LINE, new_mesh([1, 2], unused=2)]
    return Case("dist_edges", [Message(variables, override={"meshes": meshes})])


def blocks() -> Case:
    """A last block that is short, fewer blocks than ranks, and blocks before and after a shard."""
    variables = []
    for rule in SPLIT_RULES:
        for block_size in (2, 4, 2**63):
            for rank in LINE["process_ids"]:
                dist = describe([9], LINE, [in_blocks(0, block_size)], rank, rule)
                variables.append(dist_tensor(f"{rule}_{block_size}_rank{rank}", dist))
    for order in (0, 1):
        for rank in GRID["process_ids"]:
            placements = [in_blocks(0, 4, order=order), shard(0, order=1 - order)]
            variables.append(
                dist_tensor(f"{order}_rank{rank}", describe([21], GRID, placements, rank))
            )
    return one_frame("dist_blocks", variables)
