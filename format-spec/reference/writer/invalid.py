"""The invalid golden files: each is a name, its one fault, the reason, and its bytes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .encoders import fields, given, lz4_sequence, none, pack, sparse_payload, stream
from .frame import Edit, Fields, Message, Variable, join, tensor, vector
from .pieces import REPLICATE, describe, mesh, shard

Case = tuple[str, str, str, bytes]

X = tensor("x", "f32", [2, 3])
ROWS = tensor("rows", "f32", [2, 3], rows=[4, 1], height=5)
CHUNKED = tensor("chunked", "u8", [256], codecs=[none])
LINE = mesh([0, 1], x=2)
GRID = mesh([0, 1, 2, 3], x=2, y=2)


def cases() -> Iterator[Case]:
    for group in (truncations, checksums, framing, headers, variables, unknowns, payloads, dists):
        yield from group()


def frame(*variables: Variable, **options: Any) -> bytes:
    return Message(list(variables), **options).write()


def changed(variable: Variable, **override: Any) -> Variable:
    return replace(variable, override=override)


def flip(data: bytes, at: int) -> bytes:
    out = bytearray(data)
    out[at] ^= 1
    return bytes(out)


def put(at: int, value: int) -> Edit:
    """Overwrites the u32 at an offset."""
    return lambda data: data[:at] + pack([value], 4) + data[at + 4 :]


def swap(old: bytes, new: bytes) -> Edit:
    def edit(data: bytes) -> bytes:
        assert data.count(old) == 1 and len(old) == len(new)
        return data.replace(old, new)

    return edit


def malformed(name: str, why: str, data: bytes) -> Case:
    return name, "malformed", why, data


def truncations() -> Iterator[Case]:
    raw, chunked = frame(X), frame(CHUNKED, chunk_len=64)
    for name, where, data in [
        ("prefix", "the prefix", raw[:10]),
        ("header", "the header", raw[:40]),
        ("section", "a raw section", raw[:-50]),
        ("padding", "the last padding", raw[:-1]),
        ("chunks", "a section, between two chunks", chunked[:-80]),
        ("second_frame", "the magic of a second frame", raw + raw[:2]),
    ]:
        yield f"truncated_{name}", "truncated", f"The input ends inside {where}.", data


def checksums() -> Iterator[Case]:
    for name, what, data in [
        ("prefix", "header_len", flip(frame(X), 12)),
        ("header", "the header", swap(b"push", b"qush")(frame(X, name="push"))),
        ("index", "a row id", flip(frame(ROWS), -128)),
        ("values", "a raw value section", flip(frame(X), -64)),
        ("chunk", "a chunk's payload", flip(frame(CHUNKED, chunk_len=64), -1)),
    ]:
        yield f"crc_{name}", "checksum", f"A bit of {what} is flipped.", data

    head, (a, b, c, d) = Message([CHUNKED], chunk_len=64).parts()
    for name, why, units in [
        ("chunks_swapped", "Two chunks have changed places.", [a, c, b, d]),
        ("chunk_repeated", "The first chunk is also in the second's place.", [a, a, c, d]),
        ("chunk_dropped", "The second of four chunks is left out.", [a, c, d]),
    ]:
        yield name, "checksum", why, join([head, units])

    head, x, y = Message([X, tensor("y", "f32", [2, 3])]).parts()
    yield "sections_swapped", "checksum", "Two sections have changed places.", join([head, y, x])


def framing() -> Iterator[Case]:
    yield malformed("magic", "The magic is wrong.", frame(X, magic=b"\x89VWG"))

    end = len(b"".join(Message([ROWS]).parts()[0]))
    assert end % 64 != 0
    yield malformed("padding_header", "The header's padding is not zero.", flip(frame(ROWS), end))
    yield malformed("padding_section", "A section's padding is not zero.", flip(frame(X), -1))

    small = tensor("small", "u8", [40], codecs=[none])
    for name, chunk_len in [("zero", 0), ("odd", 96), ("large", 4_194_304 + 64)]:
        data = frame(small, chunk_len=64, override={"chunk_len": chunk_len})
        yield malformed(f"chunk_len_{name}", f"chunk_len is {chunk_len}.", data)

    literals = replace(small, codecs=[given(1, lz4_sequence(small.values))])
    empty = replace(small, codecs=[given(0, b"")])
    for name, why, data in [
        (
            "chunk_reserved",
            "A chunk's reserved byte is not zero.",
            frame(small, chunk_len=64, edit_chunk=put(0, 1 << 24)),
        ),
        ("stored_len_zero", "stored_len is 0.", frame(empty, chunk_len=64)),
        ("stored_len_large", "stored_len passes decoded_len.", frame(literals, chunk_len=64)),
        (
            "decoded_len",
            "The data is cut every 64 bytes, but chunk_len is 128.",
            frame(CHUNKED, chunk_len=64, override={"chunk_len": 128}),
        ),
    ]:
        yield malformed(name, why, data)


def headers() -> Iterator[Case]:
    def move_vtable(header: bytes) -> bytes:
        return put(int.from_bytes(header[:4], "little"), 1 << 20)(header)

    dims = pack(X.shape, 8)
    edits: list[tuple[str, str, Edit]] = [
        ("empty", "The header has no bytes.", lambda _: b""),
        ("root", "The root table lies past the header's end.", put(0, 1 << 20)),
        ("vtable", "A vtable lies before the header's start.", move_vtable),
        (
            "vector",
            "A vector passes the header's end.",
            swap(b"\2\0\0\0" + dims, b"c\0\0\0" + dims),
        ),
        ("terminator", "A string has no zero byte after it.", swap(b"push\0", b"push!")),
        ("utf8", "A string is not UTF-8: it has a surrogate.", swap(b"push", b"p\xed\xa0\x80")),
    ]
    for name, why, edit in edits:
        yield malformed(f"header_{name}", why, frame(X, name="push", edit_header=edit))


def variables() -> Iterator[Case]:
    yield "repeated_variable", "repeated_name", "Two variables have one name.", frame(X, ROWS, X)
    data = frame(X, override={"metadata": [{"key": key, "value": "v"} for key in "aba"]})
    yield "repeated_key", "repeated_name", "Two metadata entries have one key.", data

    data = frame(Variable("x", "u8", [2**32, 2**32], b""))
    yield "shape_wraps", "shape_overflow", "The dims multiply to 2^64.", data
    data = frame(Variable("x", "u16", [0, 2**62], b""))
    yield "shape_empty", "shape_overflow", "With its dim of 0 as 1, it takes 2^63 bytes.", data

    for name, why, shape, lod in [
        ("short", "A LoD level has one offset.", [0], [[0]]),
        ("start", "A LoD level begins at 1.", [4], [[1, 4]]),
        ("decreases", "A LoD level decreases.", [4], [[0, 3, 2, 4]]),
        ("outer_end", "A LoD level counts 3 sequences in a level of 2.", [4], [[0, 3], [0, 1, 4]]),
        ("inner_end", "The innermost LoD level does not end at the first dim.", [4], [[0, 3]]),
        ("scalar", "A scalar has LoD.", [], [[0, 1]]),
    ]:
        yield f"lod_{name}", "lod", why, frame(tensor("x", "f32", shape, lod=lod))

    for name, why, variable in [
        ("rows_scalar", "Selected rows have rank 0.", tensor("x", "f32", [], rows=[], height=5)),
        ("rows_height", "The height is 2^63.", replace(ROWS, height=2**63)),
        ("rows_with_lod", "Selected rows have lod_counts.", changed(ROWS, lod_counts=[2])),
        ("dense_with_height", "A dense tensor has a height.", changed(X, height=5)),
    ]:
        yield malformed(name, why, frame(variable))


def unknowns() -> Iterator[Case]:
    # The values are far from the defined ones, so that they stay unknown as the format grows.
    for name, what, data in [
        ("version", "version 99", frame(X, version=99)),
        ("flag", "required flag 0x80", frame(X, required_flags=0x80)),
        (
            "codec",
            "codec 99",
            frame(vector("x", "u8", bytes(8), given(99, bytes(8))), chunk_len=64),
        ),
        ("dtype", "dtype 99", frame(changed(X, dtype=99))),
        ("dtype_zero", "dtype 0", frame(changed(X, dtype=0))),
        ("layout", "layout 99", frame(changed(X, layout=99))),
        ("kind", "kind 99", frame(changed(X, kind=99))),
        ("encoding", "encoding 99", frame(changed(X, encoding=99), chunk_len=64)),
        ("index_encoding", "encoding 99", frame(changed(ROWS, index_encoding=99), chunk_len=64)),
    ]:
        yield f"unknown_{name}", "unknown", f"There is no {what}.", data


def payloads() -> Iterator[Case]:
    def bad(name: str, why: str, codec: int, payload: bytes, decoded_len: int = 240) -> Case:
        assert 1 <= len(payload) <= decoded_len
        variable = vector("x", "u8", bytes(decoded_len), given(codec, payload))
        return malformed(name, why, frame(variable, chunk_len=1024))

    def run(length: int, offset: int = 1) -> bytes:
        """An LZ4 block of `length` bytes."""
        return lz4_sequence(b"a", offset, length - 13) + lz4_sequence(b"a" * 12)

    yield bad("none_short", "A payload of none is shorter than decoded_len.", 0, bytes(239))

    yield bad("lz4_short", "An LZ4 block holds one byte too few.", 1, run(239))
    yield bad("lz4_long", "An LZ4 block holds one byte too many.", 1, run(241))
    yield bad("lz4_ends_early", "An LZ4 block ends inside its literals.", 1, run(240)[:-1])
    yield bad("lz4_offset_zero", "An LZ4 match has the offset 0.", 1, run(240, 0))
    yield bad("lz4_offset_far", "An LZ4 match starts before the output.", 1, run(240, 2))
    yield bad("lz4_last_match", "An LZ4 block ends with a match.", 1, lz4_sequence(b"a", 1, 239))

    uneven = "decoded_len is not a multiple of the width."
    yield bad("lz4_planes_width", "lz4-planes has no width 1.", 2, b"\1" + run(240))
    yield bad("lz4_planes_uneven", uneven, 2, b"\4" + run(242), 242)

    # 240 symbols, of which 30 escape from a stream of mode 1; its count is at offset 2.
    coded = stream([0] * 210 + [1] * 30, [1])
    fewer, more = (coded[:2] + pack([escapes], 2) + coded[4:] for escapes in (29, 31))
    deep = fields(0, [1] * 7)(bytes(210) + bytes(range(1, 11)) * 3)[1]
    for name, why, payload in [
        ("layout", "fields has no layout 99.", b"\x63\0\0"),
        ("mode", "A stream has the mode 5.", b"\0\5" + bytes(31 + 2 + 5 * 30)),
        ("escapes_few", "escapes is one too few.", b"\0" + fewer),
        ("escapes_many", "escapes is one too many.", b"\0" + more),
        ("seven_deep", "Seven streams of mode 1 lie one inside another.", deep),
        ("ends_early", "The payload ends inside a stream's planes.", b"\0" + coded[:-3]),
        ("left_over", "A byte follows the last stream.", b"\0" + coded + b"\0"),
    ]:
        yield bad(f"codec_fields_{name}", why, 3, payload)
    yield bad("codec_fields_uneven", uneven, 3, b"\4\0\0\0\0", 241)

    nothing = sparse_payload(1, [], 0, b"")
    for name, why, payload in [
        ("width", "sparse has no width 3.", sparse_payload(3, [], 0, b"")),
        ("step_count", "step_count passes count.", sparse_payload(1, [0] * 241, 3, b"\0\0\7")),
        (
            "listed_beyond",
            "An element past the last is listed.",
            sparse_payload(1, [240], 0, b"\7"),
        ),
        ("skips_beyond", "A step of 255 passes the end.", sparse_payload(1, [0, 255], 0, b"\7")),
        ("nested", "The inner codec is sparse.", sparse_payload(1, [0], 4, nothing)),
        ("empty_codec", "Nothing is listed, yet the codec is 3.", sparse_payload(1, [], 3, b"\0")),
        ("left_over", "Nothing is listed, yet there is a payload.", nothing + b"\0"),
    ]:
        yield bad(f"codec_sparse_{name}", why, 4, payload)
    yield bad("codec_sparse_uneven", uneven, 4, sparse_payload(4, [], 0, b""), 242)
    data = bad("", "", 4, sparse_payload(1, [0], 99, b"\7"))[3]
    yield "codec_sparse_unknown", "unknown", "There is no inner codec 99.", data

    def one_block(width: int, block: bytes) -> bytes:
        return bytes([width]) + bytes(8) + block

    for name, why, payload in [
        ("width", "integers has no width 3.", one_block(3, b"\0\0")),
        ("base_len", "base_len is 9.", one_block(8, b"\0\x09" + bytes(9))),
        (
            "ends_early",
            "A short block lacks its extra residuals.",
            one_block(8, b"\4\0" + bytes(16)),
        ),
        ("left_over", "A block follows the last element's.", one_block(8, b"\0\0\0\0")),
    ]:
        yield bad(f"codec_integers_{name}", why, 5, payload)
    yield bad("codec_integers_uneven", uneven, 5, one_block(8, b"\0\0"), 244)
    # 65 bits take more room than they decode to, so a second block makes up for it.
    wide = given(5, one_block(8, b"\x41\0" + bytes(16 * 65) + b"\0\0"))
    data = frame(vector("x", "u64", bytes(2048), wide), chunk_len=2048)
    yield malformed("codec_integers_bits", "bits is 65.", data)


def dists() -> Iterator[Case]:
    def held(shape: list[int], on: Fields, placements: list[Fields], rank: int = 0) -> Variable:
        """A piece of a global tensor of 8 elements."""
        return tensor("x", "f32", shape, dist=describe([8], on, placements, rank))

    def on_line(**changes: Any) -> Variable:
        return held([8], {**LINE, **changes}, [REPLICATE])

    def altered(**override: Any) -> Variable:
        return replace(on_line(), dist_override=override)

    same_names = {**GRID, "axis_names": ["x", "x"]}
    for name, why, variable in [
        ("absent", "A dist tensor has no dist table.", changed(on_line(), dist=None)),
        ("on_dense", "A dense tensor has a dist table.", changed(on_line(), kind=0)),
        ("with_height", "A dist tensor has a height.", changed(on_line(), height=8)),
        ("mesh_index", "The mesh index is past the last mesh.", altered(mesh=1)),
        ("mesh_no_axes", "A mesh has no axes.", held([8], mesh([0]), [])),
        ("mesh_id_count", "A mesh of 2 has 3 process ids.", on_line(process_ids=[0, 1, 2])),
        ("mesh_id_repeated", "A mesh repeats a process id.", on_line(process_ids=[0, 0])),
        ("mesh_id_large", "A process id is 2^63.", on_line(process_ids=[0, 2**63])),
        ("mesh_no_names", "A mesh has no axis names.", on_line(axis_names=[])),
        ("mesh_same_names", "Two axes have one name.", held([8], same_names, [REPLICATE] * 2)),
        ("placement_count", "A mesh of two axes has one placement.", held([8], GRID, [REPLICATE])),
        ("rank", "The rank is not in the mesh.", held([8], LINE, [REPLICATE], rank=2)),
        ("shard_dim", "The sharded dim does not exist.", held([8], LINE, [shard(1)])),
        ("split_factor", "split_factor is 0.", held([4], LINE, [shard(0, 0, 0)])),
        ("order_gap", "A dim's only order is 1.", held([4], LINE, [shard(0, 1)])),
        ("order_repeated", "A dim has the order 0 twice.", held([2], GRID, [shard(0), shard(0)])),
        ("shape", "The shape is not that of the rank's piece.", held([5], LINE, [shard(0)])),
    ]:
        yield malformed(f"dist_{name}", why, frame(variable))

    data = frame(on_line(), override={"meshes": [LINE, mesh([], x=0)]})
    yield malformed("dist_mesh_unused", "A mesh that nothing uses has an axis of size 0.", data)

    huge = tensor("x", "u16", [2**61, 0], dist=describe([2**62, 0], LINE, [shard(0)], 0))
    yield "dist_global_shape", "shape_overflow", "The global shape overflows.", frame(huge)

    for name, variable in [
        ("split rule", altered(split_rule=99)),
        ("placement kind", altered(placements=[{"kind": 99}])),
        ("reduction", altered(placements=[{"kind": 2, "reduction": 99}])),
    ]:
        file = "dist_unknown_" + name.replace(" ", "_")
        yield file, "unknown", f"There is no {name} 99.", frame(variable)
