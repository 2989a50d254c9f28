"""Variables and messages as plain Python values, which need no Paddle."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Json = dict[str, Any]

# From NumPy's name for each dtype to varwire's.
DTYPES = {
    "bool": "bool",
    "int8": "i8",
    "uint8": "u8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "f16",
    # NumPy has no bf16, so Paddle's Python API carries it in uint16 arrays.
    "uint16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "complex64": "c64",
    "complex128": "c128",
}

# Paddle sends every dtype, but it can receive only these.
DECODED_BY_PADDLE = {"bool", "i32", "i64", "f32", "f64"}


@dataclass
class Variable:
    """A dense tensor, or selected rows if it has `rows`."""

    name: str
    value: np.ndarray
    # Levels of offsets, outermost first, that group a dense tensor's rows into sequences.
    lod: list[list[int]] = field(default_factory=list)
    # For each row of `value`, its id in a table of `height` rows.
    rows: list[int] | None = None
    height: int = 0

    @property
    def dtype(self) -> str:
        return DTYPES[self.value.dtype.name]

    def describe(self) -> Json:
        """The variable in the shape of `varwire inspect --json`."""
        description: Json = {"name": self.name}
        if self.rows is None:
            description["kind"] = "dense"
            description["lod"] = self.lod
        else:
            description["kind"] = "selected_rows"
            description["height"] = self.height
            description["rows"] = self.rows
        description["dtype"] = self.dtype
        description["shape"] = list(self.value.shape)
        description["crc32"] = f"{zlib.crc32(self.value.tobytes()):08x}"
        return description


@dataclass
class Message:
    name: str
    variables: list[Variable]
    # The names of the variables that the sender wants in the reply.
    recv: list[str] = field(default_factory=list)

    @property
    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def describe(self) -> Json:
        """The message in the shape of `varwire inspect --json`."""
        variables = [variable.describe() for variable in self.variables]
        return {"name": self.name, "recv": self.recv, "variables": variables}
