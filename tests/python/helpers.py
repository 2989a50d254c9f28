"""What several of the tests use."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch

import varwire

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]


def bits(tensor):
    """The bytes of a tensor in row-major order, as its own framework gives them."""
    if isinstance(tensor, torch.Tensor):
        return tensor.detach().contiguous().flatten().view(torch.uint8).numpy().tobytes()
    return np.asarray(tensor).tobytes()


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert bits(found[name]) == bits(tensor), name


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def weights(step=0):
    """A small model, of which each step changes a few values."""
    model = {"embed": noise(700, 512), "head": noise(40, 30, seed=1), "ids": np.arange(9)}
    for earlier in range(step):
        model["embed"][earlier::100, earlier] += 1
        model["head"][earlier, 3] *= 2
    return model


def blank(tensors):
    return {name: np.zeros_like(tensor) for name, tensor in tensors.items()}


@contextlib.contextmanager
def fails(kind, variable=None):
    with pytest.raises(varwire.Error) as caught:
        yield caught
    assert caught.value.kind == kind, caught.value
    assert variable is None or caught.value.variable == variable, caught.value


def run(*command, status=0, **env):
    words = [str(word) for word in command]
    result = subprocess.run(
        words, capture_output=True, text=True, env=os.environ | env, timeout=900
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def tool(line, status=0):
    return run(sys.executable, "-m", "varwire", *line.split(), status=status)


def script(source):
    return run(sys.executable, "-c", textwrap.dedent(source))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
