"""Real weights for the compression rows, and the peers' sizes and times on them.

Each command prints its result as JSON, for `compare` to read.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import blosc2
import huggingface_hub
import numpy as np
import zipnn_core
import zstandard

WEIGHTS_LEN = 64 << 20
RUN_COUNT = 3
THREAD_COUNT = 1


class Compressor(Protocol):
    """A peer. Each is made for data of `data_len` bytes, in elements of `width` bytes.

    Both methods return some kind of byte buffer, which the next call may overwrite.
    """

    def encode(self, data: bytearray) -> Any: ...

    def decode(self, compressed: Any) -> Any: ...


class ZipNN:
    """ZipNN's C core, with the settings that its package gives it."""

    # For each width that it supports, the mode that gives each byte of an element its own plane.
    BYTE_MODES = {2: 10, 4: 220}
    # This mode first moves a float's sign bit, so that the exponent fills a byte.
    BIT_MODE = 1
    HEADER_LEN = 32
    CHUNK_LEN = 256 << 10

    def __init__(self, width: int, data_len: int) -> None:
        self._width = width
        self._data_len = data_len
        self._byte_mode = self.BYTE_MODES[width]

    def encode(self, data: bytearray) -> Any:
        is_review = 0
        compression_threshold = 0.95
        check_threshold_after_percent = 10
        return zipnn_core.zipnn_core(
            bytearray(self.HEADER_LEN),
            data,
            self._width,
            self.BIT_MODE,
            self._byte_mode,
            is_review,
            self.CHUNK_LEN,
            compression_threshold,
            check_threshold_after_percent,
            THREAD_COUNT,
        )

    def decode(self, compressed: Any) -> Any:
        return zipnn_core.combine_dtype(
            memoryview(compressed)[self.HEADER_LEN :],
            self._width,
            self.BIT_MODE,
            self._byte_mode,
            self.CHUNK_LEN,
            self._data_len,
            THREAD_COUNT,
        )


class Blosc2:
    """Byte shuffle and zstd at its fastest level."""

    def __init__(self, width: int, data_len: int) -> None:
        self._width = width
        self._out = bytearray(data_len)

    def encode(self, data: bytearray) -> Any:
        return blosc2.compress2(
            data,
            filters=[blosc2.Filter.SHUFFLE],
            codec=blosc2.Codec.ZSTD,
            clevel=1,
            typesize=self._width,
            nthreads=THREAD_COUNT,
        )

    def decode(self, compressed: Any) -> Any:
        blosc2.decompress2(compressed, dst=self._out, nthreads=THREAD_COUNT)
        return self._out


class ShuffledZstd:
    """zstd level 1 on planes made by NumPy: byte 0 of every element, then byte 1, and so on."""

    def __init__(self, width: int, data_len: int) -> None:
        element_count = data_len // width
        self._width = width
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()
        self._planes = np.empty((width, element_count), np.uint8)
        self._out = np.empty((element_count, width), np.uint8)

    def encode(self, data: bytearray) -> Any:
        elements = np.frombuffer(data, np.uint8).reshape(-1, self._width)
        np.copyto(self._planes, elements.T)
        return self._compressor.compress(self._planes.data)

    def decode(self, compressed: Any) -> Any:
        shuffled = self._decompressor.decompress(compressed)
        planes = np.frombuffer(shuffled, np.uint8).reshape(self._width, -1)
        for index, plane in enumerate(planes):
            self._out[:, index] = plane
        return self._out.data


class Run(NamedTuple):
    compressed_len: int
    encode_ns: int
    decode_ns: int


def bench(args: argparse.Namespace) -> object:
    """Print each peer's compressed size, and its best times of three on one thread."""
    data = args.file.read_bytes()

    results = {}
    if args.width in ZipNN.BYTE_MODES:
        results["ZipNN"] = measure(ZipNN(args.width, len(data)), data)
    results["Blosc2"] = measure(Blosc2(args.width, len(data)), data)
    results["zstd"] = measure(ShuffledZstd(args.width, len(data)), data)
    return results


def measure(compressor: Compressor, data: bytes) -> dict[str, int]:
    runs = [round_trip(compressor, data) for _ in range(RUN_COUNT)]
    return {
        "len": runs[-1].compressed_len,
        "encode_ns": min(run.encode_ns for run in runs),
        "decode_ns": min(run.decode_ns for run in runs),
    }


def round_trip(compressor: Compressor, data: bytes) -> Run:
    """Times one run. Its buffers are freed on return, so the next run can reuse their memory."""
    # ZipNN reorders its input in place.
    copy = bytearray(data)

    start = time.perf_counter_ns()
    compressed = compressor.encode(copy)
    middle = time.perf_counter_ns()
    restored = compressor.decode(compressed)
    end = time.perf_counter_ns()

    if bytes(restored) != data:
        raise SystemExit(f"{type(compressor).__name__} changed the data")
    return Run(len(compressed), encode_ns=middle - start, decode_ns=end - middle)


def download(args: argparse.Namespace) -> object:
    """Download a model's safetensors file, and print where it is."""
    return str(huggingface_hub.hf_hub_download(args.model, "model.safetensors"))


def weights(args: argparse.Namespace) -> object:
    """Download a model, keep the first 64 MiB of its weight matrices, and print where."""
    file_name = f"{args.model.replace('/', '--')}.{args.dtype}"
    path = Path(os.environ["VARWIRE_PEERS_HOME"], file_name)
    if path.exists():
        return str(path)

    downloaded = Path(str(download(args)))
    data = weight_matrices(downloaded.read_bytes(), args.dtype)
    if len(data) < WEIGHTS_LEN:
        raise SystemExit(f"{args.model} has under 64 MiB of {args.dtype} weights")

    # The file gets its name only when it is whole, in case this process is interrupted.
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(data[:WEIGHTS_LEN])
    unfinished.rename(path)
    return str(path)


def weight_matrices(file: bytes, dtype: str) -> bytes:
    """The values of a safetensors file's weight matrices of one dtype, in the file's order."""
    # The file is a u64 length, a JSON header of that length, and then the tensors' values.
    header_end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:header_end])

    spans = []
    for name, tensor in header.items():
        # Attention masks and other buffers would flatter every codec.
        is_matrix = name.endswith("weight") and len(tensor["shape"]) > 1
        if is_matrix and tensor["dtype"] == dtype.upper():
            spans.append(tensor["data_offsets"])

    values = memoryview(file)[header_end:]
    return b"".join(values[start:end] for start, end in sorted(spans))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("download", help=download.__doc__)
    command.add_argument("model")
    command.set_defaults(run=download)

    command = commands.add_parser("weights", help=weights.__doc__)
    command.add_argument("model")
    command.add_argument("dtype")
    command.set_defaults(run=weights)

    command = commands.add_parser("bench", help=bench.__doc__)
    command.add_argument("file", type=Path)
    command.add_argument("width", type=int, help="bytes in an element")
    command.set_defaults(run=bench)

    args = parser.parse_args()
    print(json.dumps(args.run(args)))


if __name__ == "__main__":
    main()
