"""Valid files for each kind of tensor, each field of a message, and sections in chunks."""

from __future__ import annotations

import struct
from dataclasses import replace

from ..encoders import lz4, lz4_planes, none
from ..frame import Message
from ..variable import ELEMENT_BITS, LAYOUTS, Variable, tensor, vector
from .case import I64_MAX, Case, Cases, one_frame


def cases() -> Cases:
    yield from tensors()
    yield from envelopes()
    yield from chunks()


def tensors() -> Cases:
    # This is the example in frame.md.
    values = struct.pack("<6f", 1, 2, 3, 4, 5, 6)
    yield Case("dense", [Message([Variable("w", "f32", [2, 3], values)], name="push")])

    # A golden file never changes, so the dtypes after these have files of their own.
    first_dtypes = list(ELEMENT_BITS)[:17]
    # The bool values are noise too, so some are above 1.
    yield one_frame("dtypes", [tensor(dtype, dtype, [2, 3]) for dtype in first_dtypes])

    shapes = [
        tensor("scalar", "f64", []),
        tensor("empty", "f32", [0]),
        tensor("one", "c128", [1]),
        tensor("empty_inside", "i16", [3, 0, 2]),
        tensor("largest_empty", "u8", [0, I64_MAX]),
        tensor("nine_dims", "u8", [1, 2, 1, 2, 1, 2, 1, 2, 3]),
    ]
    yield one_frame("scalars_and_empty", shapes)

    # With its CRC, a section of 60 bytes needs no padding and one of 61 needs 63 bytes.
    lengths = [59, 60, 61, 64, 124]
    yield one_frame("padding", [tensor(f"x{length}", "u8", [length]) for length in lengths])

    images = []
    for layout in LAYOUTS:
        has_depth = "D" in layout
        shape = [1, 2, 2, 2, 3] if has_depth else [1, 2, 2, 3]
        images.append(tensor(layout, "u8", shape, layout=layout))
    yield one_frame("layouts", images)

    lod = [
        tensor("one_level", "i64", [7, 1], lod=[[0, 3, 4, 7]]),
        tensor("no_lod", "f32", [2]),
        tensor("three_levels", "f32", [9, 2], lod=[[0, 2], [0, 2, 3], [0, 2, 5, 9]]),
        tensor("empty_sequences", "f16", [4], lod=[[0, 0, 4, 4]]),
        tensor("no_values", "f32", [0, 3], lod=[[0, 0]]),
    ]
    yield one_frame("lod", lod)

    rows = [
        tensor("emb@GRAD", "f32", [3, 4], rows=[0, 4, 7], height=10),
        tensor("no_ids", "f32", [0, 4], rows=[], height=10),
        tensor("any_ids", "f64", [6], rows=[9, 2, 9, -1, -(2**63), I64_MAX], height=0),
        tensor("no_values", "f32", [2, 0], rows=[1, 0], height=I64_MAX),
    ]
    yield one_frame("selected_rows", rows)


def envelopes() -> Cases:
    """The envelope is all that a message has besides its variables."""
    x = tensor("x", "f32", [4])

    metadata = {"trace": "a1b2", "größe": "权重 \U0001f600", "empty": "", "": 'a\0"b\n'}
    request = Message([x], name="pull", recv=["w", "权重"], metadata=metadata, call_id=2**64 - 1)
    yield Case("envelope", [request])

    error = {"code": -2, "text": "no w"}
    failure = Message([], name="pull", call_id=7, is_reply=True, error=error)
    blank_failure = replace(failure, error={"code": 0, "text": ""})
    yield Case("error_reply", [failure, blank_failure])

    yield Case("empty_message", [Message([], name="")])

    reply = Message([tensor("权重", "i32", [3])], name="pull", call_id=0, is_reply=True)
    compressed = Message([vector("z", "u8", bytes(300), lz4)], chunk_len=128)
    yield Case("several_frames", [request, reply, compressed, failure, reply])

    scalar = tensor("s", "f32", [])
    yield Case("defaults_written", [Message([x, scalar], name="", write_defaults=True)])

    yield Case("optional_flags", [Message([x], optional_flags=0xA5)])

    later_variable = replace(x, override={"later": "ignored"})
    later_message = Message([later_variable], override={"later": [{"key": "k", "value": "v"}]})
    yield Case("unknown_fields", [later_message])


def chunks() -> Cases:
    uncompressed = [
        tensor("short_last", "u8", [129], codecs=[none]),
        tensor("raw", "f32", [20]),
        tensor("empty", "f32", [0], codecs=[none]),
        tensor("exact", "f32", [64], codecs=[none]),
        tensor("scalar", "u8", [], codecs=[none]),
    ]
    yield one_frame("chunks", uncompressed, chunk_len=64)

    # Where no section is in chunks, chunk_len may be anything.
    yield one_frame("chunk_len_ignored", [tensor("raw", "u8", [100])], chunk_len=7)
    yield one_frame("chunk_len_largest", [vector("z", "u8", bytes(99), lz4)], chunk_len=4_194_304)

    lod = [[0, 10, 40], list(range(41))]
    ids = list(range(100, 140))
    indexed = [
        tensor("lod", "u8", [40], lod=lod, index_codecs=[none]),
        tensor("rows", "u8", [40], rows=ids, height=200, index_codecs=[lz4_planes(8), lz4]),
        tensor("no_ids", "u8", [0], rows=[], height=200, index_codecs=[none]),
        tensor("raw_ids", "f32", [2, 30], rows=[5, 1], height=9, codecs=[none]),
    ]
    yield one_frame("chunked_indexes", indexed, chunk_len=192)
