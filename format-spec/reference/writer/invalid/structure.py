"""Invalid files that break a rule of frame.md: in the prefix, the header or the sections."""

from __future__ import annotations

from dataclasses import replace

from ..encoders import LZ4, NONE, given, lz4_sequence, none
from ..frame import ALIGNMENT, Edit, Message, join
from ..packing import pack
from ..variable import Variable, tensor, vector
from .case import UNKNOWN, Case, Cases, frame, malformed, unknown, with_fields

# With their CRC and padding, the sections of these two take 64 bytes each.
DENSE = tensor("x", "f32", [2, 3])
ROWS = tensor("rows", "f32", [2, 3], rows=[4, 1], height=5)
# With a chunk_len of 64 this is four chunks, which take 80 bytes each and need no padding.
CHUNKED = tensor("chunked", "u8", [256], codecs=[none])


def cases() -> Cases:
    yield from truncations()
    yield from flipped_bits()
    yield from moved_units()
    yield from magic_and_padding()
    yield from chunk_heads()
    yield from flatbuffers()
    yield from variables()
    yield from unknown_codes()


def truncations() -> Cases:
    raw = frame(DENSE)
    chunked = frame(CHUNKED, chunk_len=64)
    for name, place, data in [
        ("prefix", "the prefix", raw[:10]),
        ("header", "the header", raw[:40]),
        ("section", "a raw section", raw[:-50]),
        ("padding", "the last padding", raw[:-1]),
        ("chunks", "a section, between two chunks", chunked[:-80]),
        ("second_frame", "the magic of a second frame", raw + raw[:2]),
    ]:
        yield Case(f"truncated_{name}", "truncated", f"The input ends inside {place}.", data)


def flipped_bits() -> Cases:
    flip_in_name = substitute(b"push", b"qush")
    for name, place, data in [
        ("prefix", "header_len", flip_bit(frame(DENSE), 12)),
        ("header", "the header", flip_in_name(frame(DENSE, name="push"))),
        ("index", "a row id", flip_bit(frame(ROWS), -128)),
        ("values", "a raw value section", flip_bit(frame(DENSE), -64)),
        ("chunk", "a chunk's payload", flip_bit(frame(CHUNKED, chunk_len=64), -1)),
    ]:
        yield Case(f"crc_{name}", "checksum", f"A bit of {place} is flipped.", data)


def moved_units() -> Cases:
    """Each unit is intact, but its CRC was seeded for another place in the frame."""
    head, chunks = Message([CHUNKED], chunk_len=64).parts()
    for name, why, order in [
        ("chunks_swapped", "Two chunks have changed places.", [0, 2, 1, 3]),
        ("chunk_repeated", "The first chunk is also in the second's place.", [0, 0, 2, 3]),
        ("chunk_dropped", "The second of four chunks is left out.", [0, 2, 3]),
    ]:
        moved = [chunks[index] for index in order]
        yield Case(name, "checksum", why, join([head, moved]))

    head, first, second = Message([DENSE, tensor("y", "f32", [2, 3])]).parts()
    data = join([head, second, first])
    yield Case("sections_swapped", "checksum", "Two sections have changed places.", data)


def magic_and_padding() -> Cases:
    yield malformed("magic", "The magic is wrong.", frame(DENSE, magic=b"\x89VWG"))

    prefix, header = Message([ROWS]).parts()[0]
    header_end = len(prefix) + len(header)
    assert header_end % ALIGNMENT != 0, "this header has no padding"
    data = flip_bit(frame(ROWS), header_end)
    yield malformed("padding_header", "The header's padding is not zero.", data)

    data = flip_bit(frame(DENSE), -1)
    yield malformed("padding_section", "A section's padding is not zero.", data)


def chunk_heads() -> Cases:
    small = tensor("small", "u8", [40], codecs=[none])
    for name, chunk_len in [("zero", 0), ("odd", 96), ("large", 4_194_304 + 64)]:
        data = frame(small, chunk_len=64, override={"chunk_len": chunk_len})
        yield malformed(f"chunk_len_{name}", f"chunk_len is {chunk_len}.", data)

    # The first u32 of a chunk is its codec and then three reserved bytes.
    data = frame(small, chunk_len=64, edit_chunk=put_u32(0, 1 << 24))
    yield malformed("chunk_reserved", "A chunk's reserved byte is not zero.", data)

    no_payload = replace(small, codecs=[given(NONE, b"")])
    yield malformed("stored_len_zero", "stored_len is 0.", frame(no_payload, chunk_len=64))

    # An LZ4 block of nothing but literals is longer than its data.
    only_literals = replace(small, codecs=[given(LZ4, lz4_sequence(small.values))])
    data = frame(only_literals, chunk_len=64)
    yield malformed("stored_len_large", "stored_len passes decoded_len.", data)

    data = frame(CHUNKED, chunk_len=64, override={"chunk_len": 128})
    yield malformed("decoded_len", "The data is cut every 64 bytes, but chunk_len is 128.", data)


def flatbuffers() -> Cases:
    """Headers whose CRC is right, but which are not valid FlatBuffers."""
    far = 1 << 20

    def move_vtable(header: bytes) -> bytes:
        # A header starts with the offset of its root, which starts with the distance to its vtable.
        root = int.from_bytes(header[:4], "little")
        return put_u32(root, far)(header)

    dims = pack(DENSE.shape, 8)
    lengthen_shape = substitute(pack([2], 4) + dims, pack([99], 4) + dims)
    drop_terminator = substitute(b"push\0", b"push!")
    add_surrogate = substitute(b"push", b"p\xed\xa0\x80")

    edits: list[tuple[str, str, Edit]] = [
        ("empty", "The header has no bytes.", lambda _header: b""),
        ("root", "The root table lies past the header's end.", put_u32(0, far)),
        ("vtable", "A vtable lies before the header's start.", move_vtable),
        ("vector", "A vector passes the header's end.", lengthen_shape),
        ("terminator", "A string has no zero byte after it.", drop_terminator),
        ("utf8", "A string is not UTF-8: it has a surrogate.", add_surrogate),
    ]
    for name, why, edit in edits:
        yield malformed(f"header_{name}", why, frame(DENSE, name="push", edit_header=edit))


def variables() -> Cases:
    data = frame(DENSE, ROWS, DENSE)
    yield Case("repeated_variable", "repeated_name", "Two variables have one name.", data)

    entries = [{"key": key, "value": "v"} for key in ("a", "b", "a")]
    data = frame(DENSE, override={"metadata": entries})
    yield Case("repeated_key", "repeated_name", "Two metadata entries have one key.", data)

    for name, why, dtype, shape in [
        ("wraps", "The dims multiply to 2^64.", "u8", [2**32, 2**32]),
        ("empty", "With its dim of 0 as 1, it takes 2^63 bytes.", "u16", [0, 2**62]),
    ]:
        yield Case(f"shape_{name}", "shape_overflow", why, frame(Variable("x", dtype, shape, b"")))

    for name, why, shape, lod in [
        ("short", "A LoD level has one offset.", [0], [[0]]),
        ("start", "A LoD level begins at 1.", [4], [[1, 4]]),
        ("decreases", "A LoD level decreases.", [4], [[0, 3, 2, 4]]),
        ("outer_end", "A LoD level counts 3 sequences in a level of 2.", [4], [[0, 3], [0, 1, 4]]),
        ("inner_end", "The innermost LoD level does not end at the first dim.", [4], [[0, 3]]),
        ("scalar", "A scalar has LoD.", [], [[0, 1]]),
    ]:
        yield Case(f"lod_{name}", "lod", why, frame(tensor("x", "f32", shape, lod=lod)))

    for name, why, variable in [
        ("rows_scalar", "Selected rows have rank 0.", tensor("x", "f32", [], rows=[], height=5)),
        ("rows_height", "The height is 2^63.", replace(ROWS, height=2**63)),
        ("rows_with_lod", "Selected rows have lod_counts.", with_fields(ROWS, lod_counts=[2])),
        ("dense_with_height", "A dense tensor has a height.", with_fields(DENSE, height=5)),
    ]:
        yield malformed(name, why, frame(variable))


def unknown_codes() -> Cases:
    odd_codec = vector("x", "u8", bytes(8), given(UNKNOWN, bytes(8)))
    odd_encoding = with_fields(DENSE, encoding=UNKNOWN)
    odd_index_encoding = with_fields(ROWS, index_encoding=UNKNOWN)
    for name, missing, data in [
        ("version", f"version {UNKNOWN}", frame(DENSE, version=UNKNOWN)),
        ("flag", "required flag 0x80", frame(DENSE, required_flags=0x80)),
        ("codec", f"codec {UNKNOWN}", frame(odd_codec, chunk_len=64)),
        ("dtype", f"dtype {UNKNOWN}", frame(with_fields(DENSE, dtype=UNKNOWN))),
        ("dtype_zero", "dtype 0", frame(with_fields(DENSE, dtype=0))),
        ("layout", f"layout {UNKNOWN}", frame(with_fields(DENSE, layout=UNKNOWN))),
        ("kind", f"kind {UNKNOWN}", frame(with_fields(DENSE, kind=UNKNOWN))),
        ("encoding", f"encoding {UNKNOWN}", frame(odd_encoding, chunk_len=64)),
        ("index_encoding", f"encoding {UNKNOWN}", frame(odd_index_encoding, chunk_len=64)),
    ]:
        yield unknown(f"unknown_{name}", missing, data)


def flip_bit(data: bytes, offset: int) -> bytes:
    """Flips the lowest bit of one byte. A negative offset counts from the end."""
    out = bytearray(data)
    out[offset] ^= 1
    return bytes(out)


def put_u32(offset: int, value: int) -> Edit:
    """An edit that overwrites the u32 at an offset."""
    return lambda data: data[:offset] + pack([value], 4) + data[offset + 4 :]


def substitute(old: bytes, new: bytes) -> Edit:
    """An edit that overwrites the only occurrence of `old`."""
    assert len(old) == len(new)

    def edit(data: bytes) -> bytes:
        assert data.count(old) == 1
        return data.replace(old, new)

    return edit
