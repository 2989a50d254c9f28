"""Variables: what a frame's header says of one, and what a reader should find there."""

from __future__ import annotations

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .encoders import Encoder
from .packing import pack

# The bits in an element of each dtype, in the order of their codes, which start at 1.
ELEMENT_BITS = {
    "bool": 8,
    "u8": 8,
    "u16": 16,
    "u32": 32,
    "u64": 64,
    "i8": 8,
    "i16": 16,
    "i32": 32,
    "i64": 64,
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
    "c64": 64,
    "c128": 128,
    "f8e4m3": 8,
    "f8e5m2": 8,
    "f8e8m0": 8,
    "f8e4m3fnuz": 8,
    "f8e5m2fnuz": 8,
    "f4e2m1": 4,
    "f6e2m3": 6,
    "f6e3m2": 6,
}

# The other enums of frame.fbs, in the order of their codes, which start at 0.
LAYOUTS = ["undefined", "NHWC", "NCHW", "NCDHW", "NDHWC"]
KINDS = ["dense", "selected_rows", "dist", "patch"]
ENCODINGS = ["raw", "chunks"]
SPLIT_RULES = ["ceil", "balanced"]
PLACEMENTS = ["replicate", "shard", "partial", "blocks"]
REDUCTIONS = ["sum", "max", "min", "prod", "avg", "any", "all"]
PATCH_ACTIONS = ["changes", "removal"]

DEFAULT_LAYOUT = "NCHW"

# A table of the header, or an object of expected.json.
Fields = dict[str, Any]


@dataclass
class Variable:
    """A dense tensor, unless it has `rows`, `dist` or `patch`."""

    name: str
    dtype: str
    shape: list[int]
    values: bytes
    layout: str = DEFAULT_LAYOUT
    lod: list[list[int]] = field(default_factory=list)
    rows: list[int] | None = None
    height: int = 0
    # The description of a dist tensor, in the form of expected.json.
    dist: Fields | None = None
    # The `Patch` table, with its action by name and no coded_len. With it, `values` are the coded
    # changes, while `dtype`, `shape`, `layout` and `dist` describe the tensor that they are for.
    patch: Fields | None = None
    # The encoders that a section's chunks take in turn; none for a raw section.
    codecs: Sequence[Encoder] = ()
    index_codecs: Sequence[Encoder] = ()
    # Fields that replace those of the `Variable` table, and of its `Dist` and `Patch` tables.
    override: Fields = field(default_factory=dict)
    dist_override: Fields = field(default_factory=dict)
    patch_override: Fields = field(default_factory=dict)

    @property
    def kind(self) -> str:
        if self.patch is not None:
            return "patch"
        if self.dist is not None:
            return "dist"
        if self.rows is not None:
            return "selected_rows"
        return "dense"

    def table(self, meshes: list[Fields]) -> Fields:
        """Its `Variable` table, in a header that lists these meshes."""
        table: Fields = {
            "name": self.name,
            "dtype": list(ELEMENT_BITS).index(self.dtype) + 1,
            "shape": self.shape,
            "layout": LAYOUTS.index(self.layout),
            "kind": KINDS.index(self.kind),
            "encoding": ENCODINGS.index("chunks" if self.codecs else "raw"),
            "index_encoding": ENCODINGS.index("chunks" if self.index_codecs else "raw"),
            "lod_counts": [len(level) for level in self.lod],
            "height": self.height,
        }
        if self.dist is not None:
            table["dist"] = dist_table(self.dist, meshes) | self.dist_override
        if self.patch is not None:
            table["patch"] = patch_table(self.patch, len(self.values)) | self.patch_override
        return table | self.override

    def indexes(self) -> list[bytes]:
        """The data of its index sections: its row ids, or each level of its LoD."""
        if self.rows is not None:
            return [pack(self.rows, 8)]
        return [pack(level, 8) for level in self.lod]

    def expected(self) -> Fields:
        """Its entry in expected.json."""
        if self.patch is None:
            assert len(self.values) == values_len(self.dtype, self.shape), self.name
            description = self._tensor_description()
        else:
            description = self._patch_description(self.patch)
        return {"name": self.name, **description, "crc32": f"{zlib.crc32(self.values):08x}"}

    def _tensor_description(self) -> Fields:
        entry: Fields = {"kind": self.kind}
        if self.dist is not None:
            entry.update(self.dist)
        elif self.rows is not None:
            entry["height"] = self.height
            entry["rows"] = self.rows
        else:
            entry["lod"] = self.lod
        if self.layout != DEFAULT_LAYOUT:
            entry["layout"] = self.layout
        entry["dtype"] = self.dtype
        entry["shape"] = self.shape
        return entry

    def _patch_description(self, patch: Fields) -> Fields:
        entry: Fields = {"kind": "patch", "dtype": "u8", "shape": [len(self.values)]}
        entry["action"] = patch["action"]
        if patch["action"] == "changes":
            entry["change_count"] = patch["change_count"]
            entry["base_crc32"] = f"{patch['base_crc']:08x}"
            entry["new_crc32"] = f"{patch['new_crc']:08x}"
            entry["tensor"] = replace(self, patch=None)._tensor_description()
        return entry


def patch_table(patch: Fields, coded_len: int) -> Fields:
    """The `Patch` table of a patch whose values have this length."""
    return patch | {"action": PATCH_ACTIONS.index(patch["action"]), "coded_len": coded_len}


def dist_table(dist: Fields, meshes: list[Fields]) -> Fields:
    """The `Dist` table of a description, which has codes where the description has names."""
    placements = []
    for placement in dist["placements"]:
        table = dict(placement)
        table["kind"] = PLACEMENTS.index(placement["kind"])
        table["reduction"] = REDUCTIONS.index(placement.get("reduction", "sum"))
        placements.append(table)

    return {
        "mesh": meshes.index(dist["mesh"]),
        "placements": placements,
        "split_rule": SPLIT_RULES.index(dist["split"]),
        "global_shape": dist["global_shape"],
        "rank": dist["rank"],
    }


def tensor(name: str, dtype: str, shape: list[int], **options: Any) -> Variable:
    """A variable whose values are noise. `options` are further fields of `Variable`."""
    return Variable(name, dtype, shape, noise(name, values_len(dtype, shape)), **options)


def vector(name: str, dtype: str, values: bytes, *codecs: Encoder) -> Variable:
    """A variable of one dim, whose chunks take these codecs in turn."""
    element_count = 8 * len(values) // ELEMENT_BITS[dtype]
    return Variable(name, dtype, [element_count], values, codecs=codecs)


def noise(label: str, length: int) -> bytes:
    """Bytes that look random, and depend only on the label."""
    return hashlib.shake_128(label.encode()).digest(length)


def values_len(dtype: str, shape: list[int]) -> int:
    bit_count = math.prod(shape) * ELEMENT_BITS[dtype]
    assert bit_count % 8 == 0, "the elements do not fill whole bytes"
    return bit_count // 8
