"""Makes patches, and codes their changes as patch.md gives it.

The caller chooses the orders, so that the golden files reach unusual ones. Bits are strings of the
digits 0 and 1, in the order in which they are read.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .packing import blocks, div_ceil, pack, signed, unpack
from .variable import ELEMENT_BITS, Variable

BLOCK_LEN = 1_048_576
MAX_BODY_LEN = 8_388_608
GROUP_SIZE = 128
ORDER_BITS = 5

# The difference for each word that changes, by the word's position.
Changes = dict[int, int]


class Orders(NamedTuple):
    """The orders of a group's three codes."""

    gap: int
    run: int
    size: int


USUAL_ORDERS = Orders(gap=2, run=1, size=3)


class Step(NamedTuple):
    """A change as a body holds it."""

    # The number of words between the previous change and this one.
    gap: int
    difference: int


def patch(base: Variable, changes: Changes, *orders: Orders) -> Variable:
    """The patch of these changes. The groups of each block take `orders` in turn."""
    block_size = BLOCK_LEN // word_len(base)
    changes_by_block: dict[int, Changes] = {}
    for position in sorted(changes):
        index, place = divmod(position, block_size)
        changes_by_block.setdefault(index, {})[place] = changes[position]

    coded = b""
    for index, block_changes in changes_by_block.items():
        body = to_bytes(body_bits(block_changes, *orders))
        coded += block(index, len(block_changes), body)
    return coded_patch(base, changed(base, changes), len(changes), coded)


def coded_patch(base: Variable, new: Variable, change_count: int, coded: bytes) -> Variable:
    """A patch from its parts, which need not make sense together."""
    table = {
        "action": "changes",
        "base_crc": zlib.crc32(base.values),
        "new_crc": zlib.crc32(new.values),
        "change_count": change_count,
    }
    return replace(base, values=coded, patch=table, codecs=())


def removal(name: str) -> Variable:
    return Variable(name, "u8", [0], b"", patch={"action": "removal"})


def changed(base: Variable, changes: Changes) -> Variable:
    """The tensor after these changes."""
    width = word_len(base)
    words = unpack(base.values, width)
    for position, difference in changes.items():
        words[position] += difference
    return replace(base, values=pack(words, width))


def changes_between(base: Variable, new: Variable) -> Changes:
    """The changes of the smallest sizes that turn `base` into `new`."""
    width = word_len(base)
    new_words = unpack(new.values, width)
    changes = {}
    for position, word in enumerate(unpack(base.values, width)):
        if new_words[position] != word:
            changes[position] = signed(new_words[position] - word, width)
    return changes


def word_len(tensor: Variable) -> int:
    return min(div_ceil(ELEMENT_BITS[tensor.dtype], 8), 4)


def block(index: int, count: int, body: bytes) -> bytes:
    return pack([index, count, len(body)], 4) + body


def body_bits(changes: Changes, *orders: Orders) -> str:
    """The groups of one block. The positions of `changes` count from the block's start."""
    steps = []
    previous = -1
    for position in sorted(changes):
        steps.append(Step(position - previous - 1, changes[position]))
        previous = position

    turns = itertools.cycle(orders or [USUAL_ORDERS])
    out = ""
    for start in range(0, len(steps), GROUP_SIZE):
        out += group_bits(steps[start : start + GROUP_SIZE], next(turns))
    return out


def group_bits(steps: Sequence[Step], orders: Orders, extra_run: int = 0) -> str:
    """One group. `extra_run` is added to its last run, which makes it invalid."""
    # There is a run before the first size above 1, and one after each.
    runs = [0]
    for step in steps:
        if abs(step.difference) == 1:
            runs[-1] += 1
        else:
            runs.append(0)
    runs[-1] += extra_run
    unwritten_runs = iter(runs)

    out = bits(orders.gap, ORDER_BITS)
    out += bits(orders.run, ORDER_BITS)
    out += bits(orders.size, ORDER_BITS)
    out += rice(next(unwritten_runs), orders.run)
    for step in steps:
        out += rice(step.gap, orders.gap)
        out += "1" if step.difference < 0 else "0"
        size = abs(step.difference)
        if size != 1:
            out += golomb(size - 2, orders.size)
            out += rice(next(unwritten_runs), orders.run)
    return out


def bits(number: int, count: int) -> str:
    """The low `count` bits of a number, the lowest first."""
    return "".join(str((number >> place) & 1) for place in range(count))


def unary(number: int) -> str:
    return "0" * number + "1"


def rice(number: int, order: int) -> str:
    return unary(number >> order) + bits(number, order)


def golomb(number: int, order: int) -> str:
    assert number >= 0, "a difference is 0"
    # The highest bit of `top` is not written, since the unary code says where it is.
    top = (number >> order) + 1
    low_bit_count = top.bit_length() - 1
    return unary(low_bit_count) + bits(top, low_bit_count) + bits(number, order)


def to_bytes(digits: str) -> bytes:
    """Fills each byte from its lowest bit, and the rest of the last one with zeros."""
    out = bytearray()
    for byte_digits in blocks(digits.encode(), 8):
        out.append(int(byte_digits[::-1], 2))
    return bytes(out)
