"""Real weights for the compression rows, and the peers' sizes and times on them."""

from __future__ import annotations

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blosc2
import huggingface_hub
import numpy as np
import zipnn_core
import zstandard

WEIGHTS_LEN = 64 << 20
Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]


def weights(args: argparse.Namespace) -> object:
    """Download a model, keep the first 64 MiB of its weight matrices, and print where."""
    path = Path(os.environ["VARWIRE_PEERS_HOME"], f"{args.model.replace('/', '--')}.{args.dtype}")
    if not path.exists():
        file = Path(huggingface_hub.hf_hub_download(args.model, "model.safetensors")).read_bytes()
        start = 8 + int.from_bytes(file[:8], "little")
        # Attention masks and other buffers would flatter every codec.
        spans = sorted(
            tensor["data_offsets"]
            for name, tensor in json.loads(file[8:start]).items()
            if name.endswith("weight")
            and len(tensor["shape"]) > 1
            and tensor["dtype"] == args.dtype.upper()
        )
        data = b"".join(file[start + begin : start + end] for begin, end in spans)
        if len(data) < WEIGHTS_LEN:
            raise SystemExit(f"{args.model} has under 64 MiB of {args.dtype} weights")
        path.with_suffix(".part").write_bytes(data[:WEIGHTS_LEN])
        path.with_suffix(".part").rename(path)
    return str(path)


def zipnn(width: int, size: int) -> Codec:
    """ZipNN's C core, with the settings that its package gives it."""
    modes, chunk, header = (width, 1, {2: 10, 4: 220}[width]), 256 << 10, 32
    return (
        lambda data: zipnn_core.zipnn_core(bytearray(header), data, *modes, 0, chunk, 0.95, 10, 1),
        lambda packed: zipnn_core.combine_dtype(
            memoryview(packed)[header:], *modes, chunk, size, 1
        ),
    )


def blosc(width: int, size: int) -> Codec:
    """Byte shuffle and zstd at its fastest level."""
    out = bytearray(size)
    settings = {"codec": blosc2.Codec.ZSTD, "clevel": 1, "typesize": width, "nthreads": 1}

    def decode(packed: bytes) -> bytearray:
        blosc2.decompress2(packed, dst=out, nthreads=1)
        return out

    return lambda data: blosc2.compress2(data, filters=[blosc2.Filter.SHUFFLE], **settings), decode


def shuffled_zstd(width: int, size: int) -> Codec:
    """Byte planes made by NumPy, through zstd level 1."""
    compressor, decompressor = zstandard.ZstdCompressor(level=1), zstandard.ZstdDecompressor()
    planes, out = (
        np.empty((width, size // width), np.uint8),
        np.empty((size // width, width), np.uint8),
    )

    def encode(data: bytearray) -> Any:
        np.copyto(planes, np.frombuffer(data, np.uint8).reshape(-1, width).T)
        return compressor.compress(planes.data)

    def decode(packed: bytes) -> Any:
        unpacked = np.frombuffer(decompressor.decompress(packed), np.uint8).reshape(width, -1)
        for index, plane in enumerate(unpacked):
            out[:, index] = plane
        return out.data

    return encode, decode


def bench(args: argparse.Namespace) -> object:
    """Print each peer's compressed size, and its best times of three on one thread."""
    data, results = args.file.read_bytes(), {}
    for name, make in {"ZipNN": zipnn, "Blosc2": blosc, "zstd": shuffled_zstd}.items():
        if make is zipnn and args.width not in (2, 4):
            continue
        (encode, decode), times = make(args.width, len(data)), []
        for _ in range(3):
            copy = bytearray(data)  # ZipNN reorders its input in place
            start = time.perf_counter_ns()
            packed = encode(copy)
            middle = time.perf_counter_ns()
            unpacked = decode(packed)
            times.append((middle - start, time.perf_counter_ns() - middle))
            if bytes(unpacked) != data:
                raise SystemExit(f"{name} changed the data")
            size = len(packed)
            del copy, packed, unpacked
        encode_ns, decode_ns = map(min, zip(*times))
        results[name] = {"len": size, "encode_ns": encode_ns, "decode_ns": decode_ns}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    sub = commands.add_parser("weights", help=weights.__doc__)
    sub.add_argument("model")
    sub.add_argument("dtype")
    sub.set_defaults(run=weights)
    sub = commands.add_parser("bench", help=bench.__doc__)
    sub.add_argument("file", type=Path)
    sub.add_argument("width", type=int, help="bytes in an element")
    sub.set_defaults(run=bench)
    args = parser.parse_args()
    print(json.dumps(args.run(args)))


if __name__ == "__main__":
    main()
