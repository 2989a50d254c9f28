"""Decoders for the chunk codecs of codecs.md, written for clarity rather than speed.

Each takes a cursor over a chunk's payload, and gives the `decoded_len` bytes that it stands for.
Most see those bytes as elements of `width` bytes each.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from basics import Cursor, look_up, part_sizes, require
from symbol_streams import MAX_SYMBOL_COUNT, read_stream

# The ids of the codecs.
NONE = 0
LZ4 = 1
LZ4_PLANES = 2
FIELDS = 3
SPARSE = 4
INTEGERS = 5

LZ4_MIN_MATCH_LEN = 4

# In `sparse`, this step passes over as many zeros, and lists no element.
SKIP_STEP = 255

# `integers` packs its values in blocks, and deals each block's values to interleaved lanes.
BLOCK_SIZE = 128
LANE_COUNT = 4
DIFFERENCES_FLAG = 0x80


class FieldLayout(NamedTuple):
    """How `fields` takes an element apart. A field is the element's bits under one mask."""

    width: int
    masks: list[int]


FIELD_LAYOUTS = [
    FieldLayout(1, [0xFF]),  # bytes
    FieldLayout(1, [0x78, 0x87]),  # f8e4m3
    FieldLayout(1, [0x7C, 0x83]),  # f8e5m2
    FieldLayout(2, [0x7C00, 0x807F, 0x0380]),  # f16
    FieldLayout(2, [0x7F80, 0x807F]),  # bf16
    FieldLayout(4, [0x7F800000, 0x807F0000, 0x0000FF00, 0x000000FF]),  # f32
    FieldLayout(  # f64
        8,
        [0x0FF0 << 48, 0xF000 << 48, 0x000F << 48]
        + [0xFF << shift for shift in (40, 32, 24, 16, 8, 0)],
    ),
]


def decode(codec: int, payload: bytes, decoded_len: int) -> bytes:
    """The `decoded_len` bytes that a payload stands for."""
    decoder = look_up(DECODERS, codec, "codec")
    source = Cursor(payload, "a chunk's payload", "malformed")
    data = decoder(source, decoded_len)
    require(source.remaining_len == 0, "a chunk's payload has bytes left over")
    return data


def decode_none(source: Cursor, decoded_len: int) -> bytes:
    """The payload is the data."""
    return source.take(decoded_len)


def decode_lz4(source: Cursor, decoded_len: int) -> bytes:
    """An LZ4 block: literal bytes and matches take turns. A match repeats earlier output."""
    out = bytearray()
    while True:
        # The two halves of a token begin the length of the literals and that of the match.
        token = source.uint(1)
        out += source.take(read_lz4_length(source, token >> 4))
        if source.remaining_len == 0:
            break

        offset = source.uint(2)
        match_len = LZ4_MIN_MATCH_LEN + read_lz4_length(source, token & 0x0F)
        require(1 <= offset <= len(out), "an LZ4 match starts outside the output")
        require(len(out) + match_len <= decoded_len, "an LZ4 match passes decoded_len")

        # A match that is longer than its offset overlaps itself, and so repeats.
        start = len(out) - offset
        pattern = out[start : start + match_len]
        repeated = pattern * (match_len // offset + 1)
        out += repeated[:match_len]

    require(len(out) == decoded_len, "an LZ4 block does not hold decoded_len bytes")
    return bytes(out)


def read_lz4_length(source: Cursor, half_token: int) -> int:
    """A length of 15 goes on in further bytes, up to and including the first that is not 255."""
    length = half_token
    if half_token == 15:
        while True:
            byte = source.uint(1)
            length += byte
            if byte != 255:
                break
    return length


def decode_lz4_planes(source: Cursor, decoded_len: int) -> bytes:
    """An LZ4 block of planes: byte 0 of every element, then byte 1 of every element, and so on."""
    width = read_width(source, (2, 4, 8))
    element_count = count_elements(decoded_len, width)
    planes = decode_lz4(source, decoded_len)

    out = bytearray(decoded_len)
    for plane in range(width):
        start = plane * element_count
        out[plane::width] = planes[start : start + element_count]
    return bytes(out)


def decode_fields(source: Cursor, decoded_len: int) -> bytes:
    """Blocks of elements, with a symbol stream for each field, such as a float's exponent."""
    layout_id = source.uint(1)
    require(layout_id < len(FIELD_LAYOUTS), f"there is no layout {layout_id} of fields")
    layout = FIELD_LAYOUTS[layout_id]
    element_count = count_elements(decoded_len, layout.width)

    out = bytearray()
    for block_size in part_sizes(element_count, MAX_SYMBOL_COUNT):
        elements = [0] * block_size
        for mask in layout.masks:
            bits_of_symbol = spread_symbols(mask)
            for index, symbol in enumerate(read_stream(source, block_size)):
                elements[index] |= bits_of_symbol[symbol]
        for element in elements:
            out += element.to_bytes(layout.width, "little")
    return bytes(out)


@cache
def spread_symbols(mask: int) -> list[int]:
    """For each of the 256 symbols, its low bits moved to the places where `mask` has a 1."""
    places = [place for place in range(64) if (mask >> place) & 1]
    table = []
    for symbol in range(256):
        spread = 0
        for bit, place in enumerate(places):
            spread |= ((symbol >> bit) & 1) << place
        table.append(spread)
    return table


def decode_sparse(source: Cursor, decoded_len: int) -> bytes:
    """The places of some listed elements, then those elements in another codec. The rest are 0."""
    width = read_width(source, (1, 2, 4, 8))
    places = read_listed_places(source, count_elements(decoded_len, width))

    inner_codec = source.uint(1)
    require(inner_codec != SPARSE, "sparse lies inside sparse")
    if not places:
        require(inner_codec == NONE, "no element is listed, but the codec is not 0")
    listed = decode(inner_codec, source.take_rest(), len(places) * width)

    out = bytearray(decoded_len)
    for index, place in enumerate(places):
        element = listed[index * width : (index + 1) * width]
        out[place * width : (place + 1) * width] = element
    return bytes(out)


def read_listed_places(source: Cursor, element_count: int) -> list[int]:
    """Reads the steps of `sparse`. Each counts the zeros before the next listed element."""
    step_count = source.uint(4)
    require(step_count <= element_count, "there are more steps than elements")

    places = []
    place = 0
    for stream_size in part_sizes(step_count, MAX_SYMBOL_COUNT):
        for step in read_stream(source, stream_size):
            place += step
            if step != SKIP_STEP:
                places.append(place)
                place += 1
    require(place <= element_count, "the steps go beyond the last element")
    return places


def decode_integers(source: Cursor, decoded_len: int) -> bytes:
    """Blocks of small residuals above a base, which give the values or their differences."""
    width = read_width(source, (1, 2, 4, 8))
    element_count = count_elements(decoded_len, width)
    previous = source.uint(8)

    out = bytearray()
    for block_size in part_sizes(element_count, BLOCK_SIZE):
        head = source.uint(1)
        holds_differences = (head & DIFFERENCES_FLAG) != 0
        bits = head & ~DIFFERENCES_FLAG
        require(bits <= 64, f"a block has residuals of {bits} bits")

        base_len = source.uint(1)
        require(base_len <= 8, f"a block has a base of {base_len} bytes")
        base = int.from_bytes(source.take(base_len), "little", signed=True)

        low_halves = read_packed(source, min(bits, 32))
        high_halves = read_packed(source, max(bits - 32, 0))
        for index in range(block_size):
            residual = (high_halves[index] << 32) | low_halves[index]
            value = base + residual
            if holds_differences:
                value += previous
            value %= 2**64
            out += value.to_bytes(8, "little")[:width]
            previous = value
    return bytes(out)


def read_packed(source: Cursor, bits: int) -> list[int]:
    """A block's 128 numbers of `bits` bits each, from four lanes whose 32-bit words take turns."""
    # Each lane becomes one long integer, with its first word lowest.
    lanes = [0] * LANE_COUNT
    for word_index in range(bits):
        for lane in range(LANE_COUNT):
            lanes[lane] |= source.uint(4) << (32 * word_index)

    mask = 2**bits - 1
    numbers = []
    for index in range(BLOCK_SIZE):
        place, lane = divmod(index, LANE_COUNT)
        numbers.append((lanes[lane] >> (bits * place)) & mask)
    return numbers


def read_width(source: Cursor, allowed: tuple[int, ...]) -> int:
    width = source.uint(1)
    require(width in allowed, f"the codec has no width {width}")
    return width


def count_elements(decoded_len: int, width: int) -> int:
    require(decoded_len % width == 0, f"decoded_len is not a multiple of the width, {width}")
    return decoded_len // width


DECODERS = {
    NONE: decode_none,
    LZ4: decode_lz4,
    LZ4_PLANES: decode_lz4_planes,
    FIELDS: decode_fields,
    SPARSE: decode_sparse,
    INTEGERS: decode_integers,
}
