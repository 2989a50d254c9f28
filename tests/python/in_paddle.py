"""Checks the adapter for Paddle, under whichever version of it runs this."""

import gc

import numpy as np
import paddle
from paddle.base import core

import varwire

DenseTensor = getattr(core, "DenseTensor", None) or core.LoDTensor


def round_trip(tensor, framework):
    return varwire.loads(varwire.dumps({"w": tensor}), framework)["w"]


def check_dtypes_and_shapes():
    for dtype in [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
    ]:
        for shape in [(2, 3), (), (0, 4)]:
            array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
            tensor = round_trip(array, "paddle")
            gc.collect()
            assert (tensor.dtype, tensor.shape) == (getattr(paddle, dtype), list(shape))
            assert array.size == 0 or (tensor.numpy() == array).all()
            back = round_trip(paddle.to_tensor(array), "np")
            assert (back.dtype, back.shape, back.tobytes()) == (dtype, shape, array.tobytes())

    for dtype in ["bfloat16", "float8_e4m3fn"]:
        if hasattr(paddle, dtype):
            tensor = round_trip(paddle.to_tensor([1.5, -2]).astype(dtype), "paddle")
            assert tensor.dtype == getattr(paddle, dtype)
            assert tensor.astype("float32").tolist() == [1.5, -2]


def check_views():
    array = np.arange(24.0).reshape(4, 6)
    tensor = paddle.to_tensor(array)
    assert (round_trip(tensor.transpose([1, 0]), "np") == array.T).all()
    assert (round_trip(tensor[1:3, ::2], "np") == array[1:3, ::2]).all()
    assert (round_trip(tensor[2:], "np") == array[2:]).all()


def check_a_live_layer():
    trained, served = paddle.nn.Linear(30, 30), paddle.nn.Linear(30, 30)
    batch = paddle.ones([1, 30])
    varwire.save_file(trained.state_dict(), "layer.vwf")
    varwire.load_into(served.state_dict(), "layer.vwf")
    assert served(batch).tolist() == trained(batch).tolist()

    base = varwire.load_file("layer.vwf", "paddle")
    with paddle.no_grad():
        trained.weight[3, 4] = 7.0
    varwire.apply(served.state_dict(), varwire.delta(base, trained.state_dict()))
    assert served(batch).tolist() == trained(batch).tolist()


def check_that_autograd_learns_of_a_write():
    weight = paddle.create_parameter([2], "float32")
    loss = (weight * weight).sum()
    varwire.apply({"w": weight}, varwire.dumps({"w": paddle.ones([2])}))
    try:
        loss.backward()
    except RuntimeError:
        return
    raise AssertionError("it used the new values")


def check_an_added_tensor():
    model = {"w": paddle.ones([2])}
    varwire.apply(model, varwire.delta(model, model | {"b": paddle.zeros([3])}), restructure=True)
    assert isinstance(model["b"], paddle.Tensor)


def check_kinds():
    values = np.arange(10, dtype="float32").reshape(5, 2)
    words = DenseTensor()
    words.set(values, core.CPUPlace())
    words.set_lod([[0, 1, 2], [0, 2, 5]])
    found = round_trip(words, "np")
    assert found.lod == [[0, 1, 2], [0, 2, 5]] and (found.values == values).all()
    assert found.to_paddle().lod() == words.lod()
    assert (np.array(found.to_paddle()) == values).all()

    table = paddle.nn.Embedding(10, 2, sparse=True)
    table(paddle.to_tensor([7, 0, 7])).sum().backward()
    gradient = round_trip(table.weight.grad, "np")
    dense = np.zeros((gradient.height, 2))
    np.add.at(dense, gradient.rows, gradient.values)
    assert dense[:, 0].tolist() == [1, 0, 0, 0, 0, 0, 0, 2, 0, 0]

    theirs = gradient.to_paddle()
    assert (theirs.rows(), theirs.height()) == (gradient.rows.tolist(), 10)
    assert (round_trip(theirs, "np").values == gradient.values).all()


check_dtypes_and_shapes()
check_views()
check_a_live_layer()
check_that_autograd_learns_of_a_write()
check_an_added_tensor()
check_kinds()
