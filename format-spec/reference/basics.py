"""What every part of the reader shares: its error, and a cursor over bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

I64_MAX = 2**63 - 1

T = TypeVar("T")


class FrameError(Exception):
    """Input that a reader rejects.

    `fault` is truncated, checksum, unknown, repeated_name, lod, shape_overflow, malformed or limit.
    """

    def __init__(self, fault: str, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def require(condition: bool, message: str, fault: str = "malformed") -> None:
    if not condition:
        raise FrameError(fault, message)


def known(names: Mapping[int, T], value: int, what: str) -> T:
    """Looks up a value of a list that later versions can extend."""
    require(value in names, f"unknown {what} {value}", "unknown")
    return names[value]


def byte_len(shape: Sequence[int], element_size: int) -> int:
    """The length of the values of a tensor, whose shape must not overflow."""
    product = element_size
    for dim in shape:
        product *= max(dim, 1)
        require(product <= I64_MAX, "a shape overflows", "shape_overflow")
    return 0 if 0 in shape else product


class Cursor:
    """Reads `data` from front to back. Running out of it is the given fault."""

    def __init__(self, data: bytes, what: str, fault: str) -> None:
        self.data = data
        self.position = 0
        self._what = what
        self._fault = fault

    @property
    def remaining(self) -> int:
        return len(self.data) - self.position

    def take(self, length: int) -> bytes:
        if length > self.remaining:
            raise FrameError(self._fault, f"{self._what} ends early")
        self.position += length
        return self.data[self.position - length : self.position]

    def rest(self) -> bytes:
        return self.take(self.remaining)

    def uint(self, length: int) -> int:
        return int.from_bytes(self.take(length), "little")
