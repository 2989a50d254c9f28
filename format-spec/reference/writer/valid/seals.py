"""Valid files whose frames are sealed."""

from __future__ import annotations

from ..encoders import lz4, none
from ..frame import Message
from ..seal import RAW_BLOCK_LEN
from ..variable import tensor, vector
from .case import Case, Cases


def cases() -> Cases:
    every_kind = [
        tensor("lod", "f32", [4, 3], lod=[[0, 2], [0, 1, 4]]),
        tensor("empty", "i64", [0, 3]),
        tensor("rows", "f16", [20, 2], rows=list(range(20)), height=50, index_codecs=[none]),
        vector("chunks", "u8", b"abc" * 53, lz4, none),
    ]
    mixed = Message(every_kind, chunk_len=64, is_sealed=True)
    yield Case("sealed", [mixed])

    two_blocks = vector("w", "u8", bytes(RAW_BLOCK_LEN) + b"end")
    yield Case("sealed_raw_blocks", [Message([two_blocks], is_sealed=True)])

    # Five entries and the locator need no padding.
    five_scalars = [tensor(name, "f32", []) for name in "abcde"]
    frames = [
        mixed,
        Message(every_kind, chunk_len=64),
        Message([], is_sealed=True),
        mixed,
        Message(five_scalars, is_sealed=True),
    ]
    yield Case("sealed_frames", frames)
