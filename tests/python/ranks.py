"""One of four processes of a gloo group. `test_distributed.py` starts them."""

import contextlib
import datetime
import sys
import time
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor

import varwire
from helpers import assert_same, fails, weights
from varwire.distributed import broadcast, recv, reshard, send

SERVERS = [2, 3]


def model_at(step):
    return {name: torch.from_numpy(array) for name, array in weights(step).items()}


def blank():
    return {name: torch.zeros_like(tensor) for name, tensor in model_at(0).items()}


class Unlistable(dict):
    def items(self):
        raise ZeroDivisionError


def check_send(rank):
    many = {str(index): torch.full((index * 500,), index) for index in range(120)}
    if rank == 0:
        send(many, 1)
        send(model_at(0), 1)
        send(model_at(1), 1, base=model_at(0))
        send(model_at(3), 1, base=model_at(2))
        send(many, 1)
        send(many, 1)
        send(varwire.Message(name="last"), 1)
    if rank == 1:
        assert_same(recv(0), many)
        model = blank()
        recv(0, into=model)
        recv(0, into=model)
        # A message that is refused leaves the group in step.
        with fails("wrong_base"):
            recv(0, into=model)
        with fails("unknown_name"):
            recv(0, into=model)
        with pytest.raises(ZeroDivisionError):
            recv(0, into=Unlistable())
        assert_same(model, model_at(1))
        assert recv(0).name == "last"


def check_large_tied_and_strided_tensors(rank):
    def model(fill):
        tied, small = fill(9_000_000), fill(50_000)
        names = {"embed": tied, "a": small, "b": small, "head": tied, "turned": fill(600, 500)}
        return names | {f"tiny{index}": fill(500) for index in range(3000)} | {"end": fill(70_000)}

    torch.manual_seed(0)
    sent = model(torch.randn)
    sent["turned"] = sent["turned"].T.contiguous().T
    untied = {name: torch.zeros(tensor.shape) for name, tensor in sent.items()}
    tensors = [sent, model(torch.zeros), untied, model(torch.ones)][rank]
    broadcast(tensors, 0)
    assert_same(tensors, sent)


def check_many_long_indexes(rank):
    """Row ids come before all values, so there are more long pieces at once than a round has."""
    ids = torch.arange(17_000)
    sent = {
        str(index): varwire.SelectedRows(ids.byte(), ids + index, 20_000) for index in range(300)
    }
    if rank == 0:
        send(sent, 1)
    if rank == 1:
        found = recv(0)
        assert all(torch.equal(found[name].rows, sent[name].rows) for name in sent)


def check_long_values_of_each_kind(rank):
    torch.manual_seed(0)
    ids = torch.arange(40_000)
    sent = {
        "words": varwire.LoDTensor(torch.randn(40_000), [list(range(40_001))]),
        "empty": torch.ones(0),
        "rows": varwire.SelectedRows(torch.randn(40_000, 2), ids, 40_000),
        "mask": ids.repeat(9) % 3 == 0,
    }
    if rank == 0:
        send(sent, 1)
    if rank == 1:
        assert varwire.dumps(recv(0)) == varwire.dumps(sent)


def check_that_a_rank_that_refuses_still_passes_a_broadcast_on(rank):
    """Rank 3 gets it from rank 1, which has begun to receive `last` when it finds the fault."""
    long = torch.ones(500_000)
    sent = {"first": long, "a": torch.ones(9), "b": torch.zeros(9), "last": 2 * long}
    for misfit, kind in [("tie", "ties_differ"), ("shape", "shape_mismatch")]:
        tensors = sent if rank == 0 else {name: 7 + tensor for name, tensor in sent.items()}
        if rank == 1:
            tensors["b"] = tensors["a"] if misfit == "tie" else torch.ones(1)
            with fails(kind, "b"):
                broadcast(tensors, 0)
        else:
            broadcast(tensors, 0)
            assert_same(tensors, sent)


def check_broadcast(rank):
    model = model_at(0) if rank == 1 else blank()
    broadcast(model, 1)
    assert_same(model, model_at(0))

    group = dist.new_group([1, 3])
    if rank == 1:
        broadcast(model_at(1), 1, group, base=model)
    if rank == 3:
        broadcast(model, 1, group)
        assert_same(model, model_at(1))
    if rank == 0:
        broadcast(model, 1, group)
        assert_same(model, model_at(0))


def check_that_a_source_may_be_a_target():
    first, second = torch.zeros(5000), torch.ones(5000)
    reshard({"a": first, "b": second}, {"a": second, "b": first})
    assert first.eq(1).all() and second.eq(0).all()


def spread(tensors, mesh, placements_of):
    """Each rank cuts its own shards, with PyTorch's rules."""
    return {
        name: distribute_tensor(tensor, mesh, placements_of(tensor), src_data_rank=None)
        for name, tensor in tensors.items()
    }


def local(tensors):
    return {name: tensor.to_local() for name, tensor in tensors.items()}


def check_dtensors():
    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("dp", "tp"))
    whole = torch.arange(35.0).reshape(7, 5)
    for placements in [[Shard(0), Shard(0)], [Replicate(), Shard(1)], [Shard(1), Shard(0)]]:
        tensor = distribute_tensor(whole, mesh, placements)
        for wire in ["frame", "brpc"]:
            found = varwire.loads(varwire.dumps({"w": tensor}, wire=wire))["w"].to_torch(mesh)
            assert torch.equal(found.full_tensor(), whole), (placements, wire)

        gathered = {"w": torch.zeros(7, 5)}
        reshard({"w": tensor}, gathered)
        assert torch.equal(gathered["w"], whole)

    terms = dist.tensor.DTensor.from_local(whole, mesh, [Partial(), Partial()])
    reshard({"w": terms}, gathered)
    assert torch.equal(gathered["w"], 4 * whole)
    gathered["w"].zero_()
    reshard({"w": terms}, gathered, base={"w": terms})
    assert torch.equal(gathered["w"], 4 * whole)


def check_reshard(rank, versions):
    """Four trainers have rows, and two of them serve columns."""
    trainers = DeviceMesh("cpu", [0, 1, 2, 3])
    servers = DeviceMesh("cpu", SERVERS)

    def columns_of(tensors):
        return spread(tensors, servers, lambda tensor: [Shard(tensor.dim() - 1)])

    served = None
    if rank in SERVERS:
        served = columns_of(
            {name: torch.zeros_like(tensor) for name, tensor in versions[0].items()}
        )
    base = None
    for version in versions:
        shards = spread(version, trainers, lambda _tensor: [Shard(0)])
        reshard(shards, served, base=base)
        base = shards
        if served:
            assert_same(local(served), local(columns_of(version)))


def check_that_a_misfit_leaves_no_rank_waiting(rank):
    with fails("shape_mismatch", "w"):
        reshard(
            {"w": torch.ones(2)} if rank == 0 else None, {"w": torch.ones(3)} if rank == 3 else None
        )
    with fails("misuse", "w") if rank == 3 else contextlib.nullcontext():
        reshard({"w": torch.ones(2, 2)}, {"w": torch.ones(2, 2).T} if rank == 3 else None)

    with pytest.raises(TypeError) if rank == 0 else fails("call_failed"):
        broadcast({"w": None if rank == 0 else torch.ones(1)}, 0)
    with pytest.raises(TypeError):
        # Rank 3 comes late, so that rank 1 must keep its word of the failure for it.
        time.sleep(0.5 if rank == 3 else 0)
        broadcast({"w": None}, 0)
    with fails("misuse" if rank == 0 else "call_failed"):
        reshard({"w": torch.ones(1)}, None, base={} if rank == 0 else None)
    tied = torch.zeros(1)
    with fails("ties_differ"):
        reshard({"a": torch.ones(1), "b": torch.zeros(1)}, {"a": tied, "b": tied})


def check_that_a_sender_that_fails_midway_says_so(rank):
    class Failing:
        def __init__(self, encoding):
            self.rounds = [encoding.take(1 << 20)]
            self.is_finished = False

        def take(self, _len):
            if not self.rounds:
                raise MemoryError
            return self.rounds.pop()

    tensors = {"w": torch.ones(1 << 20)}
    encode = varwire._varwire.encode
    failing = mock.patch("varwire._varwire.encode", lambda *arguments: Failing(encode(*arguments)))
    with failing, pytest.raises(MemoryError) if rank == 0 else fails("call_failed"):
        broadcast(tensors, 0)


def main(rank, store, *paths):
    timeout = datetime.timedelta(seconds=240)
    dist.init_process_group("gloo", f"file://{store}", timeout, world_size=4, rank=rank)
    if paths:
        check_reshard(rank, [varwire.load_file(path, "pt") for path in paths])
    else:
        check_send(rank)
        check_many_long_indexes(rank)
        check_long_values_of_each_kind(rank)
        check_broadcast(rank)
        check_that_a_rank_that_refuses_still_passes_a_broadcast_on(rank)
        check_large_tied_and_strided_tensors(rank)
        check_dtensors()
        check_that_a_source_may_be_a_target()
        check_that_a_misfit_leaves_no_rank_waiting(rank)
        check_that_a_sender_that_fails_midway_says_so(rank)
        check_reshard(rank, [model_at(step) for step in range(3)])
    dist.barrier()
    dist.destroy_process_group()


main(int(sys.argv[1]), *sys.argv[2:])
