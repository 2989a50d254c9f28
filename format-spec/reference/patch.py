"""Reads and checks a patch, as patch.md gives it: its table in the header, and its values.

A patch sees a tensor's values as words, and lists a difference for each word that has changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import schema
from basics import I64_MAX, Cursor, FrameError, Json, look_up, part_sizes, require, values_len
from flatbuffer import U8, U32, U64, Table
from schema import PatchField

BLOCK_LEN = 1_048_576
MAX_BODY_LEN = 8_388_608
GROUP_SIZE = 128
# Each of a group's three orders takes this many bits.
ORDER_BITS = 5

# The bits of each byte as text, the lowest first.
BYTE_DIGITS = [f"{byte:08b}"[::-1] for byte in range(256)]


class Words(NamedTuple):
    """How a patch sees a tensor's values."""

    word_len: int
    word_count: int


class Change(NamedTuple):
    # Counts words from the start of the tensor.
    position: int
    difference: int


def words_of(tensor: Json) -> Words:
    """The words of the tensor with this description."""
    element_bits = schema.ELEMENT_BITS[tensor["dtype"]]
    if element_bits <= 8:
        word_len = 1
    elif element_bits == 16:
        word_len = 2
    else:
        word_len = 4
    return Words(word_len, values_len(tensor["shape"], element_bits) // word_len)


def read_patch(table: Table, tensor: Json) -> Json:
    """The description of the patch in a `Patch` table, which is for `tensor`."""
    action = look_up(schema.PATCH_ACTIONS, table.number(PatchField.ACTION, U8), "patch action")
    # Even a field that a removal ignores must lie inside the header, so all of them are read.
    base_crc = table.number(PatchField.BASE_CRC, U32)
    new_crc = table.number(PatchField.NEW_CRC, U32)
    change_count = table.number(PatchField.CHANGE_COUNT, U64)
    coded_len = table.number(PatchField.CODED_LEN, U64)
    require(coded_len <= I64_MAX, "coded_len passes 2^63-1")

    patch: Json = {"kind": "patch", "dtype": "u8", "shape": [coded_len], "action": action}
    if action == "removal":
        require(coded_len == 0, "a removal has values")
        return patch

    require(change_count <= words_of(tensor).word_count, "a patch has more changes than words")
    is_empty = change_count == 0
    require((coded_len == 0) == is_empty, "only one of change_count and coded_len is 0")
    require((base_crc == new_crc) == is_empty, "a patch's checksums contradict its change_count")

    patch["change_count"] = change_count
    patch["base_crc32"] = f"{base_crc:08x}"
    patch["new_crc32"] = f"{new_crc:08x}"
    patch["tensor"] = tensor
    return patch


def read_changes(patch: Json) -> Iterator[Change]:
    """The changes in a patch's values. They are known to be valid only once all have been read."""
    words = words_of(patch["tensor"])
    block_size = BLOCK_LEN // words.word_len
    source = Cursor(patch["values"], "a patch's block", "malformed")

    least_index = 0
    total_count = 0
    while source.remaining_len > 0:
        index = source.uint(4)
        count = source.uint(4)
        body_len = source.uint(4)
        start = index * block_size
        require(index >= least_index, "a patch's blocks are not in rising order")
        require(start < words.word_count, f"the tensor has no block {index}")
        require(count >= 1, "a block has no changes")
        require(body_len <= MAX_BODY_LEN, f"body_len is {body_len}")

        positions = range(start, min(start + block_size, words.word_count))
        yield from read_body(source.take(body_len), count, positions, words.word_len)
        least_index = index + 1
        total_count += count
    require(total_count == patch["change_count"], "the counts do not add up to change_count")


def read_body(body: bytes, count: int, positions: range, word_len: int) -> Iterator[Change]:
    """The `count` changes of the block whose words have these positions in the tensor."""
    # A change takes at least two bits. This keeps a false count from making a long list of groups.
    require(2 * count <= 8 * len(body), "a body is too short for its count")
    source = BitCursor(body)
    max_size = 2 ** (8 * word_len - 1)

    next_position = positions.start
    for group_size in part_sizes(count, GROUP_SIZE):
        gap_order = source.bits(ORDER_BITS)
        run_order = source.bits(ORDER_BITS)
        size_order = source.bits(ORDER_BITS)
        run = source.rice(run_order)
        for _ in range(group_size):
            position = next_position + source.rice(gap_order)
            require(position in positions, "a change lies outside its block")
            is_negative = source.bits(1) == 1
            if run > 0:
                size = 1
                run -= 1
            else:
                size = source.golomb(size_order) + 2
                require(size <= max_size, f"a size is above {max_size}")
                run = source.rice(run_order)
            yield Change(position, -size if is_negative else size)
            next_position = position + 1
        require(run == 0, "a run passes the end of its group")

    require(source.remaining_count < 8, "a body has bytes left over")
    require(source.bits(source.remaining_count) == 0, "a body's last byte is not filled with zeros")


class BitCursor:
    """Reads the codes of a body from front to back. It holds the bits as text, for searching."""

    def __init__(self, body: bytes) -> None:
        self._digits = "".join(BYTE_DIGITS[byte] for byte in body)
        self._position = 0

    @property
    def remaining_count(self) -> int:
        return len(self._digits) - self._position

    def bits(self, count: int) -> int:
        if count == 0:
            return 0
        require(count <= self.remaining_count, "a body ends early")
        lowest_first = self._digits[self._position : self._position + count]
        self._position += count
        return int(lowest_first[::-1], 2)

    def unary(self) -> int:
        one = self._digits.find("1", self._position)
        if one < 0:
            raise FrameError("malformed", "a body ends early")
        zero_count = one - self._position
        self._position = one + 1
        return zero_count

    def rice(self, order: int) -> int:
        quotient = self.unary()
        return (quotient << order) + self.bits(order)

    def golomb(self, order: int) -> int:
        bit_count = self.unary()
        quotient = (1 << bit_count) + self.bits(bit_count) - 1
        return (quotient << order) + self.bits(order)
