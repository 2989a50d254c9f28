"""Encodes the symbol streams of codecs.md, of which the codecs `fields` and `sparse` are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .packing import div_ceil, pack

MAX_SYMBOL_COUNT = 16_384

MODE_CONSTANT = 0
MODE_RAW = 8


def stream(symbols: Sequence[int], modes: Sequence[int] = (), filler: int = 0) -> bytes:
    """A stream of one-byte symbols.

    The first of `modes` is the number of bits in its codes. Symbols too rare to get a code escape
    to an inner stream, which takes the next of `modes`, and so on. When `modes` runs out, the
    stream is constant or raw. `filler` is the code in the cells past the last symbol.
    """
    if not modes:
        if len(set(symbols)) == 1:
            return bytes([MODE_CONSTANT, symbols[0]])
        return bytes([MODE_RAW, *symbols])

    code_bits = modes[0]
    escape = 2**code_bits - 1
    # Each code below the escape stands for one of the commonest symbols.
    counts = Counter(symbols)
    commonest_first = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
    table = commonest_first[:escape]

    codes = []
    escaped = []
    for symbol in symbols:
        if symbol in table:
            codes.append(table.index(symbol))
        else:
            codes.append(escape)
            escaped.append(symbol)

    out = bytes([code_bits])
    out += bytes(table).ljust(escape, b"\0")
    out += pack([len(escaped)], 2)
    out += grid_planes(codes, code_bits, filler & escape)
    if escaped:
        out += stream(escaped, modes[1:], filler)
    return out


def grid_planes(codes: list[int], code_bits: int, filler: int) -> bytes:
    """The codes in a grid of 8 rows, stored as `code_bits` planes with a byte for each column."""
    column_count = div_ceil(len(codes), 8)
    cells = codes + [filler] * (8 * column_count - len(codes))

    planes = [bytearray(column_count) for _ in range(code_bits)]
    for index, code in enumerate(cells):
        row, column = divmod(index, column_count)
        if code_bits == 1:
            planes[0][column] |= code << row
        elif code_bits == 4:
            planes[row // 2][column] |= code << (4 * (row % 2))
        else:
            # Codes of two and of three bits store their low two bits alike.
            planes[row // 4][column] |= (code & 0b11) << (2 * (row % 4))
            if code_bits == 3:
                planes[2][column] |= (code >> 2) << row
    return b"".join(planes)
