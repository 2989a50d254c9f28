"""Reads every golden frame and applies every golden update; exits 1 if any is not as expected."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path

from apply_patch import apply_update
from basics import FrameError, Json
from read_frame import read_frames, summarize

VECTORS = Path(__file__).resolve().parent.parent / "vectors"


def frame_difference(data: bytes, expected: Json) -> str | None:
    """How the reader's result differs from what is expected, if it does.

    `expected` has the `messages` of a valid file, or the `fault` of an invalid one and `why`.
    """
    try:
        messages = summarize(read_frames(data))
    except FrameError as error:
        return fault_difference(error, expected)

    if "fault" in expected:
        return f"accepted, but expected {expected['fault']}: {expected['why']}"
    if messages != expected["messages"]:
        return f"read {json.dumps(messages)}, but expected {json.dumps(expected['messages'])}"
    return None


def update_difference(data: bytes, expected: Json) -> str | None:
    """How the result of applying a file's second frame to its first differs, if it does.

    `expected` has the `fault` of an update that is refused. Otherwise a third frame is the result.
    """
    try:
        messages = read_frames(data)
    except FrameError as error:
        return f"{error.fault} ({error}), but expected valid frames"
    frame_count = 2 if "fault" in expected else 3
    if len(messages) != frame_count:
        return f"{len(messages)} frames, but expected {frame_count}"

    try:
        result = apply_update(messages[0], messages[1])
    except FrameError as error:
        return fault_difference(error, expected)

    if "fault" in expected:
        return f"applied, but expected {expected['fault']}: {expected['why']}"
    if result != messages[2]:
        made, wanted = summarize([result, messages[2]])
        return f"made {json.dumps(made)}, but expected {json.dumps(wanted)}"
    return None


def fault_difference(error: FrameError, expected: Json) -> str | None:
    if error.fault == expected.get("fault"):
        return None
    return f"{error.fault} ({error}), but expected {expected.get('fault', 'no fault')}"


def check_folder(folder: Path, check: Callable[[bytes, Json], str | None]) -> list[str]:
    """A line for each file of a folder that is not as its expected.json says."""
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*.vwf")}

    problems = []
    for name in files | expected.keys():
        problem: str | None
        if name not in expected:
            problem = "not in expected.json"
        elif name not in files:
            problem = "missing"
        else:
            problem = check((folder / name).read_bytes(), expected[name])
        if problem is not None:
            problems.append(f"{folder.name}/{name}: {problem}")
    return problems


def main() -> int:
    checks = {VECTORS / "frame": frame_difference, VECTORS / "patch": update_difference}
    file_count = 0
    problems = []
    for folder, check in checks.items():
        file_count += len(list(folder.rglob("*.vwf")))
        problems += check_folder(folder, check)

    for line in sorted(problems):
        print(line, file=sys.stderr)
    print(f"{file_count} golden files, {len(problems)} differences")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
