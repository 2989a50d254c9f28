"""Messages: the frame that holds one, and what a reader should find there."""

from __future__ import annotations

import itertools
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from . import seal
from .encoders import Encoder
from .header import HeaderBuilder
from .packing import blocks, pack
from .variable import Fields, Variable

ALIGNMENT = 64

# Magic, version, required flags, optional flags and header_len. Two CRCs follow.
PREFIX = struct.Struct("<4sHBBQ")
# Codec, three zero bytes, stored_len and decoded_len. A CRC follows.
CHUNK_HEAD = struct.Struct("<BxxxII")
CRC_LEN = 4

# A change to some bytes of a frame.
Edit = Callable[[bytes], bytes]

# What lies between two paddings: the prefix and the header, or the units of one section. A unit is
# a raw section or one chunk, with its CRC.
Part = list[bytes]


def unchanged(data: bytes) -> bytes:
    return data


@dataclass
class Message:
    """A message, and the choices that a writer makes in framing it."""

    variables: list[Variable]
    name: str = "m"
    recv: list[str] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    call_id: int | None = None
    is_reply: bool = False
    # The `code` and `text` of a call that failed.
    error: Fields | None = None

    chunk_len: int = 0
    is_sealed: bool = False
    magic: bytes = bytes.fromhex("89565746")
    version: int = 1
    required_flags: int = 0
    optional_flags: int = 0
    write_defaults: bool = False
    # Fields that replace those of the `Header` table.
    override: Fields = field(default_factory=dict)
    # Changes to the header, and to each chunk's first 12 bytes, before their CRCs are taken.
    edit_header: Edit = unchanged
    edit_chunk: Edit = unchanged
    edit_seal: Callable[[seal.Seal], None] | None = None

    def write(self) -> bytes:
        """The bytes of its frame."""
        return join(self.parts())

    def parts(self) -> list[Part]:
        """Its frame in parts, which a caller can rearrange before it joins them."""
        builder = HeaderBuilder(write_defaults=self.write_defaults)
        header = self.edit_header(builder.build(self._header_table()))
        flags = self.required_flags | (seal.FLAG if self.is_sealed else 0)
        prefix = PREFIX.pack(self.magic, self.version, flags, self.optional_flags, len(header))
        prefix_crc = zlib.crc32(prefix)
        header_crc = zlib.crc32(header, prefix_crc)
        parts = [[prefix + pack([prefix_crc, header_crc], CRC_LEN), header]]

        # Each unit's CRC starts from the next of these.
        seeds = ((header_crc + number) % 2**32 for number in itertools.count(1))
        for data, codecs in self._sections():
            if data:
                parts.append(self._section(data, codecs, seeds))

        if self.is_sealed:
            trailer = seal.Seal(self._seal_entries(), len(join(parts)), header_crc)
            if self.edit_seal is not None:
                self.edit_seal(trailer)
            parts.append([trailer.write()])
        return parts

    def expected(self) -> Fields:
        """Its entry in expected.json."""
        entry: Fields = {"name": self.name, "recv": self.recv}
        if self.metadata:
            entry["metadata"] = self.metadata
        if self.call_id is not None:
            entry["call_id"] = self.call_id
        if self.is_reply:
            entry["reply"] = True
        if self.error is not None:
            entry["error"] = self.error["text"]
            entry["error_code"] = self.error["code"]
        entry["variables"] = [variable.expected() for variable in self.variables]
        return entry

    def _header_table(self) -> Fields:
        meshes: list[Fields] = []
        for variable in self.variables:
            if variable.dist is not None and variable.dist["mesh"] not in meshes:
                meshes.append(variable.dist["mesh"])

        table: Fields = {
            "name": self.name,
            "variables": [variable.table(meshes) for variable in self.variables],
            "recv": self.recv,
            "metadata": [{"key": key, "value": value} for key, value in self.metadata.items()],
            "call_id": self.call_id,
            "is_reply": self.is_reply,
            "error": self.error,
            "chunk_len": self.chunk_len,
            "meshes": meshes,
        }
        return table | self.override

    def _sections(self) -> Iterator[tuple[bytes, Sequence[Encoder]]]:
        """The data of each section, with the codecs for its chunks."""
        for variable in self.variables:
            for index in variable.indexes():
                yield index, variable.index_codecs
        for variable in self.variables:
            yield variable.values, variable.codecs

    def _seal_entries(self) -> list[seal.Entry]:
        entries = []
        for data, codecs in self._sections():
            if codecs:
                for block, encoder in zip(blocks(data, self.chunk_len), itertools.cycle(codecs)):
                    _, payload = encoder(block)
                    entries.append(seal.Entry(len(payload), zlib.crc32(block)))
            else:
                for block in blocks(data, seal.RAW_BLOCK_LEN):
                    entries.append(seal.Entry(len(block), zlib.crc32(block)))
        return entries

    def _section(self, data: bytes, codecs: Sequence[Encoder], seeds: Iterator[int]) -> Part:
        """The units of a section. It is raw if there are no codecs."""
        if not codecs:
            crc = zlib.crc32(data, next(seeds))
            return [data + pack([crc], CRC_LEN)]

        chunks = []
        for chunk_data, encoder in zip(blocks(data, self.chunk_len), itertools.cycle(codecs)):
            chunks.append(self._chunk(chunk_data, encoder, next(seeds)))
        return chunks

    def _chunk(self, data: bytes, encoder: Encoder, seed: int) -> bytes:
        codec, payload = encoder(data)
        head = self.edit_chunk(CHUNK_HEAD.pack(codec, len(payload), len(data)))
        crc = zlib.crc32(head + payload, seed)
        return head + pack([crc], CRC_LEN) + payload


def join(parts: list[Part]) -> bytes:
    """A frame of these parts, with padding after each."""
    out = b""
    for part in parts:
        out += b"".join(part)
        padding_len = -len(out) % ALIGNMENT
        out += bytes(padding_len)
    return out
