"""Writes the golden frames and updates. Needs `pip install flatbuffers==26.12.11`.

The writer shares no code with the reader: what a file is expected to hold comes from its inputs.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from writer import invalid, stored, valid
from writer.updates import invalid as invalid_updates
from writer.updates import valid as valid_updates

VECTORS = Path(__file__).resolve().parent.parent / "vectors"


class GoldenFile(NamedTuple):
    # Its path below the folder that has its expected.json.
    name: str
    data: bytes
    # Its entry in expected.json.
    expected: dict[str, Any]


def frame_files() -> list[GoldenFile]:
    files = []
    for name, messages in valid.cases():
        data = b"".join(message.write() for message in messages)
        expected = {"messages": [message.expected() for message in messages]}
        files.append(GoldenFile(f"valid/{name}.vwf", data, expected))
    for case in invalid.cases():
        refusal = {"fault": case.fault, "why": case.why}
        files.append(GoldenFile(f"invalid/{case.name}.vwf", case.data, refusal))
    return files


def update_files() -> list[GoldenFile]:
    files = []
    for taken in valid_updates.cases():
        files.append(GoldenFile(f"valid/{taken.name}.vwf", taken.write(), {}))
    for refused in invalid_updates.cases():
        refusal = {"fault": refused.fault, "why": refused.why}
        files.append(GoldenFile(f"invalid/{refused.name}.vwf", refused.write(), refusal))
    return files


def write_folder(folder: Path, files: list[GoldenFile]) -> None:
    """Replaces the files of a folder, and its expected.json."""
    assert len({file.name for file in files}) == len(files), "two cases have one name"

    for stale in folder.glob("*/*.vwf"):
        stale.unlink()
    for file in files:
        path = folder / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)

    # A line for each file keeps diffs readable.
    lines = [f"{json.dumps(file.name)}: {json.dumps(file.expected)}" for file in files]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (folder / "expected.json").write_bytes(text.encode())

    total_len = sum(len(file.data) for file in files)
    print(f"{folder.name}: {len(files)} files, {total_len} bytes")


def main() -> None:
    write_folder(VECTORS / "frame", frame_files())
    write_folder(VECTORS / "patch", update_files())
    for name, data in stored.files():
        path = VECTORS / "stored" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


if __name__ == "__main__":
    main()
