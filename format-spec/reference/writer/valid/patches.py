"""Valid files with patches. `updates` has the files that test what a patch does."""

from __future__ import annotations

from dataclasses import replace

from ..dist import describe, dist_tensor, new_mesh, shard
from ..encoders import lz4, none
from ..frame import Message
from ..patch import patch, removal
from ..variable import tensor
from .case import Case, Cases, one_frame

WEIGHT = tensor("w", "bf16", [4, 8])
CHANGES = {1: 1, 2: -1, 9: 300, 31: 1}
PAIR = new_mesh([0, 1], x=2)


def cases() -> Cases:
    yield one_frame("patch", [patch(WEIGHT, CHANGES)])

    unchanged = [patch(WEIGHT, {}), patch(tensor("empty", "f32", [0, 3]), {})]
    yield one_frame("patch_no_changes", unchanged)

    # Each has as many changes as it has words, which is not always as many as its elements.
    every_word = [
        patch(tensor("scalar", "f16", []), {0: -1}),
        patch(tensor("f4e2m1", "f4e2m1", [6]), dict.fromkeys(range(3), 1)),
        patch(tensor("f64", "f64", [3]), dict.fromkeys(range(6), 1)),
        patch(tensor("c128", "c128", [2]), dict.fromkeys(range(8), 1)),
    ]
    yield one_frame("patch_every_word", every_word)

    ignored_fields = {"base_crc": 1, "new_crc": 2, "change_count": 2**64 - 1}
    removals = [
        removal("gone"),
        replace(removal("ignored_fields"), patch_override=ignored_fields),
        replace(removal("ignored_tensor"), dtype="f64", shape=[3, 5], layout="NHWC"),
    ]
    yield one_frame("patch_removal", removals)

    shard_patch = patch(dist_tensor("shard", describe([5, 2], PAIR, [shard(0)], rank=1)), {3: -2})
    yield one_frame("patch_dist", [shard_patch])

    image = tensor("image", "u8", [1, 2, 2, 3], layout="NHWC")
    yield one_frame("patch_layout", [patch(image, {0: 5, 11: -1})])

    many_changes = patch(tensor("many", "f32", [1000]), dict.fromkeys(range(0, 1000, 2), 1))
    chunked = [
        replace(many_changes, codecs=[lz4, none]),
        replace(patch(WEIGHT, {}), codecs=[none]),
    ]
    yield one_frame("patch_chunks", chunked, chunk_len=128)

    mixed = [
        tensor("lod", "f32", [4], lod=[[0, 1, 4]]),
        patch(WEIGHT, CHANGES),
        removal("gone"),
        tensor("rows", "f16", [2, 2], rows=[7, 1], height=9),
        shard_patch,
        tensor("dense", "i64", [2]),
    ]
    yield one_frame("patch_mixed", mixed)
    yield Case("patch_sealed", [Message(mixed, is_sealed=True)])
