"""The examples, the stubs and the command."""

import doctest
import inspect
import io
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import varwire
from helpers import REPO, run


def documented():
    """Each public thing that has a docstring."""
    things = {"varwire": varwire}
    for module in [varwire, varwire.distributed]:
        for name in module.__all__:
            thing = getattr(module, name)
            if callable(thing):
                things[name] = thing
            for member_name, member in vars(thing).items() if inspect.isclass(thing) else []:
                if inspect.isfunction(member) and member.__doc__ and member_name[0] != "_":
                    things[f"{name}.{member_name}"] = member
    return things


@pytest.fixture(scope="module")
def group_of_one():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.usefixtures("group_of_one")
@pytest.mark.parametrize("name", documented())
def test_each_docstring_has_an_example_that_holds(name):
    names = {"io": io, "np": np, "socket": socket, "torch": torch, "varwire": varwire}
    text = inspect.getdoc(documented()[name])
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    )
    assert outcome.attempted > 0 and outcome.failed == 0


@pytest.mark.usefixtures("group_of_one")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_in_the_manual_runs(page):
    blocks = (REPO / page).read_text().split("```python\n")[1:]
    assert blocks
    names = {}
    for block in blocks:
        exec(block.split("```")[0], names)


def test_the_stubs_are_those_of_the_extension():
    # Before Python 3.12, the buffer protocol has no method.
    Path("allowed").write_text("varwire._varwire.Bytes.__buffer__")
    flags = ["--allowlist", "allowed", "--ignore-unused-allowlist"]
    run(sys.executable, "-m", "mypy.stubtest", *flags, "varwire._varwire")


def test_the_package_brings_the_command():
    command = Path(sys.executable).with_name("varwire")
    assert run(command, "--version") == f"varwire {varwire.__version__}\n"
    run(command, "ls", "absent.vwf", status=1)
    run(command, "--no-such-flag", status=2)
