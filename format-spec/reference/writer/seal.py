"""The seal that ends a frame. "The seal" in frame.md gives its layout."""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass

from .packing import pack

FLAG = 1
RAW_BLOCK_LEN = 256 * 1024
LOCATOR_LEN = 24


@dataclass
class Entry:
    stored_len: int
    decoded_crc: int


@dataclass
class Seal:
    """The fields of a seal, which a caller can change before its CRCs are taken."""

    entries: list[Entry]
    # The size of the frame without its seal.
    preceding_len: int
    header_crc: int
    magic: bytes = bytes.fromhex("89565753")
    padding_byte: int = 0

    def write(self) -> bytes:
        table = b"".join(pack([entry.stored_len, entry.decoded_crc], 4) for entry in self.entries)
        while (len(table) + LOCATOR_LEN) % 64 != 0:
            table += bytes([self.padding_byte])

        frame_len = self.preceding_len + len(table) + LOCATOR_LEN
        locator = struct.pack("<QII", frame_len, self.header_crc, zlib.crc32(table)) + self.magic
        return table + locator + pack([zlib.crc32(locator)], 4)
