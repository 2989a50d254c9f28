"""Files and model folders."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from . import _varwire
from ._errors import Error
from ._message import envelope_of
from ._tensors import Tensors, adapter_named, mark_written, naming, tensor_of, tensors_of, views_of
from ._varwire import Checkpoint

# A frame of such a name would only puzzle the program that it is given to.
FOREIGN_EXTENSIONS = (".gguf", ".npy", ".npz", ".onnx", ".pdparams", ".pt", ".pth")


def save_file(
    tensors: Tensors,
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
    compress: str | None = None,
    *,
    sync: bool = True,
) -> None:
    """Writes a file, which appears whole or not at all.

    A path that ends in .safetensors, .pdiparams or .brpc gets that format, a folder or a path
    that ends in / gets a model folder, and any other a frame. Only a frame has checksums, and takes
    `compress`, which is "auto" or "lz4". Without `sync`, a crash of the machine can leave the file
    incomplete.

    In a folder, it replaces the weights of an earlier model. A .pdiparams has no place for names
    or metadata, which are dropped with a notice in the log.

    >>> varwire.save_file({"w": np.ones(2)}, "model.vwf", metadata={"step": "7"})
    """
    path = os.fsdecode(path)
    if "://" in path:
        raise ValueError(f"{path} is a URL; save a local file, or give `dumps` to the store")
    if path.endswith(FOREIGN_EXTENSIONS):
        raise ValueError(f"varwire does not write the format of {path}; end it in .vwf")
    if os.path.isdir(path):
        path = os.path.join(path, "")
    metadata = envelope_of(tensors, metadata=metadata)["metadata"]
    _varwire.save(views_of(tensors), path, metadata, compress, sync)


def load_file(path: Any, framework: str = "np", device: Any = "cpu") -> dict[str, Any]:
    """Reads and checks all tensors of anything that `open` takes, into memory of their own.

    >>> varwire.save_file({"w": np.ones(2, "f4")}, "model.safetensors")
    >>> varwire.load_file("model.safetensors", "pt")
    {'w': tensor([1., 1.])}
    """
    adapter = adapter_named(framework)
    allocate = adapter.gpu_allocator(device)
    checkpoint = open_checkpoint(path, None)
    if allocate is None:
        return tensors_of(checkpoint.load(), adapter, device)

    def make(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
        # Only row ids have been read so far, and those stay on the host.
        return adapter.tensor_of(memory, dtype, shape) if len(memory) else allocate(dtype, shape)

    tensors = {name: tensor_of(parts, make) for name, parts in checkpoint.outline()}
    checkpoint.load_into(views_of(tensors))
    return tensors


def load_into(tensors: Tensors, path: Any, strict: bool = True) -> tuple[list[str], list[str]]:
    """Fills tensors that exist, such as those of `model.state_dict()`, in place.

    It returns the names that the file lacks and those that `tensors` lacks. If `strict`, either is
    an error. That and any target that does not fit are found before anything is written. After
    damage is found, the tensors hold unspecified values.

    >>> varwire.save_file({"w": np.ones(2)}, "model.vwf")
    >>> model = {"w": np.zeros(2), "b": np.zeros(1)}
    >>> varwire.load_into(model, "model.vwf", strict=False)
    (['b'], [])
    >>> model["w"]
    array([1., 1.])
    """
    checkpoint = open_checkpoint(path, None)
    views = views_of(tensors)
    unmatched = checkpoint.check_fits(views, strict)
    mark_written(tensors)
    checkpoint.load_into(views)
    return unmatched


def open(
    path_or_file: Any, framework: str = "np", device: Any = "cpu", *, message: int | None = None
) -> File:
    """Opens a file of any format, a model folder, an fsspec URL, or a file object that can seek.

    It reads only headers. `message` chooses among the several messages of a local file.

    >>> varwire.save_file({"embed": np.arange(8).reshape(4, 2)}, "model.vwf")
    >>> with varwire.open("model.vwf") as file:
    ...     file.get_slice("embed")[1:3, 0]
    array([2, 4])
    """
    return File(open_checkpoint(path_or_file, message), framework, device)


class File:
    """The tensors of a file, which are read when they are asked for. Threads may share it.

    >>> varwire.save_file({"w": np.ones(2)}, "model.vwf", metadata={"step": "7"})
    >>> with varwire.open("model.vwf") as file:
    ...     file.keys(), file.metadata(), file.get_tensor("w")
    (['w'], {'step': '7'}, array([1., 1.]))
    """

    __module__ = "varwire"

    def __init__(self, checkpoint: Checkpoint, framework: str, device: Any) -> None:
        self._checkpoint: Checkpoint | None = checkpoint
        self._adapter = adapter_named(framework)
        self._device = device

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._checkpoint = None

    def keys(self) -> list[str]:
        return self._opened().names()

    def metadata(self) -> dict[str, str]:
        return self._opened().metadata()

    def get_tensor(self, name: str) -> Any:
        return self._load(name, None)

    def get_slice(self, name: str) -> Slice:
        return Slice(self, name)

    def _opened(self) -> Checkpoint:
        if self._checkpoint is None:
            raise ValueError("the file is closed")
        return self._checkpoint

    def _load(self, name: str, ranges: list[tuple[int, int]] | None) -> Any:
        parts = self._opened().load_one(name, ranges)
        return tensors_of([(name, parts)], self._adapter, self._device)[name]


class Slice:
    """A tensor in a file. Indexing it with integers, slices and `...` reads only what that spans.

    A tensor with LoD, row ids or placements cannot be sliced.

    >>> varwire.save_file({"w": np.arange(6).reshape(2, 3)}, "model.vwf")
    >>> weights = varwire.open("model.vwf").get_slice("w")
    >>> weights.get_shape(), weights.get_dtype(), weights[..., ::2].tolist()
    ([2, 3], 'i64', [[0, 2], [3, 5]])
    """

    __module__ = "varwire"

    def __init__(self, file: File, name: str) -> None:
        self._file = file
        self._name = name
        self._dtype, self._shape = file._opened().describe(name)

    def get_shape(self) -> list[int]:
        return list(self._shape)

    def get_dtype(self) -> str:
        return self._dtype

    def __getitem__(self, key: Any) -> Any:
        ranges: list[tuple[int, int]] = []
        # What is left for the framework to do to the part that is read.
        picks: list[int | slice] = []
        for index, size in zip(self._spelled_out(key), self._shape, strict=False):
            if isinstance(index, slice):
                indices = range(size)[index]
                if indices.step < 0:
                    raise ValueError("a slice of a file cannot step backwards")
                if indices.step > 1 and self._is_packed_dim(len(ranges)):
                    reason = f"a step would split bytes of {self._dtype}"
                    raise naming(self._name, Error(reason, "splits_byte"))
                ranges.append((indices[0], indices[-1] + 1) if indices else (0, 0))
                picks.append(slice(None, None, indices.step))
            elif isinstance(index, bool):
                raise TypeError("a slice of a file cannot be indexed with a bool")
            else:
                position = range(size)[operator.index(index)]
                ranges.append((position, position + 1))
                picks.append(0)

        part = self._file._load(self._name, ranges)
        if all(pick == slice(None, None, 1) for pick in picks):
            return part
        return part[tuple(picks)]

    def _is_packed_dim(self, dim: int) -> bool:
        """Whether neighbours along it share their bytes."""
        return dim == len(self._shape) - 1 and self._dtype.startswith(("f4", "f6"))

    def _spelled_out(self, key: Any) -> list[Any]:
        """An index for each of the leading dims."""
        indices = list(key) if isinstance(key, tuple) else [key]
        for position, index in enumerate(indices):
            if index is Ellipsis:
                skipped_count = len(self._shape) - len(indices) + 1
                indices[position : position + 1] = [slice(None)] * skipped_count
                break
        if len(indices) > len(self._shape):
            raise IndexError(f"{len(indices)} indices for a tensor of {len(self._shape)} dims")
        return indices


def open_checkpoint(source: Any, message: int | None) -> Checkpoint:
    is_url = isinstance(source, str) and "://" in source
    # An open file of fsspec's may have a path too.
    is_file_object = hasattr(source, "read") or hasattr(source, "fs")
    if not is_url and not is_file_object:
        return Checkpoint(os.fsdecode(source), message)
    if message is not None:
        raise ValueError("only a local file can be opened at one of several messages")

    if is_url:
        import fsspec

        return open_remote(*fsspec.url_to_fs(source))
    if (
        hasattr(source, "fs")
        and hasattr(source, "path")
        and not getattr(source, "compression", None)
    ):
        # The file itself would read megabytes ahead.
        return open_remote(source.fs, source.path)
    return open_file_object(source)


def open_remote(file_system: Any, path: str) -> Checkpoint:
    if "local" in file_system.protocol:
        return Checkpoint(path, None)

    def current_version() -> Any:
        file_system.invalidate_cache(path)
        return file_system.ukey(path)

    def read_range(start: int, end: int) -> Any:
        data = file_system.cat_file(path, start=start, end=end)
        # Each request goes by the name, which may have been given to another file.
        if current_version() != version:
            raise OSError(f"{path} has changed since it was opened")
        return data

    version = current_version()
    return Checkpoint.of_ranges(read_range, file_system.size(path), path)


def open_file_object(file: Any) -> Checkpoint:
    if not hasattr(file, "seek"):
        raise TypeError(f"{type(file).__name__} is not an open file that can seek")
    # Several threads read, and the file has one position. A forked process would share that too.
    lock = threading.Lock()
    process = os.getpid()

    def read_range(start: int, end: int) -> bytes:
        if os.getpid() != process:
            raise OSError("a file object cannot be read after a fork; open it by its path")
        pieces = []
        with lock:
            file.seek(start)
            while start < end and (piece := file.read(end - start)):
                pieces.append(piece)
                start += len(piece)
        return b"".join(pieces)

    file.seek(0, os.SEEK_END)
    return Checkpoint.of_ranges(read_range, file.tell(), str(getattr(file, "name", "the file")))
