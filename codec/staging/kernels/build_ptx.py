"""Compiles kernels.cu and prints its PTX, the assembly that a driver compiles for its own GPU.

It needs no GPU, only the version of NVRTC that .ci/requirements.txt names. That is the oldest that
varwire supports, because a driver refuses PTX from a toolkit that is newer than itself.
"""

import ctypes
import sys
from pathlib import Path

import nvidia.cuda_nvrtc

HERE = Path(__file__).resolve().parent
OPTIONS = [b"--std=c++17", b"--gpu-architecture=compute_70"]


def load_nvrtc() -> ctypes.CDLL:
    folder = Path(nvidia.cuda_nvrtc.__path__[0]) / "lib"
    # NVRTC opens this one by its bare name, which finds it only if it is loaded already.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.0"))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def c_strings(strings: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(strings))(*strings)


def fetch_text(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def main() -> None:
    nvrtc = load_nvrtc()
    # The headers are passed by name, so that the output does not depend on where they are.
    headers = sorted(HERE.glob("*.cuh"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        (HERE / "kernels.cu").read_bytes(),
        b"kernels.cu",
        len(headers),
        c_strings([header.read_bytes() for header in headers]),
        c_strings([header.name.encode() for header in headers]),
    )
    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), c_strings(OPTIONS)) != 0:
        sys.exit(fetch_text(nvrtc, program, "ProgramLog"))
    sys.stdout.write(fetch_text(nvrtc, program, "PTX"))


if __name__ == "__main__":
    main()
