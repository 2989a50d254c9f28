"""This build and the released one read each other's files."""

import json

import pytest

from tool import CURRENT, RELEASED, REPO, run

VECTORS = REPO / "format-spec/vectors"
INPUTS = ["paddle/brpc/unaligned_mix.brpc", "paddle/pir/model.pdiparams", "frame/valid/dtypes.vwf"]


@pytest.fixture(params=INPUTS)
def folder(request, tmp_path):
    (tmp_path / "in").write_bytes((VECTORS / request.param).read_bytes())
    return tmp_path


def variables_in(folder, name):
    """What the released tool says of each variable, apart from how it is stored."""
    [message] = json.loads(run(folder, f"inspect {name} --json", RELEASED).stdout)["messages"]
    for variable in message["variables"]:
        variable.pop("codecs", None)
        variable.pop("stored_bytes", None)
    return message["variables"]


@pytest.mark.parametrize("compression", ["none", "lz4", "auto"])
def test_the_released_tool_reads_pipes_and_unsealed_files(folder, compression):
    flags = f"--to frame --compress {compression}"
    piped = run(folder, f"convert in - {flags}").stdout
    run(folder, f"convert in out {flags} --unsealed")
    run(folder, f"shard in shards --mesh 2 --place shard:0 --compress {compression} --unsealed")

    run(folder, "diff in -", RELEASED, stdin=piped)
    run(folder, "diff in out", RELEASED)
    run(folder, "assemble whole.vwf shards/rank0.vwf shards/rank1.vwf", RELEASED)
    # Their metadata differs, since that tool keeps the key by which shards recognise each other.
    assert variables_in(folder, "whole.vwf") == variables_in(folder, "in")


def test_it_refuses_a_patch_by_naming_the_kind(folder):
    run(folder, "convert in base.vwf")
    run(folder, "delta base.vwf base.vwf patch.vwf --unsealed")

    refusal = run(folder, "inspect patch.vwf", RELEASED, status=1)

    assert b"unknown variable kind 3" in refusal.stderr


def test_it_refuses_a_sealed_file_by_naming_the_flag(folder):
    run(folder, "convert in out.vwf")

    refusal = run(folder, "inspect out.vwf", RELEASED, status=1)

    assert b"unknown required flag 1" in refusal.stderr


@pytest.mark.parametrize("compression", ["none", "lz4", "auto"])
def test_its_files_open(folder, compression):
    run(folder, f"convert in old.vwf --compress {compression}", RELEASED)
    run(folder, f"shard in shards --mesh 3 --place shard:0 --compress {compression}", RELEASED)

    run(folder, "verify old.vwf")
    run(folder, "diff in old.vwf")
    run(folder, "assemble whole.vwf shards")
    run(folder, "diff in whole.vwf")
    reports = [run(folder, "inspect old.vwf --json --stats", tool) for tool in (CURRENT, RELEASED)]
    assert json.loads(reports[0].stdout) == json.loads(reports[1].stdout)
