"""Writes the golden frames and their expected.json. Needs `pip install flatbuffers==26.12.11`.

The writer shares no code with the reader: what a file is expected to hold comes from its inputs.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from writer import invalid, valid

VECTORS = Path(__file__).resolve().parent.parent / "vectors" / "frame"


def main() -> None:
    files: list[tuple[str, bytes, dict[str, Any]]] = []
    for name, messages in valid.cases():
        data = b"".join(message.write() for message in messages)
        files.append((f"valid/{name}.vwf", data, {"messages": [m.expected() for m in messages]}))
    for name, fault, why, data in invalid.cases():
        files.append((f"invalid/{name}.vwf", data, {"fault": fault, "why": why}))
    assert len({name for name, _, _ in files}) == len(files), "two cases have one name"

    for stale in VECTORS.glob("*/*.vwf"):
        stale.unlink()
    for name, data, _ in files:
        (VECTORS / name).parent.mkdir(parents=True, exist_ok=True)
        (VECTORS / name).write_bytes(data)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, _, entry in files)
    (VECTORS / "expected.json").write_bytes(f"{{\n{lines}\n}}\n".encode())
    print(f"{len(files)} files, {sum(len(data) for _, data, _ in files)} bytes")


if __name__ == "__main__":
    main()
