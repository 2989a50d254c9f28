"""Encoders for the chunk codecs of codecs.md.

The caller chooses every parameter, so that the golden files reach each case of each codec. `none`
and `lz4` are encoders. The other functions that are named after a codec make one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from .packing import blocks, pack, signed, unpack
from .streams import MAX_SYMBOL_COUNT, stream

# The ids of the codecs.
NONE = 0
LZ4 = 1
LZ4_PLANES = 2
FIELDS = 3
SPARSE = 4
INTEGERS = 5

# The LZ4 block format's bounds on a match, and on how near the end of the data it may lie.
LZ4_MIN_MATCH_LEN = 4
LZ4_MAX_OFFSET = 65_535
LZ4_START_MARGIN = 12
LZ4_END_MARGIN = 5

# In `sparse`, this step passes over as many zeros, and lists no element.
SKIP_STEP = 255

INTEGERS_BLOCK_SIZE = 128
DIFFERENCES_FLAG = 128


class Encoded(NamedTuple):
    codec: int
    payload: bytes


# Encodes the data of one chunk.
Encoder = Callable[[bytes], Encoded]


class Block(Enum):
    """What a block of `integers` holds."""

    VALUES = "values"
    DIFFERENCES = "differences"


class FieldLayout(NamedTuple):
    """How `fields` takes apart an element of one dtype."""

    dtype: str
    width: int
    masks: list[int]


# In the order of their ids.
FIELD_LAYOUTS = [
    FieldLayout("u8", 1, [0xFF]),
    FieldLayout("f8e4m3", 1, [0x78, 0x87]),
    FieldLayout("f8e5m2", 1, [0x7C, 0x83]),
    FieldLayout("f16", 2, [0x7C00, 0x807F, 0x0380]),
    FieldLayout("bf16", 2, [0x7F80, 0x807F]),
    FieldLayout("f32", 4, [0x7F80_0000, 0x807F_0000, 0x0000_FF00, 0x0000_00FF]),
    FieldLayout(
        "f64",
        8,
        [
            0x0FF0_0000_0000_0000,
            0xF000_0000_0000_0000,
            0x000F_0000_0000_0000,
            0x0000_FF00_0000_0000,
            0x0000_00FF_0000_0000,
            0x0000_0000_FF00_0000,
            0x0000_0000_00FF_0000,
            0x0000_0000_0000_FF00,
            0x0000_0000_0000_00FF,
        ],
    ),
]


def given(codec: int, payload: bytes) -> Encoder:
    """An encoder that gives this payload, whatever the data."""
    return lambda _data: Encoded(codec, payload)


def none(data: bytes) -> Encoded:
    return Encoded(NONE, data)


def lz4(data: bytes) -> Encoded:
    """Takes the first match that it finds, and makes it as long as it can."""
    out = b""
    # Where each string of four bytes was last seen.
    last_seen: dict[bytes, int] = {}
    literals_start = 0
    position = 0
    while position + LZ4_START_MARGIN < len(data):
        key = data[position : position + LZ4_MIN_MATCH_LEN]
        earlier = last_seen.get(key)
        last_seen[key] = position
        if earlier is None or position - earlier > LZ4_MAX_OFFSET:
            position += 1
            continue

        max_len = len(data) - LZ4_END_MARGIN - position
        match_len = LZ4_MIN_MATCH_LEN
        while match_len < max_len and data[earlier + match_len] == data[position + match_len]:
            match_len += 1

        out += lz4_sequence(data[literals_start:position], position - earlier, match_len)
        position += match_len
        literals_start = position
    return Encoded(LZ4, out + lz4_sequence(data[literals_start:]))


def lz4_sequence(
    literals: bytes, offset: int | None = None, match_len: int = LZ4_MIN_MATCH_LEN
) -> bytes:
    """Literal bytes and then a match. The last sequence of a block has no match, nor `offset`."""
    extra_match_len = match_len - LZ4_MIN_MATCH_LEN
    token = 16 * min(len(literals), 15) + min(extra_match_len, 15)
    out = bytes([token]) + lz4_length_tail(len(literals)) + literals
    if offset is not None:
        out += pack([offset], 2) + lz4_length_tail(extra_match_len)
    return out


def lz4_length_tail(length: int) -> bytes:
    """Half a token holds up to 15. The rest of a length follows as bytes that add up to it."""
    if length < 15:
        return b""
    full_byte_count, last_byte = divmod(length - 15, 255)
    return bytes([255] * full_byte_count + [last_byte])


def lz4_planes(width: int) -> Encoder:
    """LZ4 of byte 0 of every element, then byte 1 of every element, and so on."""

    def encode(data: bytes) -> Encoded:
        planes = b"".join(data[plane::width] for plane in range(width))
        return Encoded(LZ4_PLANES, bytes([width]) + lz4(planes).payload)

    return encode


def fields(dtype: str, *modes: Sequence[int], junk: bool = False) -> Encoder:
    """A stream for each field of the layout for `dtype`.

    `modes` are those of the first fields' streams: see `stream`. `junk` sets every bit that
    readers ignore.
    """
    layout_id = [layout.dtype for layout in FIELD_LAYOUTS].index(dtype)
    layout = FIELD_LAYOUTS[layout_id]
    filler = 0xFF if junk else 0

    def field_of(element: int, mask: int) -> int:
        """The element's bits under the mask, moved together. The filler stays above them."""
        symbol = filler
        for place in reversed(range(8 * layout.width)):
            if (mask >> place) & 1:
                bit = (element >> place) & 1
                symbol = (symbol << 1) | bit
        return symbol & 0xFF

    def encode(data: bytes) -> Encoded:
        out = bytes([layout_id])
        for block in blocks(unpack(data, layout.width), MAX_SYMBOL_COUNT):
            for index, mask in enumerate(layout.masks):
                symbols = [field_of(element, mask) for element in block]
                stream_modes = modes[index] if index < len(modes) else ()
                out += stream(symbols, stream_modes, filler)
        return Encoded(FIELDS, out)

    return encode


def sparse(width: int, inner: Encoder = none, modes: Sequence[int] = ()) -> Encoder:
    """Lists the elements that are not zero, through `inner`. `modes` are those of the steps."""

    def encode(data: bytes) -> Encoded:
        steps = []
        listed = []
        zero_count = 0
        for element in unpack(data, width):
            if element == 0:
                zero_count += 1
            else:
                skip_count, last_step = divmod(zero_count, SKIP_STEP)
                steps += [SKIP_STEP] * skip_count + [last_step]
                listed.append(element)
                zero_count = 0

        encoded = inner(pack(listed, width)) if listed else none(b"")
        return Encoded(SPARSE, sparse_payload(width, steps, encoded.codec, encoded.payload, modes))

    return encode


def sparse_payload(
    width: int, steps: list[int], inner_codec: int, inner_payload: bytes, modes: Sequence[int] = ()
) -> bytes:
    """A payload of `sparse` from its parts, which need not make sense together."""
    out = bytes([width]) + pack([len(steps)], 4)
    for block in blocks(steps, MAX_SYMBOL_COUNT):
        out += stream(block, modes)
    return out + bytes([inner_codec]) + inner_payload


def integers(width: int, *kinds: Block, start: int = 0, junk: bool = False) -> Encoder:
    """Blocks of signed elements, which take turns at being of each of `kinds`.

    `start` is the value before the first. `junk` sets the bits of a short block's extra residuals.
    """

    def encode(data: bytes) -> Encoded:
        values = [signed(element, width) for element in unpack(data, width)]
        out = bytes([width]) + pack([start], 8)
        previous = start
        for index, block in enumerate(blocks(values, INTEGERS_BLOCK_SIZE)):
            out += integers_block(block, previous, kinds[index % len(kinds)], junk=junk)
            previous = block[-1]
        return Encoded(INTEGERS, out)

    return encode


def integers_block(values: list[int], previous: int, kind: Block, *, junk: bool) -> bytes:
    """A base, which is the block's least term, and each term's residual above it."""
    if kind is Block.DIFFERENCES:
        flag = DIFFERENCES_FLAG
        terms = [signed(value - before, 8) for before, value in zip([previous, *values], values)]
    else:
        flag = 0
        terms = values

    base = min(terms)
    base_len = 0
    while signed(base, base_len) != base:
        base_len += 1

    residuals = [term - base for term in terms]
    bits = max(residuals).bit_length()
    filler = 2**bits - 1 if junk else 0
    residuals += [filler] * (INTEGERS_BLOCK_SIZE - len(residuals))

    out = bytes([bits + flag, base_len]) + pack([base], base_len)
    out += bit_pack([residual % 2**32 for residual in residuals], min(bits, 32))
    out += bit_pack([residual >> 32 for residual in residuals], max(bits - 32, 0))
    return out


def bit_pack(numbers: list[int], bits: int) -> bytes:
    """Packs a block's numbers to `bits` bits each, in four lanes whose 32-bit words take turns."""
    words = [0] * (4 * bits)
    for index, number in enumerate(numbers):
        index_in_lane, lane = divmod(index, 4)
        for bit in range(bits):
            word_in_lane, place = divmod(bits * index_in_lane + bit, 32)
            words[4 * word_in_lane + lane] |= ((number >> bit) & 1) << place
    return pack(words, 4)
