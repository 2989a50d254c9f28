"""Writes the golden frames and their expected.json. Needs `pip install flatbuffers==26.12.11`.

The writer shares no code with the reader: what a file is expected to hold comes from its inputs.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from writer import invalid, valid

VECTORS = Path(__file__).resolve().parent.parent / "vectors" / "frame"


class GoldenFile(NamedTuple):
    # Its path below `VECTORS`.
    name: str
    data: bytes
    # Its entry in expected.json.
    expected: dict[str, Any]


def golden_files() -> list[GoldenFile]:
    files = []
    for name, messages in valid.cases():
        data = b"".join(message.write() for message in messages)
        expected = {"messages": [message.expected() for message in messages]}
        files.append(GoldenFile(f"valid/{name}.vwf", data, expected))
    for case in invalid.cases():
        refusal = {"fault": case.fault, "why": case.why}
        files.append(GoldenFile(f"invalid/{case.name}.vwf", case.data, refusal))

    assert len({file.name for file in files}) == len(files), "two cases have one name"
    return files


def main() -> None:
    files = golden_files()

    for stale in VECTORS.glob("*/*.vwf"):
        stale.unlink()
    for file in files:
        path = VECTORS / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)

    # A line for each file keeps diffs readable.
    lines = [f"{json.dumps(file.name)}: {json.dumps(file.expected)}" for file in files]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (VECTORS / "expected.json").write_bytes(text.encode())

    total_len = sum(len(file.data) for file in files)
    print(f"{len(files)} files, {total_len} bytes")


if __name__ == "__main__":
    main()
