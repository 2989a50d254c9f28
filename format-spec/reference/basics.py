"""What every part of the reference reader shares: its error, and a cursor over bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

I64_MAX = 2**63 - 1

# The reasons for which input is rejected, as expected.json names them.
Fault = Literal[
    "truncated",
    "checksum",
    "unknown",
    "repeated_name",
    "lod",
    "shape_overflow",
    "splits_byte",
    "malformed",
    "limit",
    # Only an update is refused for these.
    "mismatch",
    "wrong_base",
]

# Messages and their parts are dicts, in the shape of the JSON that the reader prints.
Json = dict[str, Any]

T = TypeVar("T")


class FrameError(Exception):
    """Input that a reader rejects. `fault` says for which kind of reason."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def require(condition: bool, message: str, fault: Fault = "malformed") -> None:
    """Rejects the input unless `condition` holds. `message` says what is wrong if it does not."""
    if not condition:
        raise FrameError(fault, message)


def look_up(meanings: Mapping[int, T], code: int, label: str) -> T:
    """The meaning of a code in a list that later versions of the format can extend."""
    require(code in meanings, f"unknown {label} {code}", "unknown")
    return meanings[code]


def values_len(shape: Sequence[int], element_bits: int) -> int:
    """The number of bytes in a tensor's values. Rejects a shape that overflows or splits a byte."""
    max_bit_count = I64_MAX if element_bits < 8 else 8 * I64_MAX
    bit_count = element_bits
    for dim in shape:
        # A dim of 0 counts as 1 here, so it does not excuse the other dims.
        bit_count *= max(dim, 1)
        require(bit_count <= max_bit_count, "a shape overflows", "shape_overflow")
    if 0 in shape:
        return 0

    require(bit_count % 8 == 0, "the elements do not fill whole bytes", "splits_byte")
    return bit_count // 8


def part_sizes(total: int, step: int) -> list[int]:
    """The sizes of the parts when `total` things are cut every `step`. The last may be smaller."""
    return [min(step, total - start) for start in range(0, total, step)]


def div_ceil(dividend: int, divisor: int) -> int:
    """Divides and rounds up, without the rounding errors of a float."""
    return (dividend + divisor - 1) // divisor


class Cursor:
    """Reads `data` from front to back.

    Reading past the end raises an error of the kind `fault`, which calls the data `label`.
    """

    def __init__(self, data: bytes, label: str, fault: Fault) -> None:
        self.position = 0
        self._data = data
        self._label = label
        self._fault = fault

    @property
    def remaining_len(self) -> int:
        return len(self._data) - self.position

    def take(self, length: int) -> bytes:
        """The next `length` bytes."""
        if length > self.remaining_len:
            raise FrameError(self._fault, f"{self._label} ends early")
        start = self.position
        self.position += length
        return self._data[start : self.position]

    def take_rest(self) -> bytes:
        return self.take(self.remaining_len)

    def uint(self, length: int) -> int:
        """The next `length` bytes, as an unsigned little-endian integer."""
        return int.from_bytes(self.take(length), "little")
