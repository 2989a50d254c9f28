"""Reads a FlatBuffer without generated code, verifying each object as it is reached."""

from __future__ import annotations

import struct

from basics import FrameError, require


class Buffer:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._budget = 4 * len(data) + 4096

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def slice(self, position: int, length: int) -> bytes:
        inside = position >= 0 and position + length <= len(self._data)
        require(inside, "the header points outside itself")
        return self._data[position : position + length]

    def number(self, position: int, code: str) -> int:
        """The scalar at `position`, whose type is a format character of `struct`."""
        size = struct.calcsize("<" + code)
        require(position % size == 0, "a number in the header is misaligned")
        return struct.unpack("<" + code, self.slice(position, size))[0]

    def follow(self, position: int) -> int:
        """Where the offset at `position` points."""
        return position + self.number(position, "I")

    def use(self, position: int, length: int) -> bytes:
        """Counts one use of an object, so that shared objects cannot multiply without bound."""
        data = self.slice(position, length)
        self._budget -= length
        require(self._budget >= 0, "the header reuses its objects too often", "limit")
        return data

    def vector(self, position: int, element_size: int) -> range:
        """The positions of the elements of the vector at `position`."""
        length = self.number(position, "I") * element_size
        self.use(position, 4 + length)
        return range(position + 4, position + 4 + length, element_size)

    def string(self, position: int) -> str:
        data = self.use(position, 4 + self.number(position, "I") + 1)
        require(data[-1] == 0, "a string in the header has no terminator")
        try:
            return data[4:-1].decode("utf-8")
        except UnicodeDecodeError:
            raise FrameError("malformed", "a string in the header is not UTF-8") from None


class Table:
    """A table, whose fields are named by their ids. An absent string or vector is empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer = buffer
        self._position = position
        self._vtable = position - buffer.number(position, "i")
        self._vtable_len = buffer.number(self._vtable, "H")
        require(self._vtable_len >= 4 and self._vtable_len % 2 == 0, "a vtable has a bad length")
        buffer.use(self._vtable, self._vtable_len)
        buffer.use(position, max(4, buffer.number(self._vtable + 2, "H")))

    def has(self, field: int) -> bool:
        return self._offset(field) != 0

    def number(self, field: int, code: str, default: int = 0) -> int:
        if not self.has(field):
            return default
        return self._buffer.number(self._position + self._offset(field), code)

    def string(self, field: int) -> str:
        return self._buffer.string(self._target(field)) if self.has(field) else ""

    def table(self, field: int) -> Table | None:
        return Table(self._buffer, self._target(field)) if self.has(field) else None

    def u64s(self, field: int) -> list[int]:
        return [self._buffer.number(at, "Q") for at in self._elements(field, 8)]

    def strings(self, field: int) -> list[str]:
        return [self._buffer.string(self._buffer.follow(at)) for at in self._elements(field, 4)]

    def tables(self, field: int) -> list[Table]:
        return [Table(self._buffer, self._buffer.follow(at)) for at in self._elements(field, 4)]

    def _offset(self, field: int) -> int:
        slot = 4 + 2 * field
        return self._buffer.number(self._vtable + slot, "H") if slot < self._vtable_len else 0

    def _target(self, field: int) -> int:
        return self._buffer.follow(self._position + self._offset(field))

    def _elements(self, field: int, size: int) -> range:
        return self._buffer.vector(self._target(field), size) if self.has(field) else range(0)
