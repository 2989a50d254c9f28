"""Checks the trailer of a sealed frame, as "The seal" in frame.md gives it."""

from __future__ import annotations

import struct
import zlib

from basics import Cursor, require
from sections import ALIGNMENT, CRC_LEN, Block

MAGIC = b"\x89VWS"

# An entry: stored_len and decoded_crc.
ENTRY = struct.Struct("<II")
# The locator up to its own CRC: frame_len, header_crc, table_crc and magic.
LOCATOR = struct.Struct("<QII4s")


def check_seal(source: Cursor, frame_start: int, header_crc: int, blocks: list[Block]) -> None:
    """Reads the seal, which must list exactly the `blocks` that the frame's sections had."""
    entries_len = ENTRY.size * len(blocks)
    padding_len = -(entries_len + LOCATOR.size + CRC_LEN) % ALIGNMENT
    table = source.take(entries_len + padding_len)
    locator = source.take(LOCATOR.size)
    locator_crc = source.uint(CRC_LEN)

    require(zlib.crc32(locator) == locator_crc, "locator_crc does not match", "checksum")
    frame_len, repeated_header_crc, table_crc, magic = LOCATOR.unpack(locator)
    require(magic == MAGIC, "the seal's magic is wrong")
    require(frame_len == source.position - frame_start, "frame_len is wrong")
    require(repeated_header_crc == header_crc, "the seal belongs to another header")
    require(zlib.crc32(table) == table_crc, "table_crc does not match", "checksum")
    require(not any(table[entries_len:]), "a padding byte is not zero")

    for block, (stored_len, decoded_crc) in zip(blocks, ENTRY.iter_unpack(table[:entries_len])):
        require(stored_len == block.stored_len, "a block does not have its listed size")
        require(decoded_crc == block.decoded_crc, "a block is not as it was sealed", "checksum")
