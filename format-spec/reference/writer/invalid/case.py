"""What an invalid golden file is made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..frame import Message
from ..variable import Variable

# A code that is far from the defined ones, so that it stays unknown as the format grows.
UNKNOWN = 99


class Case(NamedTuple):
    name: str
    # The kind of error with which a reader must refuse it.
    fault: str
    # What is wrong with it, as a sentence.
    why: str
    data: bytes


Cases = Iterator[Case]


def malformed(name: str, why: str, data: bytes) -> Case:
    return Case(name, "malformed", why, data)


def unknown(name: str, missing: str, data: bytes) -> Case:
    """A file that uses something which this version of the format does not define."""
    return Case(name, "unknown", f"There is no {missing}.", data)


def frame(*variables: Variable, **options: Any) -> bytes:
    """The frame of these variables. `options` are further fields of `Message`."""
    return Message(list(variables), **options).write()


def with_fields(variable: Variable, **fields: Any) -> Variable:
    """The variable with these fields of its table replaced, while its sections stay as they are."""
    return replace(variable, override=fields)
