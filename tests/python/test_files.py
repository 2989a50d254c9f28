"""Files and folders, against the tool and against safetensors' own package."""

import io
import os
from pathlib import Path

import fsspec
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import varwire
from helpers import assert_same, blank, fails, noise, tool, weights


def test_safetensors_reads_our_files_and_we_read_its():
    varwire.save_file(weights(), "ours.safetensors", {"step": "7"})
    safetensors.numpy.save_file(weights(), "theirs.safetensors", {"step": "7"})

    assert_same(safetensors.numpy.load_file("ours.safetensors"), weights())
    assert safetensors.safe_open("ours.safetensors", "np").metadata() == {"step": "7"}
    assert_same(varwire.load_file("theirs.safetensors"), weights())
    assert varwire.open("theirs.safetensors").metadata() == {"step": "7"}


@pytest.mark.parametrize("path", ["m.vwf", "m.brpc", "m.safetensors", "folder/"])
def test_files_agree_with_the_tool(path):
    safetensors.numpy.save_file(weights(), "theirs.safetensors")
    varwire.save_file(weights(), path)
    tool(f"diff theirs.safetensors {path} --ignore-metadata")

    tool(f"convert theirs.safetensors made-{path}")
    assert_same(varwire.load_file(f"made-{path}"), weights())


@pytest.mark.parametrize("compress", ["auto", "lz4"])
def test_a_compressed_file_is_smaller_and_the_same(compress):
    tensors = {"ids": np.arange(500_000) // 100}
    varwire.save_file(tensors, "model", compress=compress)

    assert os.path.getsize("model") < 400_000
    assert_same(varwire.load_file("model"), tensors)
    tool("verify model")


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("m.safetensors", {"compress": "auto"}),
        ("m.vwf", {"compress": "zip"}),
        ("m.npy", {}),
        ("memory://m.vwf", {}),
    ],
)
def test_what_a_format_cannot_do_is_refused(path, options):
    with pytest.raises((ValueError, varwire.Error)):
        varwire.save_file(weights(), path, **options)
    assert os.listdir() == []


def test_npy_and_paddles_saved_models_open():
    np.save("array.npy", noise(3, 4))
    assert [tensor.tolist() for tensor in varwire.load_file("array.npy").values()] == [
        noise(3, 4).tolist()
    ]

    varwire.save_file({"b": noise(2), "a": noise(3)}, "model.pdiparams")
    assert [len(tensor) for tensor in varwire.load_file("model.pdiparams").values()] == [3, 2]


def test_one_of_several_messages_is_chosen():
    with open("log.vwf", "wb") as file:
        for step in range(3):
            varwire.Writer(file).write({"step": np.array(step)})

    assert varwire.open("log.vwf", message=2).get_tensor("step") == 2
    with pytest.raises(IndexError):
        varwire.open("log.vwf", message=3)
    with pytest.raises(varwire.Error):
        varwire.load_file("log.vwf")


@pytest.mark.parametrize(
    "key",
    [
        np.s_[3],
        np.s_[-1, 2],
        np.s_[2:5],
        np.s_[:, 1:3],
        np.s_[..., -2:],
        np.s_[1::3, ..., ::2],
        np.s_[4:2],
        np.s_[5:99, 0, 1],
        np.s_[1, 2, 3],
        np.s_[...],
    ],
    ids=str,
)
def test_a_slice_is_what_numpy_gives(key):
    cube = noise(9, 5, 7)
    varwire.save_file({"w": cube}, "model.vwf", compress="auto")
    with varwire.open("model.vwf") as file:
        assert_same({"w": file.get_slice("w")[key]}, {"w": cube[key]})


def test_a_bad_slice_is_an_error():
    varwire.save_file({"w": noise(2, 2)}, "model.vwf")
    with varwire.open("model.vwf") as file:
        for key in [2, (0, 0, 0)]:
            with pytest.raises(IndexError):
                file.get_slice("w")[key]
        with fails("unknown_name", "v"):
            file.get_slice("v")
    with pytest.raises(ValueError, match="closed"):
        file.keys()


def test_a_file_object_opens():
    varwire.save_file(weights(), "model.vwf")
    with open("model.vwf", "rb") as file:
        assert_same(varwire.load_file(file), weights())
    assert_same(varwire.load_file(io.BytesIO(varwire.dumps(weights(), "auto"))), weights())


def test_what_a_file_object_raises_comes_back():
    class Broken(io.BytesIO):
        def read(self, size=-1):
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        varwire.open(Broken(bytes(1000)))


def test_damage_names_the_tensor():
    varwire.save_file(weights(), "model.vwf")
    with open("model.vwf", "r+b") as file:
        file.seek(5000)
        file.write(b"oops")

    with fails("checksum", "embed"):
        varwire.load_file("model.vwf")
    with fails("checksum", "embed"):
        varwire.load_into(weights(), "model.vwf")


def test_a_missing_file_or_folder_is_an_os_error():
    with pytest.raises(FileNotFoundError, match="absent.vwf"):
        varwire.load_file("absent.vwf")
    with pytest.raises(FileNotFoundError):
        varwire.save_file({}, "absent/model.vwf")


def test_loading_in_place_is_strict_about_names_dtypes_and_shapes():
    varwire.save_file(weights(), "model.vwf")
    for kind, name, change in [
        ("unknown_name", "extra", {"extra": np.zeros(1)}),
        ("dtype_mismatch", "ids", {"ids": np.zeros(9)}),
        ("shape_mismatch", "ids", {"ids": np.zeros((3, 3), int)}),
    ]:
        model = blank(weights()) | change
        with fails(kind, name):
            varwire.load_into(model, "model.vwf")
        assert not model["embed"].any()

    model = {"head": np.zeros((40, 30), "f4")}
    with fails("unknown_name", "embed"):
        varwire.load_into(model, "model.vwf")
    assert varwire.load_into(model, "model.vwf", strict=False) == ([], ["embed", "ids"])
    assert_same(model, {"head": weights()["head"]})


def test_tied_targets_need_only_one_name_and_must_agree():
    memory = np.zeros(3)
    varwire.save_file({"b": np.ones(3)}, "one.vwf")
    varwire.save_file({"a": np.ones(3), "b": np.arange(3.0)}, "two.vwf")

    varwire.load_into({"a": memory, "b": memory}, "one.vwf")
    with fails("ties_differ"):
        varwire.load_into({"a": memory, "b": memory}, "two.vwf")
    assert memory.tolist() == [1, 1, 1]


def test_names_and_paths_stay_text():
    tensors = {name: np.ones(1) for name in ["", "a/../b", "层\n\0", "__metadata__"]}
    path = os.fsdecode(b"mod\xe8le 1.vwf")
    varwire.save_file(tensors, path)
    assert_same(varwire.load_file(path), tensors)


def test_a_folder_that_exists_gets_a_model(tmp_path):
    varwire.save_file(weights(), tmp_path)
    assert_same(safetensors.numpy.load_file("model.safetensors"), weights())


def test_metadata_that_is_no_text_is_named():
    with pytest.raises(TypeError, match="metadata.*'step'"):
        varwire.save_file({}, "model.vwf", {"step": 1})


def test_a_file_that_is_replaced_gives_no_bytes_of_the_new_one():
    store = fsspec.filesystem("memory")
    varwire.save_file(weights(), "model.safetensors")
    store.put("model.safetensors", "model.safetensors")
    local = varwire.open(Path("model.safetensors").resolve().as_uri())
    remote = varwire.open("memory://model.safetensors")

    varwire.save_file(weights(1), "model.safetensors", {"step": "a longer header"})
    store.put("model.safetensors", "model.safetensors")

    assert local.get_tensor("embed").tolist() == weights()["embed"].tolist()
    with pytest.raises(OSError, match="has changed"):
        remote.get_tensor("embed")


def test_a_slice_is_refused_where_it_would_mean_something_else():
    packed = torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)
    rows = varwire.SelectedRows(noise(3, 2), [7, 0, 3], 10)
    varwire.save_file({"packed": packed, "rows": rows}, "model.vwf")
    with varwire.open("model.vwf", "pt") as file:
        assert file.get_slice("packed")[::2, 2:6].view(torch.uint8).tolist() == [[1, 2]]
        with fails("splits_byte", "packed"):
            file.get_slice("packed")[:, 0:6:5]
        with fails("unrepresentable", "rows"):
            file.get_slice("rows")[0:2]
        with pytest.raises(TypeError, match="bool"):
            file.get_slice("packed")[True]


def test_a_file_that_is_refused_leaves_autograd_alone():
    model = torch.nn.Linear(2, 2)
    loss = model(torch.ones(1, 2, requires_grad=True)).sum()
    varwire.save_file({"weight": torch.ones(3, 2), "bias": torch.ones(2)}, "other.vwf")
    with fails("shape_mismatch", "weight"):
        varwire.load_into(model.state_dict(), "other.vwf")
    loss.backward()
    assert model.bias.grad.tolist() == [1, 1]
