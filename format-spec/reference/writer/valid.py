"""The valid golden files: each is a name and the messages of its frames."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from dataclasses import replace

from .encoders import (
    elements,
    fields,
    given,
    integers,
    lz4,
    lz4_planes,
    none,
    pack,
    sparse,
    sparse_payload,
)
from .frame import LAYOUTS, REDUCTIONS, SIZES, Message, Variable, noise, tensor, vector
from .pieces import REPLICATE, describe, mesh, partial, piece, shard

Cases = Iterator[tuple[str, list[Message]]]

I64_MAX = 2**63 - 1
UNSIGNED = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}
# What each layout of `fields` is for.
FIELD_DTYPES = ["u8", "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"]


def cases() -> Cases:
    for group in (tensors, envelopes, chunks, fields_codec, sparse_codec, integers_codec, dists):
        yield from group()


def chunked(*variables: Variable, chunk_len: int = 65_536) -> list[Message]:
    return [Message(list(variables), chunk_len=chunk_len)]


def skewed(label: str, count: int, spread: int) -> bytes:
    """Up to `spread` distinct symbols, of which some are much more common than others."""
    pairs = zip(noise(label, count), noise(label + "'", count))
    return bytes((a * b * spread >> 16) * 37 % 256 for a, b in pairs)


def tensors() -> Cases:
    values = struct.pack("<6f", 1, 2, 3, 4, 5, 6)
    yield "dense", [Message([Variable("w", "f32", [2, 3], values)], name="push")]

    # The bool values are noise too, so some are above 1.
    yield "dtypes", [Message([tensor(dtype, dtype, [2, 3]) for dtype in SIZES])]

    shapes = [
        tensor("scalar", "f64", []),
        tensor("empty", "f32", [0]),
        tensor("one", "c128", [1]),
        tensor("empty_inside", "i16", [3, 0, 2]),
        tensor("largest_empty", "u8", [0, I64_MAX]),
        tensor("nine_dims", "u8", [1, 2, 1, 2, 1, 2, 1, 2, 3]),
    ]
    yield "scalars_and_empty", [Message(shapes)]

    # With its CRC, a section of 60 bytes needs no padding and one of 61 needs 63 bytes.
    yield "padding", [Message([tensor(f"x{n}", "u8", [n]) for n in (59, 60, 61, 64, 124)])]

    images = [
        tensor(layout, "u8", [1, 2, 2, 2, 3] if "D" in layout else [1, 2, 2, 3], layout=layout)
        for layout in LAYOUTS
    ]
    yield "layouts", [Message(images)]

    lod = [
        tensor("one_level", "i64", [7, 1], lod=[[0, 3, 4, 7]]),
        tensor("no_lod", "f32", [2]),
        tensor("three_levels", "f32", [9, 2], lod=[[0, 2], [0, 2, 3], [0, 2, 5, 9]]),
        tensor("empty_sequences", "f16", [4], lod=[[0, 0, 4, 4]]),
        tensor("no_values", "f32", [0, 3], lod=[[0, 0]]),
    ]
    yield "lod", [Message(lod)]

    rows = [
        tensor("emb@GRAD", "f32", [3, 4], rows=[0, 4, 7], height=10),
        tensor("no_ids", "f32", [0, 4], rows=[], height=10),
        tensor("any_ids", "f64", [6], rows=[9, 2, 9, -1, -(2**63), I64_MAX], height=0),
        tensor("no_values", "f32", [2, 0], rows=[1, 0], height=I64_MAX),
    ]
    yield "selected_rows", [Message(rows)]


def envelopes() -> Cases:
    x = tensor("x", "f32", [4])
    metadata = {"trace": "a1b2", "größe": "权重 \U0001f600", "empty": "", "": 'a\0"b\n'}
    request = Message([x], "pull", ["w", "权重"], metadata, call_id=2**64 - 1)
    reply = Message([tensor("权重", "i32", [3])], "pull", call_id=0, is_reply=True)
    failure = Message([], "pull", call_id=7, is_reply=True, error={"code": -2, "text": "no w"})
    yield "envelope", [request]
    yield "error_reply", [failure, replace(failure, error={"code": 0, "text": ""})]
    yield "empty_message", [Message([], name="")]
    packed = chunked(vector("z", "u8", bytes(300), lz4), chunk_len=128)
    yield "several_frames", [request, reply, *packed, failure, reply]
    yield "defaults_written", [Message([x, tensor("s", "f32", [])], "", write_defaults=True)]
    yield "optional_flags", [Message([x], optional_flags=0xA5)]
    later = replace(x, override={"later": "ignored"})
    yield "unknown_fields", [Message([later], override={"later": [{"key": "k", "value": "v"}]})]


def chunks() -> Cases:
    plain = [
        tensor("short_last", "u8", [129], codecs=[none]),
        tensor("raw", "f32", [20]),
        tensor("empty", "f32", [0], codecs=[none]),
        tensor("exact", "f32", [64], codecs=[none]),
        tensor("scalar", "u8", [], codecs=[none]),
    ]
    yield "chunks", chunked(*plain, chunk_len=64)
    yield "chunk_len_ignored", chunked(tensor("raw", "u8", [100]), chunk_len=7)
    yield "chunk_len_largest", chunked(vector("z", "u8", bytes(99), lz4), chunk_len=4_194_304)

    lod = [[0, 10, 40], list(range(41))]
    ids = list(range(100, 140))
    indexed = [
        tensor("lod", "u8", [40], lod=lod, index_codecs=[none]),
        tensor("rows", "u8", [40], rows=ids, height=200, index_codecs=[lz4_planes(8), lz4]),
        tensor("no_ids", "u8", [0], rows=[], height=200, index_codecs=[none]),
        tensor("raw_ids", "f32", [2, 30], rows=[5, 1], height=9, codecs=[none]),
    ]
    yield "chunked_indexes", chunked(*indexed, chunk_len=192)

    far = noise("far", 600)
    # A length of 15, or of 15 + 255, ends with a zero byte.
    edges = b"".join(noise(f"e{n}", n) + bytes([n % 256]) * (n + 4) for n in (13, 14, 15, 269, 270))
    repeats = [
        vector("text", "u8", b"the quick brown fox, the quick brown dog; " * 9, lz4),
        vector("overlaps", "u8", b"".join(noise(f"p{n}", n) * 40 for n in range(1, 20)), lz4),
        vector("lengths", "u8", edges + noise("end", 15), lz4),
        vector("farthest", "u8", far + bytes(65_535 - len(far)) + far, lz4),
    ]
    yield "lz4", chunked(*repeats, chunk_len=131_072)

    planes = [
        vector(f"width{w}", UNSIGNED[w], pack(range(1000, 1301), w), lz4_planes(w))
        for w in (2, 4, 8)
    ]
    planes.append(vector("not_the_dtype", "u8", pack(range(200), 4), lz4_planes(4)))
    yield "lz4_planes", chunked(*planes)

    mixed = [none, lz4, lz4_planes(4), fields(5, [1], [2]), sparse(4), integers(4, "v")]
    data = pack([i % 7 if i % 5 == 0 else 0 for i in range(6 * 128 + 9)], 4)
    ids = list(range(0, 900, 3))
    rows = tensor("rows", "u8", [300], rows=ids, height=900, index_codecs=[integers(8, "d")])
    yield "codec_mixed", chunked(vector("all", "u32", data, *mixed), rows, chunk_len=512)


def fields_codec() -> Cases:
    modes = [vector("constant", "u8", b"\x2a" * 50, fields(0))]
    for w in (1, 2, 3, 4):
        n = 2**w - 1
        modes += [
            vector(f"w{w}_no_escapes", "u8", skewed("a", 200 + w, n), fields(0, [w])),
            vector(f"w{w}_equal_escapes", "u8", skewed("b", 512, n + 1), fields(0, [w])),
            vector(f"w{w}_raw_escapes", "u8", skewed("c", 299 + 2 * w, n + 4), fields(0, [w])),
        ]
    modes += [
        vector("nested", "u8", skewed("d", 1500, 40), fields(0, [4, 3, 2, 1])),
        vector("six_deep", "u8", skewed("e", 900, 14), fields(0, [2, 1, 1, 2, 1, 1])),
    ]
    yield "codec_fields_modes", chunked(*modes)

    # Each element is one of 12 random ones, so every bit varies and yet the fields shrink.
    def few(dtype: str, count: int) -> bytes:
        choices = elements(noise(dtype, 12 * SIZES[dtype]), SIZES[dtype])
        return pack([choices[byte % 12] for byte in noise("few", count)], SIZES[dtype])

    layouts = [vector("u8", "u8", few("u8", 333), fields(0, [4]))]
    for layout, dtype in enumerate(FIELD_DTYPES[1:3], 1):
        data = bytes((0x4D, 0xB2, 0x7F, 0x80)[byte % 4] for byte in noise(dtype, 333))
        layouts.append(vector(dtype, dtype, data, fields(layout, [2], [3])))
    for layout, dtype in enumerate(FIELD_DTYPES[3:], 3):
        layouts.append(vector(dtype, dtype, few(dtype, 333), fields(layout, [3], [4], [3])))
    layouts.append(vector("c64", "c64", few("f32", 200), fields(5, [4])))
    yield "codec_fields_layouts", chunked(*layouts)

    # The last blocks are so short that whole rows of their grids are empty.
    blocks = [
        vector("one_block", "u8", skewed("f", 16_384, 2), fields(0, [1])),
        vector("one_more", "u8", skewed("g", 16_385, 3), fields(0, [2])),
        vector("three", "bf16", pack(list(skewed("h", 32_777, 2)), 2), fields(4, [], [1])),
    ]
    yield "codec_fields_blocks", chunked(*blocks, chunk_len=131_072)

    small = pack([byte % 5 - 2 for byte in noise("small", 140)], 4)
    ignored = [
        vector("cells", "u8", skewed("i", 201, 12), fields(0, [3, 2], junk=True)),
        vector("high_bits", "f16", few("f16", 203), fields(3, [4], [4], [3], junk=True)),
        vector("residuals", "i32", small, integers(4, junk=True)),
    ]
    yield "codec_ignored_bits", chunked(*ignored)


def sparse_codec() -> Cases:
    def scattered(width: int, places: list[int], count: int) -> bytes:
        """Elements with only their top bit or their bottom bit set, such as -0.0, among zeros."""
        listed = dict(zip(places, itertools.cycle([1 << 8 * width - 1, 1])))
        return pack([listed.get(i, 0) for i in range(count)], width)

    # The gaps are 0, 0, 254, 255, 256 and 510.
    places = [0, 1, 256, 512, 769, 1280]
    variables = [
        vector(f"width{w}", UNSIGNED[w], scattered(w, places, 1281 + 100 * (w // 4)), sparse(w))
        for w in UNSIGNED
    ]
    every_third = scattered(4, list(range(2, 900, 3)), 900)
    inner = {
        "lz4": lz4,
        "lz4_planes": lz4_planes(4),
        "fields": fields(5, [1], [1], [], [1]),
        "integers": integers(4),
        "other_width": lz4_planes(8),
    }
    variables += [vector(name, "f32", every_third, sparse(4, inner[name])) for name in inner]
    variables.append(vector("no_steps", "f32", bytes(400), sparse(4)))
    # Payloads that are valid, though longer than they need be.
    unusual = {
        "only_skips": (bytes(510), sparse_payload(1, [255, 255], 0, b"")),
        "last_step_skips": (b"\7" + bytes(255), sparse_payload(1, [0, 255], 0, b"\7")),
        "listed_zero": (bytes(63) + b"\7", sparse_payload(1, [3, 59], 0, b"\0\7")),
        "all_listed": (b"\7" * 64, sparse_payload(1, [0] * 64, 3, b"\0\0\7")),
    }
    variables += [vector(name, "u8", data, given(4, p)) for name, (data, p) in unusual.items()]
    yield "codec_sparse", chunked(*variables)

    data = b"".join(bytes(gap % 4) + b"\1" for gap in skewed("gaps", 16_500, 4))
    yield "codec_sparse_blocks", chunked(vector("x", "bool", data, sparse(1, fields(0), [2])))


def integers_codec() -> Cases:
    def spanning(bits: int, base: int) -> list[int]:
        """A block whose residuals need exactly `bits` bits."""
        residuals = [n % 2**bits for n in elements(noise(f"r{bits}", 126 * 8), 8)]
        return [base + residual for residual in (2**bits - 1, *residuals, 0)]

    every = [n for bits in range(65) for n in spanning(bits, -(2**bits // 2))]
    bases = [sign * 100 * 256**n for n in range(8) for sign in (1, -1)] + [0, 128, -128, -129]
    blocks = [
        vector("every_bits", "i64", pack(every, 8), integers(8)),
        vector("bases", "i64", pack([n for b in bases for n in spanning(1, b)], 8), integers(8)),
    ]
    yield "codec_integers_bits", chunked(*blocks, chunk_len=131_072)

    walk = list(itertools.accumulate(byte % 4 - 1 for byte in noise("walk", 385)))
    variables = [
        vector(f"width{w}", f"i{8 * w}", pack([n // 2 - 40 for n in walk], w), integers(w, "dvd"))
        for w in UNSIGNED
    ]
    wraps = pack(range(I64_MAX - 99, I64_MAX + 100), 8)
    wide = pack(list(itertools.accumulate(spanning(40, -(2**39)) * 2)), 8)
    # One block of differences with no residuals: the values rise by 3 from 253, past a byte.
    past_width = b"\1" + pack([250], 8) + bytes([128, 1, 3])
    variables += [
        vector("falling", "i32", pack(range(5000, 3000, -7), 4), integers(4, "d", first=5007)),
        vector("wraps", "u64", wraps, integers(8, "d", first=I64_MAX - 100)),
        vector("through_zero", "i64", pack(range(-50, 50), 8), integers(8, "d", first=-51)),
        vector("wide_differences", "i64", wide, integers(8, "d")),
        vector("past_width", "u8", pack(range(253, 553, 3), 1), given(5, past_width)),
    ]
    yield "codec_integers", chunked(*variables)


def dists() -> Cases:
    line = mesh([0, 1, 2, 3], x=4)
    grid = mesh([5, 3, 8, 0, I64_MAX, 1], dp=2, mp=3)

    splits = [
        piece(f"{rule}_{n}_rank{rank}", describe([n, 2], line, [shard(0)], rank, rule))
        for rule in ("ceil", "balanced")
        for n in (10, 2)
        for rank in range(4)
    ]
    yield "dist_split_rules", [Message(splits)]

    placements = {
        "two_dims": [shard(1), shard(0)],
        "one_dim": [shard(0, 0), shard(0, 1)],
        "one_dim_reversed": [shard(0, 1), shard(0, 0)],
        "split_factor": [shard(0, 0, 3), shard(0, 1, 2)],
    }
    frames = [
        Message(
            [
                piece(f"rank{rank}", describe([13, 3], grid, placements[name], rank, rule))
                for rank in grid["process_ids"]
            ],
            name,
        )
        for name, rule in zip(placements, ["ceil", "ceil", "ceil", "balanced"])
    ]
    yield "dist_two_axes", frames

    others = [piece(r, describe([2], grid, [partial(r), REPLICATE], 8)) for r in REDUCTIONS]
    others += [
        piece("scalar", describe([], line, [REPLICATE], 2)),
        tensor("dense", "f32", [3], lod=[[0, 3]]),
        piece("two_partials", describe([3], grid, [partial("max"), partial("sum")], 0)),
        piece("alone", describe([3], mesh([9], x=1), [shard(0)], 9)),
        replace(piece("chunked", describe([90], line, [shard(0)], 1)), codecs=[none]),
    ]
    yield "dist_placements", chunked(*others, chunk_len=64)

    foreign = [{"kind": 0, "dim": 9, "order": 4, "split_factor": 0}, {"kind": 1, "reduction": 3}]
    ignoring = piece("foreign_fields", describe([7], grid, [REPLICATE, shard(0)], 3))
    edges = [
        replace(ignoring, dist_override={"placements": foreign}),
        piece("empty_dim", describe([0, 2], line, [shard(0, 0, 2)], 1)),
        piece("huge_factor", describe([10], line, [shard(0, 0, 2**63)], 1)),
        tensor("huge_dim", "u8", [2**61 - 1, 0], dist=describe([I64_MAX, 0], line, [shard(0)], 3)),
    ]
    meshes = [{**grid, "later": 1}, line, mesh([1, 2], unused=2)]
    yield "dist_edges", [Message(edges, override={"meshes": meshes})]
