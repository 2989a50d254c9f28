"""Messages, the frames that hold them, and what a reader should find there."""

from __future__ import annotations

import hashlib
import itertools
import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Callable

from . import header
from .encoders import Encoder, pack

# In the order of their enum values, which start at 1.
SIZES = {
    "bool": 1,
    "u8": 1,
    "u16": 2,
    "u32": 4,
    "u64": 8,
    "i8": 1,
    "i16": 2,
    "i32": 4,
    "i64": 8,
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
    "c64": 8,
    "c128": 16,
    "f8e4m3": 1,
    "f8e5m2": 1,
}
LAYOUTS = ["undefined", "NHWC", "NCHW", "NCDHW", "NDHWC"]
KINDS = ["dense", "selected_rows", "dist"]
PLACEMENTS = ["replicate", "shard", "partial"]
REDUCTIONS = ["sum", "max", "min", "prod", "avg", "any", "all"]

Fields = dict[str, Any]
Edit = Callable[[bytes], bytes]


def noise(label: str, length: int) -> bytes:
    """Bytes that look random, and are the same on every run."""
    return hashlib.shake_128(label.encode()).digest(length)


def unchanged(data: bytes) -> bytes:
    return data


@dataclass
class Variable:
    name: str
    dtype: str
    shape: list[int]
    values: bytes
    layout: str = "NCHW"
    lod: list[list[int]] = field(default_factory=list)
    rows: list[int] | None = None
    height: int = 0
    # The description of a dist tensor, in the form of expected.json.
    dist: Fields | None = None
    # The encoders that a section's chunks take in turn; none for a raw section.
    codecs: Sequence[Encoder] = ()
    index_codecs: Sequence[Encoder] = ()
    # Fields that replace those of the `Variable` table, and of its `Dist` table.
    override: Fields = field(default_factory=dict)
    dist_override: Fields = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "dist" if self.dist else "dense" if self.rows is None else "selected_rows"

    def table(self, meshes: list[Fields]) -> Fields:
        return {
            "name": self.name,
            "dtype": list(SIZES).index(self.dtype) + 1,
            "shape": self.shape,
            "layout": LAYOUTS.index(self.layout),
            "kind": KINDS.index(self.kind),
            "encoding": 1 if self.codecs else 0,
            "index_encoding": 1 if self.index_codecs else 0,
            "lod_counts": [len(level) for level in self.lod],
            "height": self.height,
            "dist": {**dist_table(self.dist, meshes), **self.dist_override} if self.dist else None,
            **self.override,
        }

    def indexes(self) -> list[bytes]:
        return [pack(numbers, 8) for numbers in (self.lod if self.rows is None else [self.rows])]

    def expected(self) -> Fields:
        assert len(self.values) == math.prod(self.shape) * SIZES[self.dtype], self.name
        entry: Fields = {"name": self.name, "kind": self.kind}
        if self.dist:
            entry.update(self.dist)
        elif self.rows is None:
            entry.update(lod=self.lod)
        else:
            entry.update(height=self.height, rows=self.rows)
        if self.layout != "NCHW":
            entry.update(layout=self.layout)
        crc32 = format(zlib.crc32(self.values), "08x")
        return {**entry, "dtype": self.dtype, "shape": self.shape, "crc32": crc32}


def dist_table(dist: Fields, meshes: list[Fields]) -> Fields:
    placements = [
        {
            **placement,
            "kind": PLACEMENTS.index(placement["kind"]),
            "reduction": REDUCTIONS.index(placement.get("reduction", "sum")),
        }
        for placement in dist["placements"]
    ]
    return {
        "mesh": meshes.index(dist["mesh"]),
        "placements": placements,
        "split_rule": ["ceil", "balanced"].index(dist["split"]),
        "global_shape": dist["global_shape"],
        "rank": dist["rank"],
    }


@dataclass
class Message:
    variables: list[Variable]
    name: str = "m"
    recv: list[str] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    call_id: int | None = None
    is_reply: bool = False
    error: Fields | None = None
    chunk_len: int = 0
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

    def table(self) -> Fields:
        meshes: list[Fields] = []
        for v in self.variables:
            if v.dist and v.dist["mesh"] not in meshes:
                meshes.append(v.dist["mesh"])
        return {
            "name": self.name,
            "variables": [v.table(meshes) for v in self.variables],
            "recv": self.recv,
            "metadata": [{"key": key, "value": value} for key, value in self.metadata.items()],
            "call_id": self.call_id,
            "is_reply": self.is_reply,
            "error": self.error,
            "chunk_len": self.chunk_len,
            "meshes": meshes,
            **self.override,
        }

    def parts(self) -> list[list[bytes]]:
        """What lies between the paddings: the prefix and the header, then each section's units."""
        head = self.edit_header(header.build(self.table(), self.write_defaults))
        flags = bytes([self.required_flags, self.optional_flags])
        prefix = self.magic + pack([self.version], 2) + flags + pack([len(head)], 8)
        prefix_crc = zlib.crc32(prefix)
        header_crc = zlib.crc32(head, prefix_crc)
        parts = [[prefix + pack([prefix_crc, header_crc], 4), head]]

        seeds = ((header_crc + n) & 0xFFFFFFFF for n in itertools.count(1))
        sections = [(data, v.index_codecs) for v in self.variables for data in v.indexes()]
        sections += [(v.values, v.codecs) for v in self.variables]
        for data, codecs in sections:
            if data and codecs:
                step = self.chunk_len
                cuts = [data[at : at + step] for at in range(0, len(data), step)]
                parts.append(list(map(self.chunk, cuts, itertools.cycle(codecs), seeds)))
            elif data:
                parts.append([data + pack([zlib.crc32(data, next(seeds))], 4)])
        return parts

    def chunk(self, data: bytes, encoder: Encoder, seed: int) -> bytes:
        codec, payload = encoder(data)
        head = self.edit_chunk(struct.pack("<BxxxII", codec, len(payload), len(data)))
        return head + pack([zlib.crc32(head + payload, seed)], 4) + payload

    def write(self) -> bytes:
        return join(self.parts())

    def expected(self) -> Fields:
        entry: Fields = {"name": self.name, "recv": self.recv}
        if self.metadata:
            entry["metadata"] = self.metadata
        if self.call_id is not None:
            entry["call_id"] = self.call_id
        if self.is_reply:
            entry["reply"] = True
        if self.error is not None:
            entry["error"], entry["error_code"] = self.error["text"], self.error["code"]
        return {**entry, "variables": [v.expected() for v in self.variables]}


def join(parts: list[list[bytes]]) -> bytes:
    """A frame of these parts, with padding after each."""
    out = b""
    for part in parts:
        out += b"".join(part)
        out += bytes(-len(out) % 64)
    return out


def tensor(name: str, dtype: str, shape: list[int], **options: Any) -> Variable:
    """A variable whose values are noise."""
    return Variable(name, dtype, shape, noise(name, math.prod(shape) * SIZES[dtype]), **options)


def vector(name: str, dtype: str, values: bytes, *codecs: Encoder) -> Variable:
    """A chunked variable of one dim."""
    return Variable(name, dtype, [len(values) // SIZES[dtype]], values, codecs=codecs)
