"""Updates that a receiver takes. Each file has three frames: base, update and result."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..dist import describe, dist_tensor, new_mesh, shard
from ..encoders import none
from ..packing import pack
from ..patch import BLOCK_LEN, Changes, Orders, changed, changes_between, patch, removal, word_len
from ..variable import ELEMENT_BITS, Variable, noise, tensor, vector
from .case import frame, zeros

# An unsigned dtype for each size of word.
WORD_DTYPES = ["u8", "u16", "u32"]


class Case(NamedTuple):
    name: str
    base: list[Variable]
    update: list[Variable]
    result: list[Variable]

    def write(self) -> bytes:
        # The result has the update's envelope.
        return frame("base", self.base) + frame("new", self.update) + frame("new", self.result)


Cases = Iterator[Case]


class Edit(NamedTuple):
    """A tensor, its changes, and the orders that the groups of its patch take in turn."""

    base: Variable
    changes: Changes
    orders: tuple[Orders, ...] = ()


def cases() -> Cases:
    yield from words()
    yield from sizes()
    yield from groups()
    yield from codes()
    yield from blocks()
    yield from applying()


def words() -> Cases:
    for dtype in WORD_DTYPES:
        changes = {2: 1, 3: -1, 7: 2, 8: -100, 20: 1, 37: -3}
        yield edited(f"words_{dtype}", [Edit(tensor("w", dtype, [5, 8]), changes)])

    # Six bytes are the fewest that any of these tensors has.
    edits = []
    for dtype in ELEMENT_BITS:
        base = tensor(dtype, dtype, [3, 4])
        edits.append(Edit(base, {0: -1, 3: 77, 4: 1, 5: -2}))
    yield edited("dtypes", edits)

    # A carry does not pass from one word of an element to the next.
    edits = []
    for dtype in ("u64", "f64", "c64", "c128"):
        base = vector(dtype, dtype, pack([2**32 - 1, 5, 0, 5] * 2, 4))
        edits.append(Edit(base, {0: 1, 2: -1, 7: 9}))
    yield edited("wide_elements", edits)

    # The words are bytes, wherever the elements begin and end.
    edits = []
    for dtype in ("f4e2m1", "f6e2m3", "f6e3m2"):
        base = vector(dtype, dtype, bytes.fromhex("0fff3f00f0c0"))
        edits.append(Edit(base, {0: 1, 1: 1, 2: 1, 3: -1, 5: 64}))
    yield edited("sub_byte", edits)

    ends = [
        Edit(tensor("first", "f32", [9]), {0: 1}),
        Edit(tensor("last", "bf16", [9]), {8: -1}),
        Edit(tensor("both", "i8", [9]), {0: -5, 8: 5}),
        Edit(tensor("scalar", "f16", []), {0: 2}),
    ]
    yield edited("first_and_last_word", ends)


def sizes() -> Cases:
    wrapping = []
    largest = []
    for dtype in WORD_DTYPES:
        top = 2 ** ELEMENT_BITS[dtype] - 1
        half = 2 ** (ELEMENT_BITS[dtype] - 1)
        base = vector(dtype, dtype, pack([top, 0, top - 2, 3, 7], ELEMENT_BITS[dtype] // 8))
        wrapping.append(Edit(base, {0: 1, 1: -1, 2: 10, 3: -10}))
        changes = {0: half, 1: -half, 2: half - 1, 3: 1 - half}
        largest.append(Edit(base, changes))
        largest.append(Edit(replace(base, name=f"{dtype}_order_0"), changes, (Orders(0, 0, 0),)))
    yield edited("wrap_around", wrapping)
    yield edited("largest_size", largest)

    # Zero changes its sign, one NaN becomes another, and infinity becomes a NaN.
    base = vector("w", "f32", struct.pack("<4I", 0, 0x7FC0_0000, 0x7F80_0000, 0x3F80_0000))
    new = vector("w", "f32", struct.pack("<4I", 0x8000_0000, 0xFFC0_0123, 0x7F80_0001, 0x3F80_0000))
    yield Case("float_bits", [base], [patch(base, changes_between(base, new))], [new])


def groups() -> Cases:
    # The last group is full, one short of that, or a single change.
    edits = []
    for count in (127, 128, 129, 256):
        edits.append(Edit(tensor(f"count_{count}", "u8", [300]), trained("w", count, stride=1)))
    yield edited("group_sizes", edits)

    orders = (Orders(1, 3, 0), Orders(0, 0, 5), Orders(4, 6, 2))
    changes = trained("w", 500, stride=3)
    yield edited("several_groups", [Edit(tensor("w", "bf16", [30, 50]), changes, orders)])

    # A group can start or end with either kind of size, or have only one kind.
    runs = [
        Edit(tensor("only_ones", "u8", [260]), dict.fromkeys(range(260), -1)),
        Edit(tensor("no_ones", "u8", [130]), dict.fromkeys(range(130), 2)),
        Edit(tensor("at_seam", "u8", [130]), dict.fromkeys(range(130), 1) | {127: 3, 128: -3}),
    ]
    yield edited("runs", runs)


def codes() -> Cases:
    changes = {0: 1, 1: -2, 5: 1, 6: -1, 17: 1000, 18: 1, 39: -(2**31)}
    edits = []
    for orders in [
        Orders(0, 0, 0),
        Orders(31, 0, 0),
        Orders(0, 31, 0),
        Orders(0, 0, 31),
        Orders(31, 31, 31),
        Orders(17, 9, 24),
    ]:
        base = tensor(f"orders_{orders.gap}_{orders.run}_{orders.size}", "f32", [40])
        edits.append(Edit(base, changes, (orders,)))
    # An order can be larger than a word.
    edits.append(Edit(tensor("bytes", "u8", [4]), {0: 128, 1: 1, 3: -2}, (Orders(31, 31, 31),)))
    yield edited("orders", edits)

    # At order 0, a gap or a run takes as many zeros as its value.
    position = -1
    long_gaps = {}
    for gap in (31, 32, 33, 55, 56, 57, 63, 64, 65, 127, 128, 129, 1000, 70_000):
        position += gap + 1
        long_gaps[position] = 1
    edits = [
        Edit(zeros("gaps", "u8", 72_000), long_gaps, (Orders(0, 0, 0),)),
        Edit(tensor("run", "u8", [128]), dict.fromkeys(range(128), 1), (Orders(0, 0, 0),)),
    ]
    yield edited("long_unary", edits)

    # Each further zero of the gap moves the body's end by a bit.
    edits = []
    for gap in range(8):
        edits.append(Edit(tensor(f"gap_{gap}", "u8", [8]), {gap: -1}, (Orders(0, 0, 0),)))
    yield edited("last_byte", edits)


def blocks() -> Cases:
    orders = (Orders(17, 1, 2),)

    # Block 1 has no changes, and block 3 has 12 words.
    base = zeros("w", "bf16", 3 * BLOCK_LEN + 24)
    size = BLOCK_LEN // word_len(base)
    changes = {0: 1, size - 1: -7, 2 * size: -1, 2 * size + 9: 400, 3 * size: 2, 3 * size + 11: -1}
    yield edited("several_blocks", [Edit(base, changes, orders)])

    # A block has the same length for every size of word. The first can be without changes too.
    edits = []
    for dtype in ("u8", "f64"):
        base = zeros(dtype, dtype, BLOCK_LEN + 8)
        size = BLOCK_LEN // word_len(base)
        edits.append(Edit(base, {size - 1: 1, size: 3}, orders))
    edits.append(Edit(zeros("last_block", "f32", 2 * BLOCK_LEN), {BLOCK_LEN // 2 - 1: -1}, orders))
    yield edited("block_edges", edits)


def applying() -> Cases:
    a = tensor("a", "f32", [2, 3])
    b = tensor("b", "bf16", [7])
    changes = {1: 1, 4: -20}
    new_a = changed(a, changes)
    new_b = changed(b, changes)
    patches = [patch(a, changes), patch(b, changes)]
    yield Case("already_applied", [new_a, new_b], patches, [new_a, new_b])
    yield Case("partly_applied", [new_a, b], patches, [new_a, new_b])

    empty = tensor("empty", "f32", [0, 3])
    yield Case("no_changes", [a, b, empty], [patch(a, {}), patch(empty, {})], [a, b, empty])
    yield Case("empty_update", [a, b], [], [a, b])

    chunked = replace(patch(a, changes), codecs=[none])
    yield Case("chunked", [a], [chunked], [new_a])

    dist = describe([7, 2], new_mesh([0, 1], x=2), [shard(0)], rank=1)
    yield edited("dist", [Edit(dist_tensor("shard", dist), changes)])
    yield edited("layout", [Edit(tensor("image", "u8", [1, 2, 2, 3], layout="NHWC"), changes)])

    # A removal's description says nothing of the tensor, which need not even exist.
    lod = tensor("lod", "i64", [4], lod=[[0, 1, 4]])
    rows = tensor("rows", "f16", [2, 2], rows=[7, 1], height=9)
    yield Case("remove", [a, rows, b], [removal("a"), removal("absent"), removal("rows")], [b])
    yield Case("add", [a], [lod, b, rows], [a, lod, b, rows])

    reshaped = tensor("a", "f32", [4, 2])
    retyped = tensor("b", "i8", [7])
    yield Case("reshape", [a, b], [reshaped, retyped], [reshaped, retyped])

    # The result keeps the order of the base, whatever that of the update.
    added = tensor("added", "u16", [3])
    update = [added, patch(b, changes), removal("lod"), reshaped]
    yield Case("mixed", [a, lod, rows, b], update, [reshaped, rows, new_b, added])


def edited(name: str, edits: list[Edit]) -> Case:
    """A file whose update has a patch for each tensor of the base."""
    return Case(
        name,
        base=[edit.base for edit in edits],
        update=[patch(edit.base, edit.changes, *edit.orders) for edit in edits],
        result=[changed(edit.base, edit.changes) for edit in edits],
    )


def trained(label: str, count: int, stride: int) -> Changes:
    """Changes like those of training, most of size 1. There is one in every `stride` words."""
    changes = {}
    for index, byte in enumerate(noise(label, count)):
        size = 1 if byte < 208 else byte - 206
        sign = -1 if byte % 2 == 1 else 1
        changes[index * stride + byte % stride] = sign * size
    return changes
