"""Updates that a receiver refuses. Each file has two valid frames: the base and the update.

Where it can be, a patch's `new_crc` is what a receiver would get if it overlooked the broken rule.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..encoders import LZ4, LZ4_END_MARGIN, Encoded, Encoder, lz4_sequence, none
from ..packing import pack
from ..patch import (
    BLOCK_LEN,
    GROUP_SIZE,
    MAX_BODY_LEN,
    USUAL_ORDERS,
    Changes,
    Orders,
    Step,
    block,
    body_bits,
    changed,
    coded_patch,
    group_bits,
    patch,
    removal,
    to_bytes,
)
from ..variable import ELEMENT_BITS, Variable, tensor
from .case import frame, zeros

SMALL = tensor("w", "u16", [4, 5])
CHANGES = {1: 1, 4: -20, 9: -1}
BODY = to_bytes(body_bits(CHANGES))

# Its blocks have `BLOCK_SIZE` words and 4 words.
TWO_BLOCKS = zeros("w", "u32", BLOCK_LEN + 16)
BLOCK_SIZE = BLOCK_LEN // 4


class Case(NamedTuple):
    name: str
    # The kind of error with which a receiver must refuse the update.
    fault: str
    # What is wrong with it, as a sentence.
    why: str
    base: list[Variable]
    update: list[Variable]

    def write(self) -> bytes:
        return frame("base", self.base) + frame("new", self.update)


Cases = Iterator[Case]


def cases() -> Cases:
    yield from block_heads()
    yield from block_indexes()
    yield body_len_large()
    yield from body_ends()
    yield from positions()
    yield from sizes()
    yield from runs()
    yield from applying()


def block_heads() -> Cases:
    valid = block(0, len(CHANGES), BODY)
    too_long = pack([0, len(CHANGES), len(BODY) + 1], 4) + BODY
    for name, why, coded in [
        ("head_short", "The values end inside a block's first 12 bytes.", valid[:11]),
        ("body_len_short", "body_len passes the end of the values.", too_long),
        ("bytes_left_over", "A zero byte follows the last block.", valid + bytes(1)),
    ]:
        yield malformed(name, why, SMALL, CHANGES, coded)

    new = changed(SMALL, CHANGES)
    for name, why, change_count in [
        ("counts_above", "The counts add up to more than change_count.", len(CHANGES) - 1),
        ("counts_below", "The counts add up to less than change_count.", len(CHANGES) + 1),
    ]:
        yield Case(name, "malformed", why, [SMALL], [coded_patch(SMALL, new, change_count, valid)])

    coded = one_change(0, place=2) + block(1, 0, b"")
    yield malformed("count_zero", "A block has a count of 0.", TWO_BLOCKS, {2: 1}, coded)

    coded = block(0, 2**32 - 1, BODY)
    yield malformed("count_huge", "A block has a count of 2^32-1.", SMALL, CHANGES, coded)


def block_indexes() -> Cases:
    coded = one_change(1, place=0) + one_change(0, place=2)
    changes = {2: 1, BLOCK_SIZE: 1}
    yield malformed("index_falls", "Block 1 comes before block 0.", TWO_BLOCKS, changes, coded)

    coded = one_change(0, place=2) + one_change(0, place=5)
    yield malformed("index_repeated", "Block 0 comes twice.", SMALL, {2: 1, 5: 1}, coded)

    one_block = zeros("w", "u32", BLOCK_LEN)
    coded = one_change(1, place=0)
    yield malformed("index_past_end", "The tensor ends with block 0.", one_block, {0: 1}, coded)

    # The block's offset is 0 modulo 2^32, in words and in bytes.
    coded = one_change(2**31, place=2)
    yield malformed("index_huge", "A block has the index 2^31.", SMALL, {2: 1}, coded)


def body_len_large() -> Case:
    """A body that is valid but for its length. Every word gains 2, in codes of wasteful orders."""
    # With these orders a group fills whole bytes, so the body repeats them.
    digits = group_bits([Step(0, 2)] * GROUP_SIZE, Orders(gap=31, run=24, size=31))
    assert len(digits) % 8 == 0
    group = to_bytes(digits)
    group_count = MAX_BODY_LEN // len(group) + 1
    count = group_count * GROUP_SIZE

    base = zeros("w", "u8", count)
    new = replace(base, values=bytes([2]) * count)
    too_long = coded_patch(base, new, count, block(0, count, group * group_count))
    compressed = replace(too_long, codecs=[repeating(len(group)), repeating(len(group)), none])
    return Case("body_len_large", "malformed", "body_len passes 8,388,608.", [base], [compressed])


def body_ends() -> Cases:
    digits = body_bits(CHANGES)
    assert len(digits) % 8 not in (0, 7), "the last byte has no room for two more bits"
    filler = "0" * (-len(digits) % 8)
    for name, why, body in [
        ("body_empty", "A body has no bytes.", b""),
        ("body_ends_in_orders", "A body ends inside a group's orders.", BODY[:1]),
        ("body_ends_in_unary", "A body ends in a unary code's zeros.", BODY[:2] + bytes(20)),
        ("body_first_filler", "The bit after the last change is 1.", to_bytes(digits + "1")),
        ("body_last_filler", "A body's last bit is 1.", to_bytes(digits + filler[1:] + "1")),
        ("body_extra_byte", "A zero byte follows the last change.", BODY + bytes(1)),
    ]:
        yield malformed(name, why, SMALL, CHANGES, block(0, len(CHANGES), body))

    # Only zeros are cut off, which a receiver might take for granted past the end.
    for name, why, changes, orders in [
        ("sign", "A body ends before its last sign.", {6: 1}, Orders(0, 0, 0)),
        ("run", "A body ends inside the run after its last size.", {0: 2}, Orders(0, 16, 0)),
    ]:
        body = to_bytes(body_bits(changes, orders))
        assert body[-1] == 0
        yield malformed(f"body_ends_in_{name}", why, SMALL, changes, block(0, 1, body[:-1]))

    # This body needs no filler, so one byte more is exactly eight bits more.
    digits = body_bits({5: 1}, Orders(0, 0, 0))
    assert len(digits) % 8 == 0
    coded = block(0, 1, to_bytes(digits) + bytes(1))
    why = "A zero byte follows a last change that ends with its byte."
    yield malformed("body_extra_byte_aligned", why, SMALL, {5: 1}, coded)


def positions() -> Cases:
    coded = block(0, 2, to_bytes(body_bits({2: 1, 20: 1})))
    update = coded_patch(SMALL, changed(SMALL, {2: 1}), 2, coded)
    why = "A change is for the word after the tensor's last."
    yield Case("position_past_tensor", "malformed", why, [SMALL], [update])

    why = "A change of block 0 is for the first word of block 1."
    coded = one_change(0, place=BLOCK_SIZE, orders=Orders(18, 0, 0))
    yield malformed("position_past_block", why, TWO_BLOCKS, {BLOCK_SIZE: 1}, coded)

    why = "A change is for the word after the last of a short block."
    coded = one_change(1, place=4)
    yield malformed("position_past_short_block", why, TWO_BLOCKS, {BLOCK_SIZE: 1}, coded)

    coded = one_change(0, place=2**32 + 2, orders=Orders(31, 0, 0))
    yield malformed("position_huge", "A gap is 2^32+2.", SMALL, {2: 1}, coded)


def sizes() -> Cases:
    for dtype, sign in [("u8", 1), ("u16", -1), ("u32", 1), ("u64", -1)]:
        word_bits = min(ELEMENT_BITS[dtype], 32)
        base = tensor("w", dtype, [4])
        update = patch(base, {1: sign * (2 ** (word_bits - 1) + 1)})
        why = f"A word of {word_bits} bits has a size of 2^{word_bits - 1}+1."
        yield Case(f"size_{dtype}", "malformed", why, [base], [update])

    # A receiver whose numbers wrap around would find the size 5.
    for exponent in (32, 64):
        update = patch(SMALL, {1: 2**exponent + 5})
        why = f"A size is 2^{exponent}+5."
        yield Case(f"size_past_{exponent}_bits", "malformed", why, [SMALL], [update])


def runs() -> Cases:
    for name, why, difference, orders, extra_run in [
        ("run_past_end", "A run of 2 has only one change.", 1, USUAL_ORDERS, 1),
        ("run_after_last_size", "A run of 1 follows the last change.", 9, USUAL_ORDERS, 1),
        ("run_huge", "A run is 2^32+1.", 1, Orders(0, 31, 0), 2**32),
    ]:
        body = to_bytes(group_bits([Step(2, difference)], orders, extra_run))
        yield malformed(name, why, SMALL, {2: difference}, block(0, 1, body))

    base = tensor("w", "u8", [GROUP_SIZE + 1])
    first = group_bits([Step(0, 1)] * GROUP_SIZE, USUAL_ORDERS, extra_run=1)
    second = group_bits([Step(0, 1)], USUAL_ORDERS)
    changes = dict.fromkeys(range(GROUP_SIZE + 1), 1)
    coded = block(0, len(changes), to_bytes(first + second))
    yield malformed("run_past_group", "The first group has a run of 129.", base, changes, coded)


def applying() -> Cases:
    valid = patch(SMALL, CHANGES)
    other_dtype = replace(SMALL, dtype="f16")
    other_shape = replace(SMALL, shape=[5, 4])
    # Each of these bases has base_crc.
    for name, why, base in [
        ("missing", "The base has no tensor of the patch's name.", replace(SMALL, name="v")),
        ("other_dtype", "The tensor has another dtype of the same size.", other_dtype),
        ("other_shape", "The tensor has another shape of as many elements.", other_shape),
    ]:
        yield Case(name, "mismatch", why, [base], [valid])

    why = "The tensor has new_crc, but another shape."
    yield Case("other_shape_applied", "mismatch", why, [changed(other_shape, CHANGES)], [valid])

    no_changes = patch(SMALL, {})
    why = "A patch without changes is for a tensor that is missing."
    yield Case("missing_no_changes", "mismatch", why, [], [no_changes])

    stranger = changed(SMALL, {0: 1})
    yield Case("wrong_base", "wrong_base", "The tensor has neither checksum.", [stranger], [valid])

    why = "A patch without changes is for a tensor with another checksum."
    yield Case("wrong_base_no_changes", "wrong_base", why, [stranger], [no_changes])

    wrong_result = coded_patch(SMALL, stranger, len(CHANGES), valid.values)
    why = "The result does not have new_crc."
    yield Case("wrong_result", "checksum", why, [SMALL], [wrong_result])

    # A receiver takes none of an update, so the tensors before the last must stay as they were.
    a = tensor("a", "f32", [6])
    b = tensor("b", "u8", [3])
    c = tensor("c", "i8", [2])
    update = [patch(a, {2: 1}), removal("b"), tensor("c", "i8", [5]), wrong_result]
    why = "Only the last variable's result does not have new_crc."
    yield Case("wrong_last_result", "checksum", why, [a, b, c, SMALL], update)


def malformed(name: str, why: str, base: Variable, changes: Changes, coded: bytes) -> Case:
    """A patch whose header is that of `changes`, and whose values are `coded`."""
    update = coded_patch(base, changed(base, changes), len(changes), coded)
    return Case(name, "malformed", why, [base], [update])


def one_change(index: int, place: int, orders: Orders = USUAL_ORDERS) -> bytes:
    """A block that adds 1 to its word at `place`."""
    return block(index, 1, to_bytes(body_bits({place: 1}, orders)))


def repeating(period: int) -> Encoder:
    """LZ4 with a single match, for data that repeats every `period` bytes after a block's head."""

    def encode(data: bytes) -> Encoded:
        start = len(block(0, 0, b"")) + period
        end = len(data) - LZ4_END_MARGIN
        assert data[start:end] == data[start - period : end - period]
        payload = lz4_sequence(data[:start], period, end - start) + lz4_sequence(data[end:])
        return Encoded(LZ4, payload)

    return encode
