"""Invalid files with a header that breaks a rule of patch.md."""

from __future__ import annotations

import zlib
from dataclasses import replace
from typing import Any

from ..dist import describe, dist_tensor, new_mesh, shard
from ..patch import patch, removal
from ..variable import Variable, tensor
from .case import UNKNOWN, Case, Cases, frame, malformed, unknown, with_fields

BASE = tensor("x", "f32", [2, 3])
SHARD = dist_tensor("x", describe([8], new_mesh([0, 1], x=2), [shard(0)], rank=0))
CHANGES = patch(BASE, {1: 1, 4: -7})
NO_CHANGES = patch(BASE, {})


def cases() -> Cases:
    yield from fields_of_kinds()
    yield from tables()
    yield from descriptions()


def fields_of_kinds() -> Cases:
    table = NO_CHANGES.table([])["patch"]
    rows = tensor("x", "f32", [2, 3], rows=[4, 1], height=5)
    for name, why, variable in [
        ("absent", "A patch has no patch table.", with_fields(NO_CHANGES, patch=None)),
        ("on_dense", "A dense tensor has a patch table.", with_fields(BASE, patch=table)),
        ("on_rows", "Selected rows have a patch table.", with_fields(rows, patch=table)),
        ("on_dist", "A dist tensor has a patch table.", with_fields(SHARD, patch=table)),
        ("with_lod", "A patch has lod_counts.", replace(CHANGES, lod=[[0, 2]])),
        ("with_height", "A patch has a height.", with_fields(CHANGES, height=5)),
    ]:
        yield malformed(f"patch_{name}", why, frame(variable))


def tables() -> Cases:
    data = frame(with_patch_fields(CHANGES, action=UNKNOWN))
    yield unknown("patch_unknown_action", f"patch action {UNKNOWN}", data)

    data = frame(with_patch_fields(CHANGES, coded_len=2**63))
    yield malformed("patch_coded_len", "coded_len is 2^63.", data)

    data = frame(replace(removal("x"), values=CHANGES.values))
    yield malformed("patch_removal_values", "A removal's coded_len is not 0.", data)

    data = frame(with_patch_fields(CHANGES, change_count=7))
    yield malformed("patch_change_count", "Six words have seven changes.", data)

    nibbles = patch(tensor("x", "f4e2m1", [6]), {0: 1})
    data = frame(with_patch_fields(nibbles, change_count=4))
    yield malformed("patch_change_count_f4", "Six elements in three words have four changes.", data)

    # A patch is empty by all three of its signs or by none. These are the other six cases.
    no_count = with_patch_fields(CHANGES, change_count=0)
    no_values = replace(CHANGES, values=b"")
    same_crcs = with_patch_fields(CHANGES, new_crc=zlib.crc32(BASE.values))
    only_count = with_patch_fields(NO_CHANGES, change_count=2)
    only_values = replace(NO_CHANGES, values=CHANGES.values)
    only_crcs = with_patch_fields(NO_CHANGES, new_crc=1)
    for name, why, variable in [
        ("no_count", "A patch has values and two checksums, but no changes.", no_count),
        ("no_values", "A patch has changes and two checksums, but no values.", no_values),
        ("same_crcs", "A patch has changes and values, but equal checksums.", same_crcs),
        ("only_count", "A patch has changes, but no values and equal checksums.", only_count),
        ("only_values", "A patch has values, but no changes and equal checksums.", only_values),
        ("only_crcs", "A patch has two checksums, but no changes and no values.", only_crcs),
    ]:
        yield malformed(f"patch_{name}", why, frame(variable))


def descriptions() -> Cases:
    """The tensor that a patch is for obeys the usual rules, and so has the usual faults."""
    data = frame(with_fields(CHANGES, shape=[2**61]))
    yield Case("patch_shape", "shape_overflow", "A patch's tensor takes 2^63 bytes.", data)

    data = frame(replace(removal("x"), dtype="f4e2m1", shape=[3]))
    why = "The elements of a removal's tensor do not fill whole bytes."
    yield Case("patch_removal_shape", "splits_byte", why, data)

    data = frame(with_fields(patch(SHARD, {0: 1}), shape=[5]))
    yield malformed("patch_dist_shape", "A patch's shape is not that of the rank's shard.", data)


def with_patch_fields(variable: Variable, **fields: Any) -> Variable:
    """The patch with these fields of its `Patch` table replaced."""
    return replace(variable, patch_override=fields)
