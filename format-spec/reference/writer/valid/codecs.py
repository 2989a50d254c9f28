"""Valid files that reach each case of each chunk codec in codecs.md."""

from __future__ import annotations

import itertools

from ..encoders import (
    DIFFERENCES_FLAG,
    FIELDS,
    INTEGERS,
    LZ4_MAX_OFFSET,
    NONE,
    SPARSE,
    Block,
    fields,
    given,
    integers,
    lz4,
    lz4_planes,
    none,
    sparse,
    sparse_payload,
)
from ..packing import pack, unpack
from ..streams import MODE_CONSTANT
from ..variable import ELEMENT_BITS, Variable, noise, tensor, vector
from .case import I64_MAX, Case, Cases, one_frame

# Each is long enough for a variable to be a single chunk, in the files that use it.
CHUNK_LEN = 65_536
LONG_CHUNK_LEN = 131_072

# The unsigned dtype of each width.
UNSIGNED = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}


def cases() -> Cases:
    yield lz4_matches()
    yield lz4_planes_widths()
    yield mixed_codecs()
    yield stream_modes()
    yield field_layouts()
    yield field_blocks()
    yield ignored_bits()
    yield sparse_steps()
    yield sparse_blocks()
    yield integer_bits()
    yield integer_differences()


def lz4_matches() -> Case:
    text = b"the quick brown fox, the quick brown dog; " * 9

    # A pattern that repeats is a match that overlaps itself.
    overlaps = b"".join(noise(f"p{period}", period) * 40 for period in range(1, 20))

    # Literals and then a run, near the lengths of 15 and 15 + 255, which end with a zero byte.
    lengths = b""
    for length in (13, 14, 15, 269, 270):
        lengths += noise(f"e{length}", length)
        lengths += bytes([length % 256]) * (length + 4)
    lengths += noise("end", 15)

    far = noise("far", 600)
    farthest = far + bytes(LZ4_MAX_OFFSET - len(far)) + far

    variables = [
        vector("text", "u8", text, lz4),
        vector("overlaps", "u8", overlaps, lz4),
        vector("lengths", "u8", lengths, lz4),
        vector("farthest", "u8", farthest, lz4),
    ]
    return one_frame("lz4", variables, LONG_CHUNK_LEN)


def lz4_planes_widths() -> Case:
    variables = []
    for width in (2, 4, 8):
        data = pack(range(1000, 1301), width)
        variables.append(vector(f"width{width}", UNSIGNED[width], data, lz4_planes(width)))
    variables.append(vector("not_the_dtype", "u8", pack(range(200), 4), lz4_planes(4)))
    return one_frame("lz4_planes", variables, CHUNK_LEN)


def mixed_codecs() -> Case:
    """One section with a chunk of each codec, and then a short chunk."""
    codecs = [
        none,
        lz4,
        lz4_planes(4),
        fields("f32", [1], [2]),
        sparse(4),
        integers(4, Block.VALUES),
    ]
    elements_per_chunk = 128
    elements = [0] * (len(codecs) * elements_per_chunk + 9)
    for index in range(0, len(elements), 5):
        elements[index] = index % 7

    ids = list(range(0, 900, 3))
    id_codecs = [integers(8, Block.DIFFERENCES)]
    variables = [
        vector("all", "u32", pack(elements, 4), *codecs),
        tensor("rows", "u8", [300], rows=ids, height=900, index_codecs=id_codecs),
    ]
    return one_frame("codec_mixed", variables, chunk_len=4 * elements_per_chunk)


def stream_modes() -> Case:
    def one_stream(name: str, symbols: bytes, modes: list[int]) -> Variable:
        return vector(name, "u8", symbols, fields("u8", modes))

    variables = [one_stream("constant", b"\x2a" * 50, [])]
    for bits in (1, 2, 3, 4):
        # The symbols that do not fit in the table escape: none, then one, then several.
        table_size = 2**bits - 1
        variables += [
            one_stream(f"w{bits}_no_escapes", skewed("a", 200 + bits, table_size), [bits]),
            one_stream(f"w{bits}_equal_escapes", skewed("b", 512, table_size + 1), [bits]),
            one_stream(f"w{bits}_raw_escapes", skewed("c", 299 + 2 * bits, table_size + 4), [bits]),
        ]
    variables += [
        one_stream("nested", skewed("d", 1500, 40), [4, 3, 2, 1]),
        one_stream("six_deep", skewed("e", 900, 14), [2, 1, 1, 2, 1, 1]),
    ]
    return one_frame("codec_fields_modes", variables, CHUNK_LEN)


def field_layouts() -> Case:
    variables = [vector("u8", "u8", few_values("u8", 333), fields("u8", [4]))]
    for dtype in ("f8e4m3", "f8e5m2"):
        choices = [0x4D, 0xB2, 0x7F, 0x80]
        data = bytes(choices[byte % len(choices)] for byte in noise(dtype, 333))
        variables.append(vector(dtype, dtype, data, fields(dtype, [2], [3])))
    for dtype in ("f16", "bf16", "f32", "f64"):
        variables.append(vector(dtype, dtype, few_values(dtype, 333), fields(dtype, [3], [4], [3])))
    variables.append(vector("c64", "c64", few_values("f32", 200), fields("f32", [4])))
    return one_frame("codec_fields_layouts", variables, CHUNK_LEN)


def field_blocks() -> Case:
    """A block has 16,384 elements. The last ones here leave whole rows of their grids empty."""
    variables = [
        vector("one_block", "u8", skewed("f", 16_384, 2), fields("u8", [1])),
        vector("one_more", "u8", skewed("g", 16_385, 3), fields("u8", [2])),
        vector("three", "bf16", pack(skewed("h", 32_777, 2), 2), fields("bf16", [], [1])),
    ]
    return one_frame("codec_fields_blocks", variables, LONG_CHUNK_LEN)


def ignored_bits() -> Case:
    """Payloads in which every bit that a reader must ignore is set."""
    small = pack([byte % 5 - 2 for byte in noise("small", 140)], 4)
    variables = [
        vector("cells", "u8", skewed("i", 201, 12), fields("u8", [3, 2], junk=True)),
        vector("high_bits", "f16", few_values("f16", 203), fields("f16", [4], [4], [3], junk=True)),
        vector("residuals", "i32", small, integers(4, Block.VALUES, junk=True)),
    ]
    return one_frame("codec_ignored_bits", variables, CHUNK_LEN)


def sparse_steps() -> Case:
    variables = []

    # The gaps are 0, 0, 254, 255, 256 and 510. At the two wider widths, zeros follow the last.
    places = [0, 1, 256, 512, 769, 1280]
    for width, element_count in [(1, 1281), (2, 1281), (4, 1381), (8, 1481)]:
        data = scattered(width, places, element_count)
        variables.append(vector(f"width{width}", UNSIGNED[width], data, sparse(width)))

    every_third = scattered(4, list(range(2, 900, 3)), 900)
    inner_codecs = {
        "lz4": lz4,
        "lz4_planes": lz4_planes(4),
        "fields": fields("f32", [1], [1], [], [1]),
        "integers": integers(4, Block.VALUES),
        "other_width": lz4_planes(8),
    }
    for name, inner in inner_codecs.items():
        variables.append(vector(name, "f32", every_third, sparse(4, inner)))

    variables.append(vector("no_steps", "f32", bytes(400), sparse(4)))

    # These payloads are valid, though longer than they need be.
    all_sevens = bytes([0, MODE_CONSTANT, 7])  # `fields`, in its layout for bytes
    for name, data, payload in [
        ("only_skips", bytes(510), sparse_payload(1, [255, 255], NONE, b"")),
        ("last_step_skips", b"\7" + bytes(255), sparse_payload(1, [0, 255], NONE, b"\7")),
        ("listed_zero", bytes(63) + b"\7", sparse_payload(1, [3, 59], NONE, b"\0\7")),
        ("all_listed", b"\7" * 64, sparse_payload(1, [0] * 64, FIELDS, all_sevens)),
    ]:
        variables.append(vector(name, "u8", data, given(SPARSE, payload)))
    return one_frame("codec_sparse", variables, CHUNK_LEN)


def sparse_blocks() -> Case:
    """More steps than one stream holds."""
    data = b"".join(bytes(gap % 4) + b"\1" for gap in skewed("gaps", 16_500, 4))
    variable = vector("x", "bool", data, sparse(1, fields("u8"), modes=[2]))
    return one_frame("codec_sparse_blocks", [variable], CHUNK_LEN)


def integer_bits() -> Case:
    """A block for each size of residual, and for each length and sign of base."""
    every_bits = []
    for bits in range(65):
        every_bits += block_spanning(bits, base=-(2**bits // 2))

    bases = []
    for power in range(8):
        bases += [100 * 256**power, -100 * 256**power]
    bases += [0, 128, -128, -129]
    every_base = []
    for base in bases:
        every_base += block_spanning(1, base)

    variables = [
        vector("every_bits", "i64", pack(every_bits, 8), integers(8, Block.VALUES)),
        vector("bases", "i64", pack(every_base, 8), integers(8, Block.VALUES)),
    ]
    return one_frame("codec_integers_bits", variables, LONG_CHUNK_LEN)


def integer_differences() -> Case:
    variables = []

    walk = itertools.accumulate(byte % 4 - 1 for byte in noise("walk", 385))
    values = [position // 2 - 40 for position in walk]
    for width in (1, 2, 4, 8):
        encoder = integers(width, Block.DIFFERENCES, Block.VALUES, Block.DIFFERENCES)
        variables.append(vector(f"width{width}", f"i{8 * width}", pack(values, width), encoder))

    falling = pack(range(5000, 3000, -7), 4)
    wrapping = pack(range(I64_MAX - 99, I64_MAX + 100), 8)
    through_zero = pack(range(-50, 50), 8)
    wide = pack(itertools.accumulate(block_spanning(40, base=-(2**39)) * 2), 8)
    variables += [
        vector("falling", "i32", falling, integers(4, Block.DIFFERENCES, start=5007)),
        vector("wraps", "u64", wrapping, integers(8, Block.DIFFERENCES, start=I64_MAX - 100)),
        vector("through_zero", "i64", through_zero, integers(8, Block.DIFFERENCES, start=-51)),
        vector("wide_differences", "i64", wide, integers(8, Block.DIFFERENCES)),
    ]

    # Elements of one byte, whose values rise by 3 from 253, past what a byte holds. The one block
    # has differences with no residuals, and a base of one byte, which is 3.
    payload = bytes([1]) + pack([250], 8) + bytes([DIFFERENCES_FLAG, 1, 3])
    data = pack(range(253, 553, 3), 1)
    variables.append(vector("past_width", "u8", data, given(INTEGERS, payload)))
    return one_frame("codec_integers", variables, CHUNK_LEN)


def skewed(label: str, symbol_count: int, variety: int) -> bytes:
    """Symbols with up to `variety` distinct values, of which some are far commoner than others."""
    symbols = bytearray()
    for first, second in zip(noise(label, symbol_count), noise(label + "'", symbol_count)):
        # The product of two random bytes is usually small.
        choice = (first * second * variety) >> 16
        # Scattering the choices keeps a symbol from being equal to its own code.
        symbols.append(choice * 37 % 256)
    return bytes(symbols)


def few_values(dtype: str, element_count: int) -> bytes:
    """Each element is one of 12 random ones, so every bit varies and yet the fields shrink."""
    width = ELEMENT_BITS[dtype] // 8
    choices = unpack(noise(dtype, 12 * width), width)
    return pack([choices[byte % len(choices)] for byte in noise("few", element_count)], width)


def scattered(width: int, places: list[int], element_count: int) -> bytes:
    """Zeros, but for elements at `places` that have only their top bit (-0.0) or bottom bit set."""
    top_bit = 1 << (8 * width - 1)
    elements = [0] * element_count
    for place, element in zip(places, itertools.cycle([top_bit, 1])):
        elements[place] = element
    return pack(elements, width)


def block_spanning(bits: int, base: int) -> list[int]:
    """A block of 128 integers whose residuals above `base` need exactly `bits` bits."""
    random = [number % 2**bits for number in unpack(noise(f"r{bits}", 126 * 8), 8)]
    residuals = [2**bits - 1, *random, 0]
    return [base + residual for residual in residuals]
