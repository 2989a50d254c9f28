"""Making, checking and applying patches."""

import io
import socket

import numpy as np
import pytest
import torch

import varwire
from helpers import REPO, assert_same, blank, fails, tool, weights


def step_patch(step):
    return varwire.delta(weights(step - 1), weights(step))


def test_a_patch_is_small_and_is_applied_in_place():
    model = weights()
    embed = model["embed"]

    outcomes = varwire.apply(model, step_patch(1))

    assert len(step_patch(1)) < 1000
    assert outcomes == {"embed": "changed", "head": "changed", "ids": "unchanged"}
    assert model["embed"] is embed
    assert_same(model, weights(1))
    assert varwire.apply(model, step_patch(1))["embed"] == "already_new"


def test_a_wrong_base_changes_nothing():
    model = weights() | {"head": weights(2)["head"]}
    with fails("wrong_base", "head"):
        varwire.apply(
            model, varwire.delta(weights(), weights(1) | {"new": np.ones(1)}), restructure=True
        )
    assert_same(model, weights() | {"head": weights(2)["head"]})


def test_the_two_steps_can_be_taken_apart():
    model = weights()
    checked = varwire.check(model, step_patch(1))
    assert_same(model, weights())
    checked.commit()
    assert_same(model, weights(1))
    with fails("misuse"):
        checked.commit()


def test_tensors_are_added_removed_and_reshaped_in_a_dict():
    model = {name: torch.from_numpy(array) for name, array in weights().items()}
    new = {"embed": model["embed"] + 1, "head": torch.ones(3), "bias": torch.ones(2)}

    outcomes = varwire.apply(model, varwire.delta(model, new), restructure=True)

    assert outcomes == {"embed": "changed", "head": "replaced", "bias": "added", "ids": "removed"}
    assert_same(model, new)


def test_a_change_that_would_not_reach_a_module_is_refused():
    layer = torch.nn.Linear(2, 2)
    before = layer.weight.clone()
    patch = varwire.delta(layer.state_dict(), torch.nn.Linear(2, 3).state_dict())

    with fails("shape_mismatch"):
        varwire.apply(dict(layer.state_dict()), patch)
    assert torch.equal(layer.weight, before)


def test_tied_weights_are_changed_once():
    def tied(step):
        return dict.fromkeys(["embed", "head"], weights(step)["embed"])

    model = tied(0)
    varwire.apply(model, varwire.delta(tied(0), tied(1)))
    assert_same(model, tied(1))


def test_merged_patches_catch_up():
    model = weights()
    varwire.apply(model, varwire.merge(*map(step_patch, [1, 2, 3])))
    assert_same(model, weights(3))
    with fails("wrong_base"):
        varwire.merge(step_patch(2), step_patch(1))


def test_patches_agree_with_the_tool():
    for step in range(3):
        varwire.save_file(weights(step), f"{step}.vwf")
    with open("ours.vwf", "wb") as file:
        file.write(step_patch(1))
    tool("apply 0.vwf ours.vwf --output out.vwf")
    tool("delta 1.vwf 2.vwf theirs.vwf")

    model = varwire.load_file("out.vwf")
    varwire.apply(model, "theirs.vwf")
    assert_same(model, weights(2))


def test_a_reader_applies_a_patch_and_never_gives_it_as_tensors():
    stream = io.BytesIO()
    varwire.Writer(stream).write_patch(varwire.delta(weights(), weights(1), metadata={"step": "1"}))
    reader = varwire.Reader(io.BytesIO(stream.getvalue()))
    model = weights()

    with fails("misuse"):
        varwire.loads(stream.getvalue())
    with fails("misuse"):
        reader.read()

    assert reader.read_into(model).metadata == {"step": "1"}
    assert_same(model, weights(1))


def test_a_patch_in_which_all_goes_whole_is_still_taken_all_or_nothing():
    new = {name: tensor + 1 for name, tensor in weights().items()}
    patch = varwire.delta(weights(), new, compress=None)
    model = weights()

    with fails("truncated"):
        varwire.Reader(io.BytesIO(patch[:-100])).read_into(model)
    assert_same(model, weights())

    assert varwire.Reader(io.BytesIO(patch)).read_into(model).metadata == {}
    assert_same(model, new)


def test_the_bytes_of_a_patch_can_be_used_again_before_the_commit():
    model = {"w": np.zeros(100)}
    buffer = bytearray(varwire.dumps({"w": np.ones(100)}))
    checked = varwire.check(model, buffer)
    buffer[:] = bytes(len(buffer))
    checked.commit()
    assert model["w"].sum() == 100


def test_a_tensor_that_has_moved_since_the_check_is_not_written():
    layer = torch.nn.Linear(300, 300)
    checked = varwire.check(
        layer.state_dict(), varwire.dumps(torch.nn.Linear(300, 300).state_dict())
    )
    # It gives the storage other memory, and frees the old.
    layer.weight.untyped_storage().resize_(1 << 20)
    with fails("misuse"):
        checked.commit()


def test_an_update_of_whole_tensors_is_marked_and_streams_all_or_nothing():
    stored = REPO / "format-spec/vectors/stored"
    golden = (stored / "whole_update.vwf").read_bytes()
    result = varwire.load_file(stored / "result.vwf")
    assert b"varwire.update" in bytes(varwire.delta({}, result))

    model = blank(result)
    # The frame ends with the seven values of its last tensor, and their checksum and padding.
    damaged = bytearray(golden)
    damaged[-64] ^= 1
    with fails("checksum", "added"):
        varwire.Reader(io.BytesIO(damaged)).read_into(model)
    assert_same(model, blank(result))

    assert varwire.Reader(io.BytesIO(golden)).read_into(model).metadata == {}
    assert_same(model, result)


def test_a_patch_is_read_now_and_applied_later():
    new = weights(1) | {"added": np.ones(3)}
    data = bytes(varwire.delta(weights(), new, name="sync", metadata={"step": "1"}))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.settimeout(0.05)
        reader = varwire.Reader(theirs)
        ours.sendall(data[:-1])
        with pytest.raises(TimeoutError):
            reader.read_patch()
        with fails("misuse"):
            reader.read()
        ours.sendall(data[-1:])
        patch = reader.read_patch()

    model = weights()
    checked = varwire.check(model, patch, restructure=True)
    assert (checked.name, checked.metadata) == ("sync", {"step": "1"})
    checked.commit()
    assert_same(model, new)


@pytest.mark.parametrize("new", [{}, {"w": np.ones(3)}, {"w": np.ones(2), "b": np.ones(1)}])
def test_a_patch_that_restructures_says_what_it_needs(new):
    model = {"w": np.zeros(2)}
    with pytest.raises(varwire.Error, match="restructure=True") as caught:
        varwire.apply(model, varwire.delta(model, new))
    assert "LoD" not in str(caught.value)
