"""What the valid and the invalid files of updates are both made from."""

from __future__ import annotations

from ..encoders import sparse
from ..frame import Message
from ..variable import Variable, vector

# The largest, since a long tensor then takes the fewest chunks.
CHUNK_LEN = 4_194_304


def frame(name: str, variables: list[Variable]) -> bytes:
    return Message(variables, name, chunk_len=CHUNK_LEN).write()


def zeros(name: str, dtype: str, length: int) -> Variable:
    """A tensor of `length` zero bytes, which takes little room even after a few changes."""
    return vector(name, dtype, bytes(length), sparse(8, modes=[1]))
