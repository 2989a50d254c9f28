"""Writes the tables of the small floats, as ml_dtypes has them. Needs `pip install ml_dtypes`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

OUTPUT = Path(__file__).resolve().parent.parent / "vectors" / "floats.json"

# What ml_dtypes calls each dtype.
PEER_NAMES = {
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f4e2m1": "float4_e2m1fn",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
}


def to_json(value: float) -> float | str:
    """A number as `varwire inspect --json` spells it."""
    if math.isnan(value):
        return "NaN"
    return value if math.isfinite(value) else str(value)


def values_of(peer_type: Any) -> list[float]:
    """The value of each bit pattern, in order."""
    patterns = np.arange(2 ** ml_dtypes.finfo(peer_type).bits, dtype=np.uint8)
    return [float(value) for value in patterns.view(peer_type)]


def hard_to_round(values: list[float]) -> list[float]:
    """Each tie between two neighbours, and what lies at the ends of the range, with either sign."""
    sizes = sorted({abs(value) for value in values if math.isfinite(value)})
    # The number that would come next if the range went on decides what overflows.
    sizes.append(2 * sizes[-1] - sizes[-2])
    ties = [(below + above) / 2 for below, above in zip(sizes, sizes[1:])]

    near_ends = [0.0, math.inf]
    for tie in (ties[0], ties[-1]):
        for direction in (0.0, math.inf):
            near_ends.append(float(np.nextafter(np.float32(tie), np.float32(direction))))
    negated = [-size for size in [*near_ends, ties[0], ties[-1]]]
    return ties + near_ends + negated


def table_of(dtype: str) -> dict[str, Any]:
    peer_type = getattr(ml_dtypes, PEER_NAMES[dtype])
    values = values_of(peer_type)

    rounding = []
    # Nothing in varwire rounds to a power of two.
    if dtype != "f8e8m0":
        for number in hard_to_round(values):
            rounded = float(np.float32(number).astype(peer_type))
            rounding.append([to_json(number), to_json(rounded)])
    return {"values": [to_json(value) for value in values], "rounding": rounding}


def main() -> None:
    # A line for each dtype keeps diffs readable.
    lines = [f"{json.dumps(dtype)}: {json.dumps(table_of(dtype))}" for dtype in PEER_NAMES]
    OUTPUT.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    main()
