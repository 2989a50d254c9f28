"""Decoders for the chunk codecs of codecs.md, written for clarity rather than speed."""

from __future__ import annotations

import struct
from functools import cache

from basics import Cursor, known, require

NONE, LZ4, LZ4_PLANES, FIELDS, SPARSE, INTEGERS = range(6)

STREAM_LEN = 16_384
MAX_NESTING = 6

# The width and the masks of each layout of `fields`.
LAYOUTS = [
    (1, [0xFF]),
    (1, [0x78, 0x87]),
    (1, [0x7C, 0x83]),
    (2, [0x7C00, 0x807F, 0x0380]),
    (2, [0x7F80, 0x807F]),
    (4, [0x7F800000, 0x807F0000, 0x0000FF00, 0x000000FF]),
    (8, [0x0FF0 << 48, 0xF000 << 48, 0x000F << 48] + [0xFF << s for s in (40, 32, 24, 16, 8, 0)]),
]


def decode(codec: int, payload: bytes, decoded_len: int) -> bytes:
    """The `decoded_len` bytes that a payload stands for."""
    decoder = known(DECODERS, codec, "codec")
    source = Cursor(payload, "a chunk's payload", "malformed")
    data = decoder(source, decoded_len)
    require(source.remaining == 0, "a chunk's payload has bytes left over")
    return data


def decode_none(source: Cursor, decoded_len: int) -> bytes:
    return source.take(decoded_len)


def decode_lz4(source: Cursor, decoded_len: int) -> bytes:
    out = bytearray()
    while True:
        token = source.uint(1)
        out += source.take(lz4_length(source, token >> 4))
        if source.remaining == 0:
            break
        offset = source.uint(2)
        length = 4 + lz4_length(source, token & 15)
        require(1 <= offset <= len(out), "an LZ4 match starts outside the output")
        require(len(out) + length <= decoded_len, "an LZ4 match passes decoded_len")
        # A match that is longer than its offset overlaps itself, and so repeats.
        start = len(out) - offset
        out += (out[start : start + length] * (length // offset + 1))[:length]
    require(len(out) == decoded_len, "an LZ4 block does not hold decoded_len bytes")
    return bytes(out)


def lz4_length(source: Cursor, nibble: int) -> int:
    length, more = nibble, nibble == 15
    while more:
        byte = source.uint(1)
        length, more = length + byte, byte == 255
    return length


def decode_lz4_planes(source: Cursor, decoded_len: int) -> bytes:
    width = read_width(source, (2, 4, 8))
    count = element_count(decoded_len, width)
    planes = decode_lz4(source, decoded_len)
    out = bytearray(decoded_len)
    for byte in range(width):
        out[byte::width] = planes[byte * count : (byte + 1) * count]
    return bytes(out)


def decode_fields(source: Cursor, decoded_len: int) -> bytes:
    layout = source.uint(1)
    require(layout < len(LAYOUTS), f"there is no layout {layout} of fields")
    width, masks = LAYOUTS[layout]
    out = bytearray()
    for n in cut(element_count(decoded_len, width), STREAM_LEN):
        elements = [0] * n
        for mask in masks:
            bits = spread(mask)
            elements = [e | bits[symbol] for e, symbol in zip(elements, read_stream(source, n))]
        out += b"".join(element.to_bytes(width, "little") for element in elements)
    return bytes(out)


@cache
def spread(mask: int) -> list[int]:
    """For each symbol, its low bits moved to the set bits of `mask`."""
    places = [place for place in range(64) if mask >> place & 1]
    return [
        sum((symbol >> bit & 1) << place for bit, place in enumerate(places))
        for symbol in range(256)
    ]


def decode_sparse(source: Cursor, decoded_len: int) -> bytes:
    width = read_width(source, (1, 2, 4, 8))
    count = element_count(decoded_len, width)
    step_count = source.uint(4)
    require(step_count <= count, "there are more steps than elements")

    listed = []
    position = 0
    for n in cut(step_count, STREAM_LEN):
        for step in read_stream(source, n):
            position += step
            if step != 255:
                listed.append(position)
                position += 1
    require(position <= count, "the steps go beyond the last element")

    codec = source.uint(1)
    require(codec != SPARSE, "sparse lies inside sparse")
    require(bool(listed) or codec == NONE, "no element is listed, but the codec is not 0")
    elements = decode(codec, source.rest(), len(listed) * width)
    out = bytearray(decoded_len)
    for k, index in enumerate(listed):
        out[index * width : (index + 1) * width] = elements[k * width : (k + 1) * width]
    return bytes(out)


def decode_integers(source: Cursor, decoded_len: int) -> bytes:
    width = read_width(source, (1, 2, 4, 8))
    count = element_count(decoded_len, width)
    previous = source.uint(8)
    out = bytearray()
    for n in cut(count, 128):
        differences, bits = divmod(source.uint(1), 128)
        require(bits <= 64, f"a block has residuals of {bits} bits")
        base_len = source.uint(1)
        require(base_len <= 8, f"a block has a base of {base_len} bytes")
        base = int.from_bytes(source.take(base_len), "little", signed=True)
        low = unpack(source, min(bits, 32))
        high = unpack(source, max(bits - 32, 0))
        for i in range(n):
            residual = high[i] << 32 | low[i]
            previous = (base + residual + (previous if differences else 0)) % 2**64
            out += previous.to_bytes(8, "little")[:width]
    return bytes(out)


def unpack(source: Cursor, bits: int) -> list[int]:
    """128 numbers of `bits` bits, from four interleaved lanes."""
    words = struct.unpack(f"<{4 * bits}I", source.take(16 * bits))
    lanes = [sum(word << 32 * k for k, word in enumerate(words[lane::4])) for lane in range(4)]
    return [(lanes[i % 4] >> bits * (i // 4)) % 2**bits for i in range(128)]


def read_stream(source: Cursor, n: int, nesting: int = 0) -> bytes:
    """The `n` symbols of a stream that lies inside `nesting` others."""
    mode = source.uint(1)
    if mode == 0:
        return source.take(1) * n
    if mode == 8:
        return source.take(n)
    require(mode <= 4, f"there is no stream mode {mode}")
    require(nesting < MAX_NESTING, "streams are nested too deeply")

    highest = 2**mode - 1
    table = source.take(highest)
    escapes = source.uint(2)
    planes = [source.take((n + 7) // 8) for _ in range(mode)]
    codes = [code for row in range(8) for code in grid_row(planes, row)][:n]
    require(codes.count(highest) == escapes, "a stream's count of escapes is wrong")
    inner = iter(read_stream(source, escapes, nesting + 1) if escapes else b"")
    return bytes(next(inner) if code == highest else table[code] for code in codes)


def grid_row(planes: list[bytes], row: int) -> list[int]:
    """One row of codes, which have as many bits as there are planes."""
    w = len(planes)
    if w == 3:
        low, high = grid_row(planes[:2], row), grid_row(planes[2:], row)
        return [a | b << 2 for a, b in zip(low, high)]
    plane, shift = divmod(w * row, 8)
    return [(byte >> shift) % 2**w for byte in planes[plane]]


def read_width(source: Cursor, allowed: tuple[int, ...]) -> int:
    width = source.uint(1)
    require(width in allowed, f"the codec has no width {width}")
    return width


def element_count(decoded_len: int, width: int) -> int:
    require(decoded_len % width == 0, f"decoded_len is not a multiple of the width, {width}")
    return decoded_len // width


def cut(total: int, size: int) -> list[int]:
    """The lengths of the parts of `total` things that are cut every `size`."""
    return [min(size, total - start) for start in range(0, total, size)]


DECODERS = {
    NONE: decode_none,
    LZ4: decode_lz4,
    LZ4_PLANES: decode_lz4_planes,
    FIELDS: decode_fields,
    SPARSE: decode_sparse,
    INTEGERS: decode_integers,
}
