"""Reads a FlatBuffer without generated code, verifying each object as it is reached.

A FlatBuffer holds three kinds of object, which point at one another with u32 offsets:

- A vector is a u32 count, and then its elements.
- A string is a vector of UTF-8 bytes, and then a zero byte.
- A table is an i32 distance back to its vtable, and then its fields. The vtable is a list of u16s:
  its own length, the table's length, and for each field id the field's place in the table, or 0 if
  the field is absent.
"""

from __future__ import annotations

import struct

from basics import FrameError, require

U8 = struct.Struct("<B")
U16 = struct.Struct("<H")
U32 = struct.Struct("<I")
U64 = struct.Struct("<Q")
I32 = struct.Struct("<i")

# The two lengths at the start of a vtable.
VTABLE_HEAD_LEN = 2 * U16.size


class Buffer:
    """The bytes of a FlatBuffer. A position counts from their start."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        # Many offsets can point at one object, so a small header could stand for a huge message.
        # frame.md lets a reader stop after it has visited this many bytes of objects.
        self._visit_budget = 4 * len(data) + 4096

    def root(self) -> Table:
        """The table that the buffer's first offset points at."""
        return Table(self, self.follow(0))

    def number(self, position: int, scalar: struct.Struct) -> int:
        """The number at `position`, which must be a multiple of its size."""
        require(position % scalar.size == 0, "a number in the header is misaligned")
        return scalar.unpack(self._slice(position, scalar.size))[0]

    def follow(self, position: int) -> int:
        """Where the offset at `position` points."""
        return position + self.number(position, U32)

    def visit(self, position: int, length: int) -> bytes:
        """The bytes of an object, which are charged to the budget each time."""
        data = self._slice(position, length)
        self._visit_budget -= length
        require(self._visit_budget >= 0, "the header reuses its objects too often", "limit")
        return data

    def vector(self, position: int, element_len: int) -> range:
        """The positions of the elements of the vector at `position`."""
        elements_len = self.number(position, U32) * element_len
        self.visit(position, U32.size + elements_len)
        start = position + U32.size
        return range(start, start + elements_len, element_len)

    def string(self, position: int) -> str:
        """The text of the string at `position`."""
        text_len = self.number(position, U32)
        data = self.visit(position, U32.size + text_len + 1)
        require(data[-1] == 0, "a string in the header has no terminator")
        try:
            return data[U32.size : -1].decode("utf-8")
        except UnicodeDecodeError:
            raise FrameError("malformed", "a string in the header is not UTF-8") from None

    def _slice(self, position: int, length: int) -> bytes:
        is_inside = position >= 0 and position + length <= len(self._data)
        require(is_inside, "the header points outside itself")
        return self._data[position : position + length]


class Table:
    """A table, whose fields are named by their ids. An absent string or vector is empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer = buffer
        self._position = position

        self._vtable = position - buffer.number(position, I32)
        self._vtable_len = buffer.number(self._vtable, U16)
        is_valid = self._vtable_len >= VTABLE_HEAD_LEN and self._vtable_len % 2 == 0
        require(is_valid, "a vtable has a bad length")
        buffer.visit(self._vtable, self._vtable_len)

        # Whatever its vtable says, a table holds at least the distance to that vtable.
        table_len = buffer.number(self._vtable + U16.size, U16)
        buffer.visit(position, max(table_len, I32.size))

    def has(self, field: int) -> bool:
        return self._place(field) != 0

    def number(self, field: int, scalar: struct.Struct, default: int = 0) -> int:
        if not self.has(field):
            return default
        return self._buffer.number(self._position + self._place(field), scalar)

    def string(self, field: int) -> str:
        if not self.has(field):
            return ""
        return self._buffer.string(self._target(field))

    def table(self, field: int) -> Table | None:
        if not self.has(field):
            return None
        return Table(self._buffer, self._target(field))

    def u64s(self, field: int) -> list[int]:
        positions = self._elements(field, U64.size)
        return [self._buffer.number(position, U64) for position in positions]

    def strings(self, field: int) -> list[str]:
        positions = self._elements(field, U32.size)
        return [self._buffer.string(self._buffer.follow(position)) for position in positions]

    def tables(self, field: int) -> list[Table]:
        positions = self._elements(field, U32.size)
        return [Table(self._buffer, self._buffer.follow(position)) for position in positions]

    def _place(self, field: int) -> int:
        """How far into the table a field lies, or 0 if it is absent."""
        slot = VTABLE_HEAD_LEN + field * U16.size
        if slot >= self._vtable_len:
            return 0
        return self._buffer.number(self._vtable + slot, U16)

    def _target(self, field: int) -> int:
        """The position of the object that a field points at."""
        return self._buffer.follow(self._position + self._place(field))

    def _elements(self, field: int, element_len: int) -> range:
        """The positions of the elements of a field that is a vector."""
        if not self.has(field):
            return range(0)
        return self._buffer.vector(self._target(field), element_len)
