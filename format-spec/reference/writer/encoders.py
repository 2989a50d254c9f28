"""Encoders for the chunk codecs. The caller chooses every parameter, to reach each case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Callable, TypeVar

# Turns a cut of the data into a codec id and a payload.
Encoder = Callable[[bytes], tuple[int, bytes]]

T = TypeVar("T")

MASKS = [
    "FF",
    "78 87",
    "7C 83",
    "7C00 807F 0380",
    "7F80 807F",
    "7F800000 807F0000 0000FF00 000000FF",
    "0FF0000000000000 F000000000000000 000F000000000000 0000FF0000000000 000000FF00000000"
    " 00000000FF000000 0000000000FF0000 000000000000FF00 00000000000000FF",
]


def pack(numbers: Sequence[int], width: int) -> bytes:
    """The low `width` bytes of each number, in two's complement."""
    return b"".join((n % 256**width).to_bytes(width, "little") for n in numbers)


def elements(data: bytes, width: int) -> list[int]:
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def blocks(items: list[T], size: int) -> list[list[T]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def none(data: bytes) -> tuple[int, bytes]:
    return 0, data


def lz4(data: bytes) -> tuple[int, bytes]:
    """Greedy, and within the block format's rules for how near its end a match can lie."""
    out = b""
    seen: dict[bytes, int] = {}
    anchor = at = 0
    while at + 12 < len(data):
        earlier = seen.get(data[at : at + 4])
        seen[data[at : at + 4]] = at
        if earlier is None or at - earlier > 65_535:
            at += 1
            continue
        length = 4
        while at + length < len(data) - 5 and data[earlier + length] == data[at + length]:
            length += 1
        out += lz4_sequence(data[anchor:at], at - earlier, length)
        anchor = at = at + length
    return 1, out + lz4_sequence(data[anchor:])


def lz4_sequence(literals: bytes, offset: int | None = None, length: int = 4) -> bytes:
    def extra(n: int) -> bytes:
        return b"" if n < 15 else b"\xff" * ((n - 15) // 255) + bytes([(n - 15) % 255])

    token = 16 * min(len(literals), 15) + min(length - 4, 15)
    match = b"" if offset is None else pack([offset], 2) + extra(length - 4)
    return bytes([token]) + extra(len(literals)) + literals + match


def lz4_planes(width: int) -> Encoder:
    def encode(data: bytes) -> tuple[int, bytes]:
        return 2, bytes([width]) + lz4(b"".join(data[i::width] for i in range(width)))[1]

    return encode


def stream(symbols: Sequence[int], modes: Sequence[int] = (), filler: int = 0) -> bytes:
    """A stream whose modes are `modes`, from the outside in, and then 0 or 8.

    `filler` is the code in the cells past the last symbol.
    """
    if not modes:
        return bytes([0, symbols[0]]) if len(set(symbols)) == 1 else bytes([8, *symbols])
    w = modes[0]
    highest = 2**w - 1
    counts = Counter(symbols)
    table = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))[:highest]
    escaped = [symbol for symbol in symbols if symbol not in table]
    codes = [table.index(symbol) if symbol in table else highest for symbol in symbols]

    m = -(-len(codes) // 8)
    planes = [bytearray(m) for _ in range(w)]
    for i, code in enumerate(codes + [filler & highest] * (8 * m - len(codes))):
        r, j = divmod(i, m)
        if w == 1:
            planes[0][j] |= code << r
        elif w == 4:
            planes[r // 2][j] |= code << 4 * (r % 2)
        else:
            planes[r // 4][j] |= (code & 3) << 2 * (r % 4)
            if w == 3:
                planes[2][j] |= (code >> 2) << r

    head = bytes([w]) + bytes(table).ljust(highest, b"\0") + pack([len(escaped)], 2)
    return head + b"".join(planes) + (stream(escaped, modes[1:], filler) if escaped else b"")


def fields(layout: int, *modes: Sequence[int], junk: bool = False) -> Encoder:
    """`modes` has those of the first masks' streams. `junk` sets every bit that readers ignore."""
    masks = [int(mask, 16) for mask in MASKS[layout].split()]
    width = len(MASKS[layout].split()[0]) // 2

    def field(element: int, mask: int) -> int:
        symbol = 0xFF if junk else 0
        for bit in reversed(range(8 * width)):
            if mask >> bit & 1:
                symbol = symbol << 1 | element >> bit & 1
        return symbol & 0xFF

    def encode(data: bytes) -> tuple[int, bytes]:
        out = bytes([layout])
        for block in blocks(elements(data, width), 16_384):
            for k, mask in enumerate(masks):
                symbols = [field(element, mask) for element in block]
                out += stream(symbols, modes[k] if k < len(modes) else (), 15 if junk else 0)
        return 3, out

    return encode


def sparse(width: int, inner: Encoder = none, modes: Sequence[int] = ()) -> Encoder:
    def encode(data: bytes) -> tuple[int, bytes]:
        steps, listed, zeros = [], [], 0
        for element in elements(data, width):
            if element == 0:
                zeros += 1
            else:
                steps += [255] * (zeros // 255) + [zeros % 255]
                listed.append(element)
                zeros = 0
        codec, payload = inner(pack(listed, width)) if listed else (0, b"")
        return 4, sparse_payload(width, steps, codec, payload, modes)

    return encode


def sparse_payload(
    width: int, steps: list[int], codec: int, payload: bytes, modes: Sequence[int] = ()
) -> bytes:
    streams = b"".join(stream(block, modes) for block in blocks(steps, 16_384))
    return bytes([width]) + pack([len(steps)], 4) + streams + bytes([codec]) + payload


def integers(width: int, kinds: str = "v", first: int = 0, junk: bool = False) -> Encoder:
    """Blocks take turns by `kinds`: v holds values and d differences. Elements count as signed.

    `junk` sets the bits of a short block's extra residuals.
    """

    def encode(data: bytes) -> tuple[int, bytes]:
        out = bytes([width]) + pack([first], 8)
        previous = first
        values = [signed(element, width) for element in elements(data, width)]
        for k, block in enumerate(blocks(values, 128)):
            differences = kinds[k % len(kinds)] == "d"
            terms = block
            if differences:
                terms = [signed(b - a, 8) for a, b in zip([previous, *block], block)]
            previous = block[-1]
            base = min(terms)
            base_len = next(n for n in range(9) if signed(base, n) == base)
            bits = (max(terms) - base).bit_length()
            residuals = [term - base for term in terms]
            residuals += [2**bits - 1 if junk else 0] * (128 - len(block))
            out += bytes([bits + 128 * differences, base_len]) + pack([base], base_len)
            out += bit_pack([r % 2**32 for r in residuals], min(bits, 32))
            out += bit_pack([r >> 32 for r in residuals], max(bits - 32, 0))
        return 5, out

    return encode


def signed(number: int, width: int) -> int:
    return int.from_bytes(pack([number], width), "little", signed=True)


def bit_pack(numbers: list[int], b: int) -> bytes:
    words = [0] * (4 * b)
    for i, number in enumerate(numbers):
        for bit in range(b):
            k, place = divmod(b * (i // 4) + bit, 32)
            words[4 * k + i % 4] |= (number >> bit & 1) << place
    return pack(words, 4)


def given(codec: int, payload: bytes) -> Encoder:
    """This payload, whatever the data."""
    return lambda _: (codec, payload)
