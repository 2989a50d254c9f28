"""A reference reader for frame.md, which needs only the standard library.

`python read_frame.py FILE` prints the messages of a file as JSON; `-` is the standard input.
"""

from __future__ import annotations

import argparse
import json
import struct
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chunk_codecs
from basics import I64_MAX, Cursor, FrameError, byte_len, known, require
from dist import read_dist, read_mesh
from flatbuffer import Buffer, Table

MAGIC = b"\x89VWF"
MAX_CHUNK_LEN = 4_194_304
# This reader's own limit on the decoded sections of one frame.
MAX_DECODED_LEN = 2**31

DTYPES = {
    1: ("bool", 1),
    2: ("u8", 1),
    3: ("u16", 2),
    4: ("u32", 4),
    5: ("u64", 8),
    6: ("i8", 1),
    7: ("i16", 2),
    8: ("i32", 4),
    9: ("i64", 8),
    10: ("f16", 2),
    11: ("bf16", 2),
    12: ("f32", 4),
    13: ("f64", 8),
    14: ("c64", 8),
    15: ("c128", 16),
    16: ("f8e4m3", 1),
    17: ("f8e5m2", 1),
}
LAYOUTS = dict(enumerate(["undefined", "NHWC", "NCHW", "NCDHW", "NDHWC"]))
KINDS = dict(enumerate(["dense", "selected_rows", "dist"]))
IS_CHUNKED = {0: False, 1: True}


@dataclass
class Variable:
    """What the header says of a variable, and of the sections that it has."""

    fields: dict[str, Any]
    index_lens: list[int]
    index_chunked: bool
    values_len: int
    values_chunked: bool


def read_frames(data: bytes) -> list[dict[str, Any]]:
    """The message of each frame in `data`. Raises `FrameError` if any frame is invalid."""
    source = Cursor(data, "a frame", "truncated")
    messages = []
    while source.remaining:
        messages.append(read_frame(source))
    return messages


def read_frame(source: Cursor) -> dict[str, Any]:
    header, header_crc = read_header(source)
    message = read_envelope(header)
    meshes = [read_mesh(table) for table in header.tables(8)]
    variables = [read_variable(table, meshes) for table in header.tables(1)]
    names = {v.fields["name"] for v in variables}
    require(len(names) == len(variables), "a variable name is repeated", "repeated_name")

    chunk_len = header.number(7, "I")
    if any(v.index_chunked or v.values_chunked for v in variables):
        valid = chunk_len % 64 == 0 and 64 <= chunk_len <= MAX_CHUNK_LEN
        require(valid, f"chunk_len is {chunk_len}")
    total = sum(sum(v.index_lens) + v.values_len for v in variables)
    require(total <= MAX_DECODED_LEN, f"a frame holds {total} bytes", "limit")

    sections = Sections(source, header_crc, chunk_len)
    for v in variables:
        indexes = [sections.read(length, v.index_chunked) for length in v.index_lens]
        if v.fields["kind"] == "dense":
            v.fields["lod"] = [integers(level, "Q") for level in indexes]
            check_lod(v.fields["lod"], v.fields["shape"])
        elif v.fields["kind"] == "selected_rows":
            v.fields["rows"] = integers(indexes[0], "q")
    for v in variables:
        values = sections.read(v.values_len, v.values_chunked)
        v.fields.update(crc32=f"{zlib.crc32(values):08x}", values=values)
    return {**message, "variables": [v.fields for v in variables]}


def read_header(source: Cursor) -> tuple[Table, int]:
    """Reads the prefix and the header; gives the header's root and its CRC."""
    prefix = source.take(20)
    magic, version, required_flags, _, header_len, prefix_crc = struct.unpack("<4sHBBQI", prefix)
    require(magic == MAGIC, "the magic is wrong")
    require(zlib.crc32(prefix[:16]) == prefix_crc, "prefix_crc does not match", "checksum")
    require(version == 1, f"unknown version {version}", "unknown")
    require(required_flags == 0, f"unknown required flags {required_flags:#04x}", "unknown")
    header_crc = source.uint(4)
    header = source.take(header_len)
    require(zlib.crc32(header, prefix_crc) == header_crc, "header_crc does not match", "checksum")
    skip_padding(source)
    return Buffer(header).root(), header_crc


def skip_padding(source: Cursor) -> None:
    # Every frame starts at a multiple of 64, so an offset in the input serves as one in the frame.
    require(not any(source.take(-source.position % 64)), "a padding byte is not zero")


def read_envelope(header: Table) -> dict[str, Any]:
    message: dict[str, Any] = {"name": header.string(0), "recv": header.strings(2)}
    entries = header.tables(3)
    metadata = {entry.string(0): entry.string(1) for entry in entries}
    require(len(metadata) == len(entries), "a metadata key is repeated", "repeated_name")
    if metadata:
        message["metadata"] = metadata
    if header.has(4):
        message["call_id"] = header.number(4, "Q")
    if header.number(5, "B"):
        message["reply"] = True
    if error := header.table(6):
        message["error"], message["error_code"] = error.string(1), error.number(0, "i")
    return message


def read_variable(table: Table, meshes: list[dict[str, Any]]) -> Variable:
    dtype, element_size = known(DTYPES, table.number(1, "B", 12), "dtype")
    shape = table.u64s(2)
    layout = known(LAYOUTS, table.number(3, "B", 2), "layout")
    kind = known(KINDS, table.number(4, "B"), "kind")
    values_chunked = known(IS_CHUNKED, table.number(5, "B"), "encoding")
    index_chunked = known(IS_CHUNKED, table.number(6, "B"), "encoding")
    lod_counts, height, dist = table.u64s(7), table.number(8, "Q"), table.table(9)

    values_len = byte_len(shape, element_size)
    require(kind == "dense" or not lod_counts, f"a {kind} variable has LoD")
    require(kind == "selected_rows" or height == 0, f"a {kind} variable has a height")
    require(kind == "dist" or dist is None, f"a {kind} variable has a dist table")

    fields: dict[str, Any] = {"name": table.string(0), "kind": kind, "dtype": dtype, "shape": shape}
    if layout != "NCHW":
        fields["layout"] = layout
    index_lens = [8 * count for count in lod_counts]
    if kind == "selected_rows":
        require(len(shape) > 0, "selected rows have rank 0")
        require(height <= I64_MAX, "a height passes 2^63-1")
        fields["height"] = height
        index_lens = [8 * shape[0]]
    elif kind == "dist":
        if dist is None:
            raise FrameError("malformed", "a dist variable has no dist table")
        fields.update(read_dist(dist, meshes, shape, element_size))
    return Variable(fields, index_lens, index_chunked, values_len, values_chunked)


def check_lod(lod: list[list[int]], shape: list[int]) -> None:
    if not lod:
        return
    require(len(shape) > 0, "a scalar has LoD", "lod")
    count = shape[0]
    for level in reversed(lod):
        require(len(level) >= 2, "a LoD level has fewer than two offsets", "lod")
        require(level[0] == 0, "a LoD level does not begin at 0", "lod")
        require(level == sorted(level), "a LoD level decreases", "lod")
        require(level[-1] == count, f"a LoD level ends at {level[-1]}, not {count}", "lod")
        count = len(level) - 1


def integers(data: bytes, code: str) -> list[int]:
    return list(struct.unpack(f"<{len(data) // 8}{code}", data))


class Sections:
    """Reads the sections of one frame in order, numbering their units."""

    def __init__(self, source: Cursor, header_crc: int, chunk_len: int) -> None:
        self._source = source
        self._header_crc = header_crc
        self._chunk_len = chunk_len
        self._unit = 0

    def read(self, length: int, chunked: bool) -> bytes:
        if length == 0:
            return b""
        if chunked:
            data = b"".join(self._chunk(n) for n in chunk_codecs.cut(length, self._chunk_len))
        else:
            data = self._source.take(length)
            self._check_unit(data, self._source.uint(4))
        skip_padding(self._source)
        return data

    def _chunk(self, length: int) -> bytes:
        head = self._source.take(16)
        codec, reserved, stored_len, decoded_len, crc = struct.unpack("<B3sIII", head)
        require(not any(reserved), "a chunk's reserved byte is not zero")
        require(decoded_len == length, f"decoded_len is {decoded_len}, not {length}")
        require(1 <= stored_len <= length, f"stored_len is {stored_len}, not from 1 to {length}")
        payload = self._source.take(stored_len)
        self._check_unit(head[:12] + payload, crc)
        return chunk_codecs.decode(codec, payload, decoded_len)

    def _check_unit(self, data: bytes, crc: int) -> None:
        self._unit += 1
        seed = (self._header_crc + self._unit) % 2**32
        matches = zlib.crc32(data, seed) == crc
        require(matches, f"the CRC of unit {self._unit} does not match", "checksum")


def summarize(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The messages without their raw values, which leaves what JSON can hold."""
    return [
        {**m, "variables": [{k: v[k] for k in v if k != "values"} for v in m["variables"]]}
        for m in messages
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description="Print the messages of a .vwf file as JSON.")
    parser.add_argument("file", help="a file of frames, or - for the standard input")
    file = parser.parse_args().file
    try:
        messages = read_frames(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except FrameError as error:
        print(f"{file}: {error.fault}: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"{file}: {error.strerror}", file=sys.stderr)
        return 1
    print(json.dumps({"format": "frame", "messages": summarize(messages)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
