"""pip installs the package from each place that the manual names."""

import sys
import zipfile
from pathlib import Path

import pytest

from helpers import REPO, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    # The builds share their dependencies, and optimising them would show nothing more.
    folder = tmp_path_factory.mktemp("target")
    return {"CARGO_TARGET_DIR": str(folder), "MATURIN_PEP517_ARGS": "--profile dev"}


def check_install(source, settings):
    run(sys.executable, "-m", "venv", "fresh")
    run("fresh/bin/pip", "install", source, **settings)
    run(
        "fresh/bin/python",
        "-c",
        "import numpy, varwire; varwire.save_file({'weights': numpy.ones(2)}, 'm.vwf')",
    )
    assert "weights" in run("fresh/bin/varwire", "ls", "m.vwf")


def test_from_the_checkout(settings):
    check_install(REPO, settings)


def test_from_a_wheel(settings):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", REPO, **settings)
    (wheel,) = Path().glob("varwire-*-cp311-abi3-*.whl")
    assert {"varwire/py.typed", "varwire/_varwire.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    check_install(wheel, settings)


def test_from_a_git_url(settings):
    check_install(f"git+{REPO.as_uri()}", settings)
