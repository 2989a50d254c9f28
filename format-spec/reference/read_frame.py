"""A reference reader for frame.md, which needs only the standard library.

`python read_frame.py FILE` prints the messages of a file as JSON; `-` is the standard input.

A frame is a prefix, a header that describes a message's variables, the sections that hold
their data, and perhaps a seal. This module reads them in that order.
"""

from __future__ import annotations

import argparse
import json
import struct
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from basics import Cursor, FrameError, Json, require
from frame_header import Variable, parse_header
from seal import check_seal
from sections import CRC_LEN, SectionReader, skip_padding

MAGIC = b"\x89VWF"
VERSION = 1
# The required flag of a frame that ends with a seal.
SEALED = 1

# The prefix up to its CRCs: magic, version, required flags, optional flags and header_len.
PREFIX = struct.Struct("<4sHBBQ")


class Front(NamedTuple):
    """A frame's header, and what its prefix says."""

    header: bytes
    header_crc: int
    is_sealed: bool


def read_frames(data: bytes) -> list[Json]:
    """The message of each frame in `data`. Raises `FrameError` if any frame is invalid."""
    source = Cursor(data, "a frame", "truncated")
    messages = []
    while source.remaining_len > 0:
        messages.append(read_frame(source))
    return messages


def read_frame(source: Cursor) -> Json:
    """The message of the next frame. Each variable's bytes are under its key `values`."""
    frame_start = source.position
    front = read_front(source)
    header = parse_header(front.header)
    sections = SectionReader(source, front.header_crc, header.chunk_len)

    # The index sections of all variables come first, and then all value sections.
    indexes = [read_indexes(variable, sections) for variable in header.variables]
    variables = []
    for variable, index in zip(header.variables, indexes):
        values = sections.read(variable.value_section)
        crc32 = f"{zlib.crc32(values):08x}"
        variables.append({**variable.description, **index, "crc32": crc32, "values": values})
    if front.is_sealed:
        check_seal(source, frame_start, front.header_crc, sections.blocks)
    return {**header.envelope, "variables": variables}


def read_front(source: Cursor) -> Front:
    """Reads the prefix and the header, and checks their CRCs."""
    prefix = source.take(PREFIX.size)
    prefix_crc = source.uint(CRC_LEN)
    magic, version, required_flags, _optional_flags, header_len = PREFIX.unpack(prefix)
    require(magic == MAGIC, "the magic is wrong")
    # The CRC is checked before the version, so that damage is not reported as a newer format.
    require(zlib.crc32(prefix) == prefix_crc, "prefix_crc does not match", "checksum")
    require(version == VERSION, f"unknown version {version}", "unknown")
    unknown_flags = required_flags & ~SEALED
    require(unknown_flags == 0, f"unknown required flags {unknown_flags:#04x}", "unknown")

    header_crc = source.uint(CRC_LEN)
    header = source.take(header_len)
    require(zlib.crc32(header, prefix_crc) == header_crc, "header_crc does not match", "checksum")
    skip_padding(source)
    return Front(header, header_crc, is_sealed=bool(required_flags & SEALED))


def read_indexes(variable: Variable, sections: SectionReader) -> Json:
    """What a variable's index sections add to its description: its LoD, or its row ids."""
    indexes = [sections.read(section) for section in variable.index_sections]
    kind = variable.description["kind"]
    if kind == "dense":
        lod = [unpack_all("<Q", level) for level in indexes]
        check_lod(lod, variable.description["shape"])
        return {"lod": lod}
    if kind == "selected_rows":
        return {"rows": unpack_all("<q", indexes[0])}
    return {}


def unpack_all(number_format: str, data: bytes) -> list[int]:
    """The numbers that `data` holds, each in this format of `struct`."""
    return [number for (number,) in struct.iter_unpack(number_format, data)]


def check_lod(lod: list[list[int]], shape: list[int]) -> None:
    """Checks a tensor's LoD (level of detail), which groups its rows into nested sequences.

    Each level is a list of offsets. The last level cuts the tensor's rows into sequences, and
    each earlier level cuts the sequences of the level after it.
    """
    if not lod:
        return
    require(len(shape) > 0, "a scalar has LoD", "lod")

    item_count = shape[0]
    for level in reversed(lod):
        require(len(level) >= 2, "a LoD level has fewer than two offsets", "lod")
        require(level[0] == 0, "a LoD level does not begin at 0", "lod")
        require(level == sorted(level), "a LoD level decreases", "lod")
        end = level[-1]
        require(end == item_count, f"a LoD level ends at {end}, not {item_count}", "lod")
        item_count = len(level) - 1


def summarize(messages: list[Json]) -> list[Json]:
    """The messages without their raw values, which leaves what JSON can hold."""
    summaries = []
    for message in messages:
        variables = [dict(variable) for variable in message["variables"]]
        for variable in variables:
            del variable["values"]
        summaries.append({**message, "variables": variables})
    return summaries


def main() -> int:
    parser = argparse.ArgumentParser(description="Print the messages of a .vwf file as JSON.")
    parser.add_argument("file", help="a file of frames, or - for the standard input")
    file = parser.parse_args().file

    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        messages = read_frames(data)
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
