"""Regenerates shards.json and dist_attr.json by running real Paddle.

    python make_dist_vectors.py OUT_DIR PYTHON_WITH_2.6.2 PYTHON_WITH_3.3.1

One interpreter can hold only one release of Paddle, so this script runs dist_worker.py under each
and merges the results. It needs no Paddle itself.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from dist_cases import BUGS, Json

WORKER = Path(__file__).with_name("dist_worker.py")

SHARDS_NOTE = (
    "Every case was run. indices: row-major offsets into the global tensor, in local row-major "
    "order. zeros: the rank holds zeros of local_shape. "
    "unallocated: Paddle gave the local tensor no buffer. "
    "error: Paddle raised on that rank. The last rank of each case is outside the mesh. "
    "placements were asked for; placements_seen is what Paddle then reports. "
    "paddle_bug: a remark on a result that should not be copied. "
    "dims_mapping is derived from placements: for each tensor dim, its mesh axes, outermost first."
)
ATTRS_NOTE = (
    "Every case was run. set: what was assigned. "
    "fields: what the same Paddle parses back from hex. "
    "parsed_by: what each other Paddle parses from hex. enums: as exposed to Python."
)


def make_vectors(out_dir: Path, pythons: list[str]) -> None:
    versions = []
    shard_cases = []
    attr_cases = []
    enums = {}
    for python in pythons:
        results = run_worker(python, "--generate")
        version = results["paddle"]
        versions.append(version)
        shard_cases += results["shards"]
        attr_cases += results["attrs"]
        enums[version] = results["enums"]

    for python, version in zip(pythons, versions, strict=True):
        add_parsed_fields(attr_cases, python, version)
    add_bug_remarks(shard_cases)

    write(out_dir / "shards.json", {"note": SHARDS_NOTE}, shard_cases)
    write(out_dir / "dist_attr.json", {"note": ATTRS_NOTE, "enums": enums}, attr_cases)


def add_parsed_fields(cases: list[Json], python: str, version: str) -> None:
    """Records what one release of Paddle parses from each case, whichever release wrote it."""
    serialized = [case["hex"] for case in cases]
    parsed = run_worker(python, "--parse", *serialized)
    for case, fields in zip(cases, parsed, strict=True):
        if case["paddle"] == version:
            case["fields"] = fields
        else:
            parsed_by = case.setdefault("parsed_by", {})
            parsed_by[version] = fields


def add_bug_remarks(cases: list[Json]) -> None:
    for case in cases:
        for bug in BUGS:
            if bug.version == case["paddle"] and bug.case_name == case["name"]:
                case["paddle_bug"] = bug.remark


def run_worker(python: str, *args: str) -> Any:
    # -B keeps Python from leaving bytecode in the source tree.
    command = [python, "-B", str(WORKER), *args]
    output = subprocess.check_output(command, text=True)
    # Paddle may print lines of its own first.
    last_line = output.splitlines()[-1]
    return json.loads(last_line)


def write(path: Path, head: Json, cases: list[Json]) -> None:
    """Writes an object with the keys of `head`, then `cases`. A line for each keeps diffs short."""
    open_object = json.dumps(head).removesuffix("}")
    lines = [json.dumps(case, separators=(",", ":")) for case in cases]
    path.write_text(open_object + ', "cases": [\n' + ",\n".join(lines) + "\n]}\n")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    out_dir, *pythons = sys.argv[1:]
    make_vectors(Path(out_dir), pythons)


if __name__ == "__main__":
    main()
