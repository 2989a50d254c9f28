"""What a valid golden file is made from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..frame import Message
from ..variable import Variable

I64_MAX = 2**63 - 1


class Case(NamedTuple):
    name: str
    # The file has a frame for each.
    messages: list[Message]


Cases = Iterator[Case]


def one_frame(name: str, variables: list[Variable], chunk_len: int = 0) -> Case:
    """A file of one message, which has nothing but these variables."""
    return Case(name, [Message(variables, chunk_len=chunk_len)])
