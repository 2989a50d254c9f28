"""Valid files of the floats that quantised models use, some of which are smaller than a byte."""

from __future__ import annotations

from ..dist import describe, new_mesh, shard
from ..encoders import lz4, none
from ..variable import tensor, vector
from .case import I64_MAX, Cases, one_frame

DTYPES = ["f8e8m0", "f8e4m3fnuz", "f8e5m2fnuz", "f4e2m1", "f6e2m3", "f6e3m2"]


def cases() -> Cases:
    yield one_frame("small_floats", [tensor(dtype, dtype, [3, 4]) for dtype in DTYPES])

    # Only the whole tensor must fill its bytes. A row or a sequence need not.
    last_of_two = describe([6, 2], new_mesh([0, 1], x=2), [shard(0)], rank=1)
    shapes = [
        tensor("odd_rows", "f4e2m1", [2, 3]),
        tensor("lod", "f6e2m3", [4, 3], lod=[[0, 1, 4]]),
        tensor("rows", "f4e2m1", [2, 1], rows=[4, 1], height=5),
        tensor("dist", "f4e2m1", [3, 2], dist=last_of_two),
        tensor("empty", "f6e3m2", [3, 0]),
        tensor("largest_empty", "f4e2m1", [0, I64_MAX // 4]),
    ]
    yield one_frame("sub_byte_shapes", shapes)

    # 64 is no multiple of 3, so these chunks end inside an element.
    chunked = [
        tensor("uncompressed", "f6e2m3", [200], codecs=[none]),
        vector("compressed", "f6e3m2", b"abc" * 53, lz4),
    ]
    yield one_frame("sub_byte_chunks", chunked, chunk_len=64)
