"""The kernels in the emulator or on a GPU, behind one small interface."""

import ctypes
import mmap
import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
KERNELS = HERE.parents[1] / "codec/staging/kernels"
THREAD_COUNT = 512

CRC_JOB = np.dtype([("data", "u8"), ("len", "u4"), ("crc", "u4")])
COPY_JOB = np.dtype([("to", "u8"), ("from", "u8"), ("len", "u8")])
ENCODE_JOB = np.dtype(
    [
        ("data", "u8"),
        ("payload", "u8"),
        ("data_len", "u4"),
        ("payload_len", "u4"),
        ("layout", "u4"),
        ("unused", "u4"),
    ]
)
UNPACK_JOB = np.dtype(
    [
        ("data", "u8"),
        ("payload", "u8"),
        ("data_len", "u4"),
        ("payload_len", "u4"),
        ("data_crc", "u4"),
        ("payload_crc", "u4"),
        ("steps", "u4"),
        ("verdict", "u4"),
    ]
)
CHECK_PAYLOAD, DECODE_FIELDS, CHECK_DATA = 1, 2, 4
DONE, WRONG_PAYLOAD_CRC, INVALID_PAYLOAD, WRONG_DATA_CRC = 1, 2, 3, 4


class Emulator:
    def __init__(self, folder):
        library = folder / "kernels.so"
        subprocess.run([HERE / "build-emulator", library], check=True)
        self.library = ctypes.CDLL(str(library))

    def put(self, data, gap_len=0):
        """A copy of `data` that ends `gap_len` bytes before a page that faults, and its address."""
        usable_len = ((len(data) + gap_len) // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, usable_len + mmap.PAGESIZE), np.uint8)
        guard = ctypes.c_void_p(pages.ctypes.data + usable_len)
        no_access = 0
        assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, no_access) == 0

        end = usable_len - gap_len
        start = end - len(data)
        pages[start:end] = np.frombuffer(data, np.uint8)
        return pages[start:end], pages.ctypes.data + start

    def get(self, memory):
        return memory.tobytes()

    def run(self, kernel, jobs):
        """Runs a block for each of the jobs, and returns them with their results."""
        self.library.launch(self.library[kernel], ctypes.c_void_p(jobs.ctypes.data), len(jobs))
        return jobs


class Gpu:
    def __init__(self):
        import cupy

        self.cupy = cupy
        # Separate allocations let compute-sanitizer see the bounds of each.
        cupy.cuda.set_allocator(None)
        self.module = cupy.RawModule(path=str(KERNELS / "kernels.ptx"))

    def put(self, data, gap_len=0):
        """A copy of `data` that starts `gap_len` bytes into its allocation, and its address."""
        memory = self.cupy.asarray(np.frombuffer(bytes(gap_len) + data, np.uint8))
        return memory[gap_len:], memory.data.ptr + gap_len

    def get(self, memory):
        return memory.get().tobytes()

    def run(self, kernel, jobs):
        on_gpu = self.cupy.asarray(jobs.view(np.uint8))
        self.module.get_function(kernel)((len(jobs),), (THREAD_COUNT,), (on_gpu,))
        return on_gpu.get().view(jobs.dtype)
