"""Runs the builds of the tool that `.ci/checkpoints` has made."""

import os
import subprocess
from pathlib import Path

CURRENT = os.environ["VARWIRE"]
RELEASED = os.environ["RELEASED_VARWIRE"]
REPO = Path(__file__).resolve().parents[2]


def run(folder, line, program=CURRENT, status=0, stdin=b""):
    """Runs the tool in `folder` with the words of `line`, and checks its exit status."""
    result = subprocess.run([program, *line.split()], cwd=folder, input=stdin, capture_output=True)
    assert result.returncode == status, f"{line}: {result.stderr.decode()}"
    return result
