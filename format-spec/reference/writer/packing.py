"""Turns numbers into little-endian bytes and back, and cuts sequences into blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

Items = TypeVar("Items", bytes, list[int])


def pack(numbers: Iterable[int], width: int) -> bytes:
    """The low `width` bytes of each number, in two's complement."""
    modulus = 256**width
    return b"".join((number % modulus).to_bytes(width, "little") for number in numbers)


def unpack(data: bytes, width: int) -> list[int]:
    """The unsigned numbers of `width` bytes that `data` holds."""
    return [int.from_bytes(element, "little") for element in blocks(data, width)]


def signed(number: int, width: int) -> int:
    """What the low `width` bytes of a number mean in two's complement."""
    return int.from_bytes(pack([number], width), "little", signed=True)


def blocks(items: Items, size: int) -> list[Items]:
    """Cuts `items` every `size`. The last block may be smaller."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def div_ceil(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor
