"""Each command stays under 160 MiB on a model of 3 GiB."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from tool import CURRENT

MAX_RESIDENT_LEN = 160 << 20
COLUMN_COUNT = 8192
# A table of 1 GiB, and 64 layers of 32 MiB.
ROW_COUNTS = {"embed": 65536} | {f"layers.{number}.weight": 2048 for number in range(64)}

# Each line can use what earlier ones have written, until the path beside it is removed.
STEPS = [
    ("ls model.safetensors", None),
    ("inspect model.safetensors --stats", None),
    ("convert model.safetensors frames/ --compress auto --max-file-size 1GB", None),
    ("verify frames", None),
    ("inspect frames --roundtrip", None),
    ("diff model.safetensors frames --atol 0.001", None),
    ("convert frames part.vwf --slice embed=:,0:4096 --compress auto", "part.vwf"),
    ("convert frames raw.vwf --unsealed", None),
    ("verify raw.vwf", "raw.vwf"),
    ("shard frames eight --mesh 8 --place shard:1 --compress auto", "frames"),
    ("reshard eight many --mesh 20,2 --place shard:0,shard:1 --compress auto", "eight"),
    ("assemble back/ many", "many"),
    ("diff model.safetensors back", "back"),
]

MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss << 10)
sys.exit(status != 0)
"""


def write_model(path):
    header = {}
    start = 0
    for name, row_count in ROW_COUNTS.items():
        end = start + 2 * row_count * COLUMN_COUNT
        header[name] = {
            "dtype": "BF16",
            "shape": [row_count, COLUMN_COUNT],
            "data_offsets": [start, end],
        }
        start = end
    assert start == 3 << 30

    weights = np.random.default_rng(0).normal(0, 0.02, 2048 * COLUMN_COUNT).astype("<f4")
    bf16 = weights.view("<u2")[1::2]
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shift in range(start // bf16.nbytes):
            file.write(np.roll(bf16, shift).tobytes())


def peak_resident_len(folder, line):
    """Linux starts a child's peak at its parent's size, so a small parent comes in between."""
    result = subprocess.run(
        [sys.executable, "-Sc", MEASURE, CURRENT, *line.split()], cwd=folder, capture_output=True
    )
    assert result.returncode == 0, f"{line}: {result.stderr.decode()}"
    return int(result.stdout.split()[-1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    write_model(folder / "model.safetensors")
    yield folder
    shutil.rmtree(folder)


def check(folder, line):
    start = time.monotonic()
    peak_len = peak_resident_len(folder, line)
    print(f"\n{peak_len >> 20:4} MiB {time.monotonic() - start:5.1f} s  {line}", end="")
    assert peak_len < MAX_RESIDENT_LEN, line


def test_the_commands_for_files(folder):
    for line, finished in STEPS:
        check(folder, line)
        if finished is not None:
            subprocess.run(["rm", "-r", folder / finished], check=True)


def test_delta_and_apply(folder):
    shutil.copy(folder / "model.safetensors", folder / "new.safetensors")
    values = np.memmap(folder / "new.safetensors", np.uint8)[-(3 << 30) :]
    # The table's patch is larger than the bound on memory, and the last layer goes whole.
    values[: 1 << 30 : 2] += 1
    values[1 << 30 :: 1001] += 1
    values[-(32 << 20) :] = np.random.default_rng(1).integers(256, size=32 << 20, dtype=np.uint8)
    del values

    check(folder, "delta model.safetensors new.safetensors step.vwf")
    check(folder, "apply model.safetensors step.vwf --output patched/")
    check(folder, "diff new.safetensors patched")
    subprocess.run(["rm", "-r", "new.safetensors", "patched"], cwd=folder, check=True)


def test_send(folder):
    serve = [CURRENT, "serve", "--max-stored", str(4 << 30)]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            endpoint = server.stdout.readline().split()[-1]
            check(folder, f"send {endpoint} model.safetensors --wire frame --timeout 120")
        finally:
            server.kill()
