"""Decodes the symbol streams of codecs.md, of which the codecs `fields` and `sparse` are made.

A stream holds one-byte symbols. Its most common symbols get short codes from a table. The highest
code is an escape: it stands for the next symbol of an inner stream, which holds the rare ones.
"""

from __future__ import annotations

from basics import Cursor, div_ceil, require

MAX_SYMBOL_COUNT = 16_384
MAX_NESTING = 6

# A stream's mode is one of these two, or else the number of bits in a code.
MODE_CONSTANT = 0
MODE_RAW = 8
MAX_CODE_BITS = 4

# The codes fill a grid of this many rows, row by row.
ROW_COUNT = 8


def read_stream(source: Cursor, symbol_count: int, nesting: int = 0) -> bytes:
    """The symbols of a stream that lies inside `nesting` others."""
    mode = source.uint(1)
    if mode == MODE_CONSTANT:
        return source.take(1) * symbol_count
    if mode == MODE_RAW:
        return source.take(symbol_count)
    require(mode <= MAX_CODE_BITS, f"there is no stream mode {mode}")
    require(nesting < MAX_NESTING, "streams are nested too deeply")

    code_bits = mode
    escape = 2**code_bits - 1
    # The table has a symbol for each code below the escape.
    table = source.take(escape)
    escape_count = source.uint(2)
    codes = read_codes(source, symbol_count, code_bits)
    require(codes.count(escape) == escape_count, "a stream's count of escapes is wrong")

    rare_symbols = iter(b"")
    if escape_count > 0:
        rare_symbols = iter(read_stream(source, escape_count, nesting + 1))

    symbols = bytearray()
    for code in codes:
        if code == escape:
            symbols.append(next(rare_symbols))
        else:
            symbols.append(table[code])
    return bytes(symbols)


def read_codes(source: Cursor, code_count: int, code_bits: int) -> list[int]:
    """Reads the grid of codes. It is stored as `code_bits` planes, with a byte for each column."""
    column_count = div_ceil(code_count, ROW_COUNT)
    planes = [source.take(column_count) for _ in range(code_bits)]
    codes = []
    for row in range(ROW_COUNT):
        codes += grid_row(planes, row)
    return codes[:code_count]


def grid_row(planes: list[bytes], row: int) -> list[int]:
    """One row of codes, which have as many bits as there are planes."""
    code_bits = len(planes)
    if code_bits == 3:
        # Three bits do not divide a byte, so they are stored as a code of two and a code of one.
        low_parts = grid_row(planes[:2], row)
        high_parts = grid_row(planes[2:], row)
        return [low | (high << 2) for low, high in zip(low_parts, high_parts)]

    plane, shift = divmod(code_bits * row, 8)
    mask = 2**code_bits - 1
    return [(byte >> shift) & mask for byte in planes[plane]]
