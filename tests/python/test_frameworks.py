"""The tensors that people have, in and out of each framework."""

import gc
import os
import sys

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import varwire
from helpers import HERE, REPO, assert_same, bits, fails, noise, run, script

NUMPY_DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
EXTRA_DTYPES = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]


def round_trip(tensor, framework="np"):
    return varwire.loads(varwire.dumps({"w": tensor}), framework)["w"]


@pytest.mark.parametrize("name", NUMPY_DTYPES + EXTRA_DTYPES)
def test_every_dtype_keeps_its_bits_and_its_meaning_between_frameworks(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    array = np.array([[1, 2, 4], [8, 1, 2]]).astype(dtype)

    tensor = round_trip(array, "pt")
    assert tensor.dtype == getattr(torch, dtype.name)
    assert bits(tensor) == array.tobytes()
    assert_same({"w": round_trip(tensor)}, {"w": array})
    with jax.enable_x64():
        theirs = round_trip(tensor, "jax")
        assert isinstance(theirs, jax.Array)
        assert_same({"w": theirs, "v": round_trip(theirs)}, {"w": array, "v": array})


VIEWS = {
    "transposed": lambda cube: cube.swapaxes(0, 2),
    "stepped": lambda cube: cube[1::2, :, ::3],
    "offset": lambda cube: cube[3],
    "column": lambda cube: cube[:, 2, 1],
    "scalar": lambda cube: cube[1, 2, 3],
    "empty": lambda cube: cube[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy, jax.numpy.asarray])
def test_a_view_gives_its_own_values_everywhere(view, make):
    cube = noise(50, 70, 130)
    expected = {"w": np.array(view(cube))}
    tensors = {"w": view(make(cube))}

    varwire.save_file(tensors, "w.vwf")
    assert_same(varwire.load_file("w.vwf"), expected)
    assert_same(varwire.loads(varwire.dumps(tensors, "auto")), expected)
    assert bits(round_trip(tensors["w"], "pt")) == bits(expected["w"])


def test_odd_arrays_of_numpy():
    values = np.arange(6.0).reshape(2, 3)
    unaligned = np.ndarray((2, 3), "f8", bytearray(49), offset=1)
    unaligned[:] = values
    record = np.zeros((2, 3), [("a", "u1"), ("b", "f8")])
    record["b"] = values

    for array in [values.astype(">f8"), values[::-1].copy()[::-1], unaligned, record["b"]]:
        assert_same({"w": round_trip(array)}, {"w": values})
    assert round_trip(np.broadcast_to(values[1], (2, 3))).tolist() == [[3, 4, 5]] * 2


def test_odd_tensors_of_torch():
    complex_values = torch.tensor([1 + 2j, 3 - 4j])
    assert round_trip(complex_values.conj()).tolist() == [1 - 2j, 3 + 4j]
    assert round_trip(complex_values.conj().imag).tolist() == [-2, 4]
    assert round_trip(torch.ones(1).expand(3)).tolist() == [1, 1, 1]
    assert round_trip(torch.nn.Parameter(torch.ones(2)) * 3).tolist() == [3, 3]


def test_fp4_has_the_shape_that_safetensors_gives_it():
    pairs = {"w": torch.arange(6, dtype=torch.uint8).view(2, 3).view(torch.float4_e2m1fn_x2)}
    varwire.save_file(pairs, "ours.safetensors")
    safetensors.torch.save_file(pairs, "theirs.safetensors")

    assert_same(safetensors.torch.load_file("ours.safetensors"), pairs)
    assert_same(varwire.load_file("theirs.safetensors", "pt"), pairs)


@pytest.mark.parametrize(
    "value",
    [
        [1.0],
        None,
        np.array(["text"]),
        np.array([None]),
        np.zeros(1, "M8[s]"),
        np.zeros(1, np.longdouble),
        np.ma.array([1], mask=[True]),
        torch.empty(2, device="meta"),
        torch.eye(2).to_sparse(),
        torch._efficientzerotensor(3),
        jax.random.key(0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_tensor_is_named(value):
    with pytest.raises(TypeError, match="'odd'"):
        varwire.save_file({"fine": np.ones(1), "odd": value}, "model.vwf")
    assert os.listdir() == []


def test_a_storage_that_has_been_freed_is_not_read():
    # FSDP does this to the parameters that it has sharded.
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(varwire.Error, match="'w'"):
        varwire.dumps({"w": tensor})


def test_jax_does_not_narrow_values():
    with fails("unsupported", "w"):
        round_trip(np.array([2**40]), "jax")


def test_numpy_names_the_package_that_it_needs_for_bf16():
    varwire.save_file({"w": torch.ones(2, dtype=torch.bfloat16)}, "model.vwf")
    message = script("""
        import sys, varwire
        sys.modules["ml_dtypes"] = None
        try:
            varwire.load_file("model.vwf")
        except varwire.Error as error:
            print(error)
    """)
    assert "'w'" in message and "ml_dtypes" in message


@pytest.mark.parametrize("framework", ["np", "pt"])
def test_loaded_tensors_are_writable_and_outlive_their_source(framework):
    varwire.save_file({"w": np.ones(100_000)}, "model.vwf")
    with open("model.vwf", "rb") as file:
        data = bytearray(file.read())
    with varwire.open("model.vwf", framework) as file:
        tensors = [file.get_tensor("w"), varwire.load_file("model.vwf", framework)["w"]]
    tensors.append(varwire.loads(data, framework)["w"])
    data[:] = b""
    os.truncate("model.vwf", 0)
    gc.collect()

    for tensor in tensors:
        tensor += 1
        assert tensor.sum() == 200_000


def test_tensors_can_share_the_memory_of_their_bytes():
    data = bytearray(varwire.dumps({"w": np.ones(100_000, "f4")}))
    everything = np.frombuffer(data, "u1")

    assert np.shares_memory(varwire.loads(data, copy=False)["w"], everything)
    assert np.shares_memory(varwire.loads(data, "pt", copy=False)["w"].numpy(), everything)
    assert not varwire.loads(bytes(data), copy=False)["w"].flags.writeable


@pytest.mark.filterwarnings("error")
def test_torch_never_gets_memory_that_is_read_only():
    data = bytes(varwire.dumps({"w": np.ones(100)}))
    varwire.loads(data, "pt", copy=False)["w"].zero_()
    assert varwire.loads(data)["w"].sum() == 100


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "target",
    [
        read_only(np.zeros((2, 2), "f4")),
        np.zeros((2, 2), "f4").T,
        np.zeros((2, 2), ">f4"),
        torch.zeros(2, 2).T,
        torch.zeros(1).expand(2, 2),
        jax.numpy.zeros((2, 2)),
    ],
)
def test_a_target_that_cannot_be_filled_is_named_before_anything_is_written(target):
    varwire.save_file({"a": np.ones(3), "w": noise(2, 2)}, "model.vwf")
    model = {"a": np.zeros(3), "w": target}
    with fails("misuse", "w"):
        varwire.load_into(model, "model.vwf")
    assert not model["a"].any() and not np.asarray(target).any()


def test_targets_that_overlap_are_refused():
    varwire.save_file({"a": np.ones(3), "b": np.ones(3)}, "model.vwf")
    memory = np.zeros(5)
    with fails("misuse", "b"):
        varwire.load_into({"a": memory[:3], "b": memory[2:]}, "model.vwf")


def test_autograd_learns_that_a_parameter_has_been_overwritten():
    layer = torch.nn.Linear(2, 2)
    varwire.save_file(layer.state_dict(), "model.vwf")
    loss = layer(torch.ones(2, requires_grad=True)).sum()

    varwire.load_into(layer.state_dict(), "model.vwf")

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_no_framework_is_imported_that_the_caller_has_not_used():
    imported = script("""
        import sys, varwire
        def show():
            print(*{"numpy", "torch", "jax", "paddle", "fsspec"} & set(sys.modules))
        show()
        import numpy
        varwire.save_file({"w": numpy.ones(2)}, "model.vwf")
        varwire.load_into(varwire.load_file("model.vwf"), "model.vwf")
        show()
    """)
    assert imported == "\nnumpy\n"


@pytest.mark.parametrize("version", ["2.6", "3"])
def test_paddle(version):
    """It runs in a process of its own, as the two versions must."""
    if version == "3":
        run(sys.executable, HERE / "in_paddle.py")
        return
    os.symlink(varwire.__path__[0], "varwire")
    launcher = REPO / "tools/paddle-oracle/run"
    run(launcher, "../../tests/python/in_paddle.py", PYTHONPATH=os.getcwd())


def test_frameworks_take_what_is_loaded_for_a_dict():
    varwire.save_file({"w": np.ones(2, "f4")}, "model.vwf")
    torch.save(varwire.load_file("model.vwf", "pt"), "model.pt")
    assert torch.load("model.pt")["w"].tolist() == [1, 1]

    message = varwire.loads(varwire.dumps({"w": np.ones(2, "f4")}), "jax")
    assert jax.jit(lambda weights: weights["w"].sum())(message) == 2
