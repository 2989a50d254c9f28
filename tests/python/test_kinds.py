"""LoD tensors, selected rows and dist tensors."""

import json
import socket
import subprocess
import time

import numpy as np
import pytest
import torch

import varwire
from helpers import REPO, free_port, noise, tool

WIRES = ["frame", "brpc"]


def round_trip(tensor, wire, framework="np"):
    return varwire.loads(varwire.dumps({"w": tensor}, wire=wire), framework)["w"]


@pytest.mark.parametrize("wire", WIRES)
def test_a_jagged_tensor_is_a_lod_tensor(wire):
    parts = [torch.randn(length, 3) for length in [2, 0, 4]]
    found = round_trip(torch.nested.nested_tensor(parts, layout=torch.jagged), wire)

    assert found.lod == [[0, 2, 2, 6]]
    assert [part.tolist() for part in found.to_torch().unbind()] == [
        part.tolist() for part in parts
    ]


@pytest.mark.parametrize("wire", WIRES)
def test_a_sparse_gradient_is_selected_rows(wire):
    table = torch.nn.Embedding(10, 4, sparse=True)
    (table(torch.tensor([7, 0, 7])) * torch.randn(3, 4)).sum().backward()

    found = round_trip(table.weight.grad, wire, "pt")

    assert (found.rows.tolist(), found.height) == ([7, 0, 7], 10)
    assert torch.equal(found.to_torch().to_dense(), table.weight.grad.to_dense())


@pytest.mark.parametrize("wire", WIRES)
def test_a_dist_tensor_keeps_its_sharding(wire):
    placements = [varwire.Placement("shard", 1), varwire.Placement("partial", reduction="max")]
    sharding = varwire.Sharding([4, 5, 6, 7], placements, [2, 2], ["tp", "dp"])

    found = round_trip(varwire.DistTensor(noise(3, 2), [3, 5], sharding, 6), wire)

    assert (found.sharding, found.global_shape, found.rank) == (sharding, [3, 5], 6)


def test_shards_agree_with_the_tool():
    whole = noise(5, 2)
    by_rows = varwire.Sharding([0, 1], [varwire.Placement("shard")])
    for rank, rows in enumerate([whole[:3], whole[3:]]):
        varwire.save_file({"w": varwire.DistTensor(rows, [5, 2], by_rows, rank)}, f"{rank}.vwf")

    tool("assemble whole.vwf 0.vwf 1.vwf")

    assert varwire.load_file("whole.vwf")["w"].tolist() == whole.tolist()


def test_the_tool_sees_lod_and_rows():
    tensors = {
        "words": varwire.LoDTensor(noise(5), [[0, 1, 2], np.array([0, 2, 5])]),
        "rows": varwire.SelectedRows(noise(2, 3), np.array([7, 0], "i4"), 10),
    }
    varwire.save_file(tensors, "kinds.vwf")
    report = tool("inspect kinds.vwf --json")

    words, rows = json.loads(report)["messages"][0]["variables"]
    assert (words["kind"], rows["kind"], rows["height"]) == ("dense", "selected_rows", 10)
    assert varwire.load_file("kinds.vwf")["words"].lod == [[0, 1, 2], [0, 2, 5]]


def test_a_kind_that_is_not_valid_is_named():
    by_rows = varwire.Sharding([0, 1], [varwire.Placement("shard")])
    for tensor in [
        varwire.LoDTensor(noise(5), [[0, 2, 4]]),
        varwire.SelectedRows(noise(2, 3), [1], 10),
        varwire.DistTensor(noise(3), [9], by_rows, 0),
    ]:
        with pytest.raises(varwire.Error) as caught:
            varwire.dumps({"w": tensor})
        assert caught.value.variable == "w"


def test_a_format_that_has_no_lod_does_not_drop_it():
    with pytest.raises(varwire.Error, match='"w"; write a frame$'):
        varwire.save_file({"w": varwire.LoDTensor(noise(2), [[0, 2]])}, "model.safetensors")


def connect(port):
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.2)
    raise TimeoutError("the stage never listened")


def test_a_stock_paddle_stage_is_called_and_calls_back():
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        arguments = ["--port", str(port), "--previous", str(listener.getsockname()[1])]
        stage = subprocess.Popen([REPO / "tools/paddle-oracle/run", "stock.py", *arguments])
        try:
            with connect(port) as forward:
                # It listens before it has registered its message, and nothing says when it has.
                time.sleep(5)
                writer = varwire.Writer(forward, wire="brpc")
                writer.write({"x": noise(3, 2)}, name="forward", microbatch=2)
                assert varwire.Reader(forward).read().is_reply

                with listener.accept()[0] as backward:
                    request = varwire.Reader(backward).read()
                    varwire.Writer(backward, wire="brpc").write({}, reply_to=request)
                with pytest.raises(varwire.Error):
                    writer.write({"x": noise(3, 2)}, name="forward", recv=["y"], microbatch=2)
                assert stage.poll() is None
        finally:
            stage.kill()
            stage.wait()

    assert request.name == "backward"
    assert request["y"].tolist() == (2 * noise(3, 2)).tolist()
    assert request["microbatch_id"].tolist() == [2]
