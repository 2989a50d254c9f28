"""Times the Python package beside its peers, for the `python.*` rows of `compare`.

    python_rows.py ROW MODEL

It prints the best time of each side in nanoseconds, as JSON. MODEL names a model on the hub.
"""

from __future__ import annotations

import ctypes
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import torch.distributed as dist

import varwire

Tensors = Mapping[str, Any]
Sides = dict[str, Callable[[], Any]]

ROUND_COUNT = 10
BATCH_COUNT = 3
SAFETENSORS_BACKENDS = ["mmap", "pread"]


def race(
    sides: Sides, run_count: int = 1, tidy: Callable[[], Any] = lambda: None
) -> dict[str, float]:
    """The sides take turns. Neither `tidy` nor the freeing of a batch's last result is timed."""
    # PyTorch's threads spin for 200 ms after their work, and would take a core from the next side.
    pause = 0.25 if run_count == 1 else 0
    best = dict.fromkeys(sides, float("inf"))
    for _ in range(ROUND_COUNT):
        for name, work in sides.items():
            time.sleep(pause)
            for _ in range(BATCH_COUNT):
                start = time.perf_counter_ns()
                for _ in range(run_count):
                    result = work()
                best[name] = min(best[name], (time.perf_counter_ns() - start) / run_count)
                del result
                tidy()
    return best


def check(found: Tensors, expected: Tensors) -> None:
    assert found.keys() == expected.keys()
    assert all((found[name] == tensor).all() for name, tensor in expected.items())


def owned(tensors: Tensors) -> dict[str, Any]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def weights_of(model: str) -> dict[str, Any]:
    return owned(
        safetensors.torch.load_file(huggingface_hub.hf_hub_download(model, "model.safetensors"))
    )


def touched(tensors: Tensors) -> Tensors:
    """Reads every byte, so that a mapping is not taken for a load."""
    for tensor in tensors.values():
        tensor.view(torch.int64).sum()
    return tensors


def save(model: str, folder: Path) -> dict[str, float]:
    weights = weights_of(model)
    path = folder / "model"
    sides: Sides = {
        "varwire": lambda: varwire.save_file(weights, path, sync=False),
        "safetensors": lambda: safetensors.torch.save_file(weights, path),
    }
    for work in sides.values():
        work()
        check(varwire.load_file(path, "pt"), weights)
        path.unlink()
    return race(sides, tidy=path.unlink)


def load(model: str, folder: Path) -> dict[str, float]:
    weights = weights_of(model)
    ours, theirs, pickled = folder / "m.vwf", folder / "m.safetensors", folder / "m.pt"
    varwire.save_file(weights, ours)
    safetensors.torch.save_file(weights, theirs)
    torch.save(weights, pickled)
    os.sync()
    sides: Sides = {
        "varwire": lambda: touched(varwire.load_file(ours, "pt")),
        "safetensors, mapped and cloned": lambda: touched(
            owned(safetensors.torch.load_file(theirs))
        ),
        "safetensors with pread": lambda: touched(
            safetensors.torch.load_file(theirs, backend="pread")
        ),
        "torch.load": lambda: touched(torch.load(pickled)),
        "torch.load, mapped and cloned": lambda: touched(owned(torch.load(pickled, mmap=True))),
    }
    for work in sides.values():
        check(work(), weights)
    # A model is loaded into pages that are new to the process, not into those of the last run.
    return race(sides, tidy=lambda: ctypes.CDLL(None).malloc_trim(0))


def load_into(model: str, folder: Path) -> dict[str, float]:
    import transformers

    weights = weights_of(model)
    ours, theirs = folder / "m.vwf", folder / "m.safetensors"
    varwire.save_file(weights, ours)
    safetensors.torch.save_file(weights, theirs)
    os.sync()
    config = transformers.AutoConfig.from_pretrained(model)
    live = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def with_safetensors(backend: str) -> Callable[[], Any]:
        # The file has only one of the tied weights.
        return lambda: live.load_state_dict(
            safetensors.torch.load_file(theirs, backend=backend), strict=False
        )

    sides: Sides = {"varwire": lambda: varwire.load_into(live.state_dict(), ours)}
    for backend in SAFETENSORS_BACKENDS:
        sides[f"safetensors with {backend}"] = with_safetensors(backend)
    for work in sides.values():
        for tensor in live.state_dict().values():
            tensor.zero_()
        work()
        check({name: live.state_dict()[name] for name in weights}, weights)
    return race(sides)


def many(framework: str, peer: Any, make: Callable[[Any], Any]) -> dict[str, float]:
    generator = np.random.default_rng(0)
    tensors = {
        f"layers.{index}.weight": make(generator.standard_normal((16, 16), np.float32))
        for index in range(200)
    }
    sides: Sides = {
        "varwire": lambda: varwire.loads(varwire.dumps(tensors), framework),
        "safetensors": lambda: peer.load(peer.save(tensors)),
        "pickle 5": lambda: pickle.loads(pickle.dumps(tensors, 5)),
    }
    for work in sides.values():
        check(work(), tensors)
    return race(sides, run_count=10)


def broadcast_as(rank: int, model: str, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    weights = weights_of(model)
    live = owned(weights)

    def ours() -> None:
        varwire.distributed.broadcast(live, 0)
        dist.barrier()

    def one_by_one() -> None:
        for tensor in live.values():
            dist.broadcast(tensor, 0)
        dist.barrier()

    def all_at_once() -> None:
        for work in [dist.broadcast(tensor, 0, async_op=True) for tensor in live.values()]:
            work.wait()
        dist.barrier()

    sides: Sides = {
        "varwire": ours,
        "broadcasts in turn": one_by_one,
        "broadcasts at once": all_at_once,
    }
    for work in sides.values():
        for tensor in live.values() if rank == 1 else []:
            tensor.zero_()
        work()
        check(live, weights)
    times = race(sides, tidy=dist.barrier)
    if rank == 0:
        (folder / "times").write_text(json.dumps(times))
    dist.destroy_process_group()


def broadcast(model: str, folder: Path) -> Any:
    torch.multiprocessing.spawn(broadcast_as, (model, folder), nprocs=2)
    return json.loads((folder / "times").read_text())


def main() -> None:
    row, model = sys.argv[1:]
    rows: dict[str, Callable[[str, Path], Any]] = {
        "python.save": save,
        "python.load": load,
        "python.load_into": load_into,
        "python.many_numpy": lambda *_: many("np", safetensors.numpy, np.asarray),
        "python.many_torch": lambda *_: many("pt", safetensors.torch, torch.tensor),
        "python.broadcast": broadcast,
    }
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(rows[row](model, Path(folder))))


if __name__ == "__main__":
    main()
