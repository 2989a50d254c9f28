"""Reads the sections that follow a frame's header, as "Sections" in frame.md gives them.

A section holds one variable's values, or one of its indexes: a LoD level, or its row ids. It is
stored raw, or as chunks that are compressed one by one.
"""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

import chunk_codecs
from basics import Cursor, part_sizes, require

ALIGNMENT = 64

# A chunk starts with its codec, three reserved bytes, stored_len and decoded_len. Its CRC follows.
CHUNK_HEAD = struct.Struct("<B3sII")
CRC_LEN = 4

# A seal lists a raw section in blocks of this size.
RAW_BLOCK_LEN = 262_144


class Section(NamedTuple):
    """What the header says of a section."""

    decoded_len: int
    # "raw" or "chunks".
    encoding: str


class Block(NamedTuple):
    """What a seal must say of a chunk, or of a run of a raw section."""

    stored_len: int
    decoded_crc: int


class SectionReader:
    """Reads the sections of one frame, in order.

    A raw section is one unit, and so is each chunk. A unit's CRC is seeded with its number, so
    that a unit which has been moved, repeated or dropped fails its check.
    """

    def __init__(self, source: Cursor, header_crc: int, chunk_len: int) -> None:
        self._source = source
        self._header_crc = header_crc
        self._chunk_len = chunk_len
        self._unit_count = 0
        # The blocks of the sections that have been read.
        self.blocks: list[Block] = []

    def read(self, section: Section) -> bytes:
        """The decoded data of the next section."""
        if section.decoded_len == 0:
            return b""

        if section.encoding == "chunks":
            chunk_lens = part_sizes(section.decoded_len, self._chunk_len)
            data = b"".join(self._read_chunk(length) for length in chunk_lens)
        else:
            data = self._source.take(section.decoded_len)
            self._check_unit(data, self._source.uint(CRC_LEN))
            for start in range(0, len(data), RAW_BLOCK_LEN):
                block = data[start : start + RAW_BLOCK_LEN]
                self.blocks.append(Block(len(block), zlib.crc32(block)))
        skip_padding(self._source)
        return data

    def _read_chunk(self, length: int) -> bytes:
        """Decodes the next chunk, which must stand for `length` bytes."""
        head = self._source.take(CHUNK_HEAD.size)
        crc = self._source.uint(CRC_LEN)
        codec, reserved, stored_len, decoded_len = CHUNK_HEAD.unpack(head)
        require(not any(reserved), "a chunk's reserved byte is not zero")
        require(decoded_len == length, f"decoded_len is {decoded_len}, not {length}")
        require(1 <= stored_len <= length, f"stored_len is {stored_len}, not from 1 to {length}")

        payload = self._source.take(stored_len)
        self._check_unit(head + payload, crc)
        data = chunk_codecs.decode(codec, payload, decoded_len)
        self.blocks.append(Block(stored_len, zlib.crc32(data)))
        return data

    def _check_unit(self, data: bytes, crc: int) -> None:
        self._unit_count += 1
        seed = (self._header_crc + self._unit_count) % 2**32
        is_intact = zlib.crc32(data, seed) == crc
        require(is_intact, f"the CRC of unit {self._unit_count} does not match", "checksum")


def skip_padding(source: Cursor) -> None:
    """Passes over the zeros that follow the header and each section."""
    # Every frame starts at a multiple of 64, so an offset in the input serves as one in the frame.
    padding = source.take(-source.position % ALIGNMENT)
    require(not any(padding), "a padding byte is not zero")
