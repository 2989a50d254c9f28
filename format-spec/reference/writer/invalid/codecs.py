"""Invalid files with one chunk, whose CRC is right but whose payload breaks a rule of codecs.md."""

from __future__ import annotations

from ..encoders import (
    FIELDS,
    INTEGERS,
    LZ4,
    LZ4_PLANES,
    NONE,
    SPARSE,
    fields,
    given,
    lz4_sequence,
    sparse_payload,
)
from ..packing import pack
from ..streams import MODE_CONSTANT, stream
from ..variable import vector
from .case import UNKNOWN, Cases, frame, malformed, unknown

# What a chunk claims to decode to, unless a case says otherwise. Every width divides it.
DECODED_LEN = 240

UNEVEN = "decoded_len is not a multiple of the width."

# The first byte of a payload of `fields`.
BYTES_LAYOUT = bytes([0])
BF16_LAYOUT = bytes([4])


def cases() -> Cases:
    data = one_chunk(NONE, bytes(DECODED_LEN - 1))
    yield malformed("none_short", "A payload of none is shorter than decoded_len.", data)

    yield from bad_lz4()
    yield from bad_lz4_planes()
    yield from bad_fields()
    yield from bad_sparse()
    yield from bad_integers()


def one_chunk(codec: int, payload: bytes, decoded_len: int = DECODED_LEN) -> bytes:
    """A frame whose one variable is a chunk with this payload."""
    assert 1 <= len(payload) <= decoded_len, "stored_len would be a second fault"
    variable = vector("x", "u8", bytes(decoded_len), given(codec, payload))
    return frame(variable, chunk_len=1024)


def lz4_run(decoded_len: int, offset: int = 1) -> bytes:
    """An LZ4 block of equal bytes: one literal, a long match, and the literals that must end it."""
    first = b"a"
    last = b"a" * 12
    match_len = decoded_len - len(first) - len(last)
    return lz4_sequence(first, offset, match_len) + lz4_sequence(last)


def bad_lz4() -> Cases:
    no_last_literals = lz4_sequence(b"a", offset=1, match_len=DECODED_LEN - 1)
    for name, why, payload in [
        ("short", "An LZ4 block holds one byte too few.", lz4_run(DECODED_LEN - 1)),
        ("long", "An LZ4 block holds one byte too many.", lz4_run(DECODED_LEN + 1)),
        ("ends_early", "An LZ4 block ends inside its literals.", lz4_run(DECODED_LEN)[:-1]),
        ("offset_zero", "An LZ4 match has the offset 0.", lz4_run(DECODED_LEN, offset=0)),
        ("offset_far", "An LZ4 match starts before the output.", lz4_run(DECODED_LEN, offset=2)),
        ("last_match", "An LZ4 block ends with a match.", no_last_literals),
    ]:
        yield malformed(f"lz4_{name}", why, one_chunk(LZ4, payload))


def bad_lz4_planes() -> Cases:
    for name, why, width, decoded_len in [
        ("width", "lz4-planes has no width 1.", 1, DECODED_LEN),
        ("uneven", UNEVEN, 4, 242),
    ]:
        payload = bytes([width]) + lz4_run(decoded_len)
        yield malformed(f"lz4_planes_{name}", why, one_chunk(LZ4_PLANES, payload, decoded_len))


def bad_fields() -> Cases:
    all_zeros = bytes([MODE_CONSTANT, 0])
    # A stream as it would be if there were a mode 5: a table, a count of escapes and five planes.
    mode_five = bytes([5]) + bytes(31) + bytes(2) + bytes(5 * DECODED_LEN // 8)
    # 240 symbols in mode 1, of which 30 escape.
    valid = stream([0] * 210 + [1] * 30, modes=[1])
    # Each stream takes one of the 11 distinct symbols, and lets the others escape.
    eleven_symbols = bytes(210) + bytes(range(1, 11)) * 3
    seven_deep = fields("u8", [1] * 7)(eleven_symbols).payload

    def with_escape_count(count: int) -> bytes:
        # The count follows the mode and the table, which take a byte each.
        return valid[:2] + pack([count], 2) + valid[4:]

    for name, why, payload in [
        ("layout", f"fields has no layout {UNKNOWN}.", bytes([UNKNOWN]) + all_zeros),
        ("mode", "A stream has the mode 5.", BYTES_LAYOUT + mode_five),
        ("escapes_few", "escapes is one too few.", BYTES_LAYOUT + with_escape_count(29)),
        ("escapes_many", "escapes is one too many.", BYTES_LAYOUT + with_escape_count(31)),
        ("seven_deep", "Seven streams of mode 1 lie one inside another.", seven_deep),
        ("ends_early", "The payload ends inside a stream's planes.", BYTES_LAYOUT + valid[:-3]),
        ("left_over", "A byte follows the last stream.", BYTES_LAYOUT + valid + b"\0"),
    ]:
        yield malformed(f"codec_fields_{name}", why, one_chunk(FIELDS, payload))

    data = one_chunk(FIELDS, BF16_LAYOUT + all_zeros + all_zeros, decoded_len=241)
    yield malformed("codec_fields_uneven", UNEVEN, data)


def bad_sparse() -> Cases:
    nothing_listed = sparse_payload(1, [], NONE, b"")
    all_sevens = BYTES_LAYOUT + bytes([MODE_CONSTANT, 7])
    too_many_steps = sparse_payload(1, [0] * (DECODED_LEN + 1), FIELDS, all_sevens)
    listed_beyond = sparse_payload(1, [DECODED_LEN], NONE, b"\7")
    skips_beyond = sparse_payload(1, [0, 255], NONE, b"\7")
    needless_codec = sparse_payload(1, [], FIELDS, BYTES_LAYOUT)
    for name, why, payload in [
        ("width", "sparse has no width 3.", sparse_payload(3, [], NONE, b"")),
        ("step_count", "step_count passes count.", too_many_steps),
        ("listed_beyond", "An element past the last is listed.", listed_beyond),
        ("skips_beyond", "A step of 255 passes the end.", skips_beyond),
        ("nested", "The inner codec is sparse.", sparse_payload(1, [0], SPARSE, nothing_listed)),
        ("empty_codec", "Nothing is listed, yet the codec is 3.", needless_codec),
        ("left_over", "Nothing is listed, yet there is a payload.", nothing_listed + b"\0"),
    ]:
        yield malformed(f"codec_sparse_{name}", why, one_chunk(SPARSE, payload))

    data = one_chunk(SPARSE, sparse_payload(4, [], NONE, b""), decoded_len=242)
    yield malformed("codec_sparse_uneven", UNEVEN, data)

    data = one_chunk(SPARSE, sparse_payload(1, [0], UNKNOWN, b"\7"))
    yield unknown("codec_sparse_unknown", f"inner codec {UNKNOWN}", data)


def bad_integers() -> Cases:
    def payload(width: int, *blocks: bytes) -> bytes:
        first_previous = bytes(8)
        return bytes([width]) + first_previous + b"".join(blocks)

    def block(*, bits: int = 0, base_len: int = 0, residuals_len: int = 0) -> bytes:
        return bytes([bits, base_len]) + bytes(base_len) + bytes(residuals_len)

    # 240 bytes are 30 elements of 8 bytes. These residuals are enough for those, but not for 128.
    short_block = block(bits=4, residuals_len=16)
    for name, why, bad in [
        ("width", "integers has no width 3.", payload(3, block())),
        ("base_len", "base_len is 9.", payload(8, block(base_len=9))),
        ("ends_early", "A short block lacks its extra residuals.", payload(8, short_block)),
        ("left_over", "A block follows the last element's.", payload(8, block(), block())),
    ]:
        yield malformed(f"codec_integers_{name}", why, one_chunk(INTEGERS, bad))

    data = one_chunk(INTEGERS, payload(8, block()), decoded_len=244)
    yield malformed("codec_integers_uneven", UNEVEN, data)

    # 65 bits take more room than they decode to, so a second block makes up for it.
    too_wide = payload(8, block(bits=65, residuals_len=16 * 65), block())
    variable = vector("x", "u64", bytes(2048), given(INTEGERS, too_wide))
    yield malformed("codec_integers_bits", "bits is 65.", frame(variable, chunk_len=2048))
