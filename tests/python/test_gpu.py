"""Tensors on GPUs, against the stand-in for the CUDA driver."""

import os
import sys

import pytest

from helpers import HERE, run


def test_gpu_tensors_go_through_staging():
    stand_in = os.environ.get("VARWIRE_CUDA_STAND_IN")
    if stand_in is None:
        pytest.skip("VARWIRE_CUDA_STAND_IN does not name the stand-in's library")
    os.symlink(stand_in, "libcuda.so.1")
    run(
        sys.executable,
        HERE / "on_stand_in.py",
        LD_LIBRARY_PATH=os.getcwd(),
        GLOO_SOCKET_IFNAME="lo",
    )
