"""Runs the reference reader on every golden frame; exits 1 if any differs from expected.json."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from basics import FrameError, Json
from read_frame import read_frames, summarize

VECTORS = Path(__file__).resolve().parent.parent / "vectors" / "frame"


def difference(data: bytes, expected: Json) -> str | None:
    """How the reader's result differs from what is expected, if it does.

    `expected` has the `messages` of a valid file, or the `fault` of an invalid one and `why`.
    """
    try:
        messages = summarize(read_frames(data))
    except FrameError as error:
        if error.fault == expected.get("fault"):
            return None
        return f"{error.fault} ({error}), but expected {expected.get('fault', 'no fault')}"

    if "fault" in expected:
        return f"accepted, but expected {expected['fault']}: {expected['why']}"
    if messages != expected["messages"]:
        return f"read {json.dumps(messages)}, but expected {json.dumps(expected['messages'])}"
    return None


def main() -> int:
    expected = json.loads((VECTORS / "expected.json").read_text(encoding="utf-8"))
    files = {path.relative_to(VECTORS).as_posix() for path in VECTORS.rglob("*.vwf")}

    problems = []
    for name in files | expected.keys():
        problem: str | None
        if name not in expected:
            problem = "not in expected.json"
        elif name not in files:
            problem = "missing"
        else:
            problem = difference((VECTORS / name).read_bytes(), expected[name])
        if problem is not None:
            problems.append(f"{name}: {problem}")

    for line in sorted(problems):
        print(line, file=sys.stderr)
    print(f"{len(files)} golden files, {len(problems)} differences")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
