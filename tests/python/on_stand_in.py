"""Checks tensors on GPUs, in a process whose CUDA driver is the stand-in.

PyTorch is built for the CPU here, so `OnGpu` plays its CUDA tensors.
"""

import ctypes
import io
import json
import math
import time
import types

import numpy as np
import torch

import varwire
from helpers import assert_same, fails, noise, weights

DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.stand_in_report.restype = ctypes.c_char_p
HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
empty_on_host = torch.empty


def call_on(ordinal, function, *arguments):
    context = ctypes.c_void_p()
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert DRIVER.cuCtxPushCurrent_v2(context) == 0
    assert function(*arguments) == 0
    assert DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


def new_stream(ordinal):
    stream = ctypes.c_void_p()
    call_on(ordinal, DRIVER.cuStreamCreate, ctypes.byref(stream), 1)
    return stream


class OnGpu(torch.Tensor):
    """Its storage on the host has no values, and serves only to name its memory on a GPU."""

    is_cpu = False
    is_cuda = True
    # For each such storage: itself, so that its address is not used again, and where it stands for.
    homes = {}

    @property
    def device(self):
        return torch.device("cuda", self.homes[self.untyped_storage().data_ptr()].ordinal)

    def data_ptr(self):
        return self.homes[self.untyped_storage().data_ptr()].address

    def contiguous(self):
        return on_gpu(self.cpu().contiguous(), self.device.index)

    def cpu(self):
        copy(DRIVER.cuMemcpyDtoHAsync_v2, self)
        DRIVER.stand_in_settle()
        values = torch.frombuffer(PINNED, dtype=self.dtype)
        return values.as_strided(self.shape, self.stride()).clone()


def copy(function, tensor):
    """Queues a copy between the tensor and `PINNED`, on the framework's stream."""
    ends = [PINNED, ctypes.c_void_p(tensor.data_ptr())]
    if function is DRIVER.cuMemcpyHtoDAsync_v2:
        ends.reverse()
    if tensor.nbytes > 0:
        ordinal = tensor.device.index
        call_on(ordinal, function, *ends, ctypes.c_size_t(tensor.nbytes), STREAMS[ordinal])


def empty(shape, *, dtype, device):
    if torch.device(device).type == "cpu":
        return empty_on_host(shape, dtype=dtype)
    ordinal = torch.device(device).index or 0
    count = math.prod(shape)
    name = empty_on_host(count + 1, dtype=dtype)
    address = ctypes.c_void_p()
    call_on(ordinal, DRIVER.cuMemAlloc_v2, ctypes.byref(address), ctypes.c_size_t(name.nbytes))
    OnGpu.homes[name.data_ptr()] = types.SimpleNamespace(
        name=name, ordinal=ordinal, address=address.value
    )
    return name[:count].view(shape).as_subclass(OnGpu)


def queue_upload(values, target):
    torch.frombuffer(PINNED, dtype=values.dtype)[: values.numel()] = values.flatten()
    copy(DRIVER.cuMemcpyHtoDAsync_v2, target)


def on_gpu(values, ordinal=0):
    tensor = empty(values.shape, dtype=values.dtype, device=f"cuda:{ordinal}")
    queue_upload(values, tensor)
    DRIVER.stand_in_settle()
    return tensor


def model_at(step):
    model = {name: torch.from_numpy(array) for name, array in weights(step).items()}
    return model | {
        "embed": model["embed"].bfloat16(),
        "none": torch.zeros(0),
        "tied": model["head"],
    }


def placed(model):
    """The model on two GPUs and the host."""
    head = on_gpu(model["head"], 1)
    on_gpus = {
        "embed": on_gpu(model["embed"]),
        "none": on_gpu(model["none"]),
        "head": head,
        "tied": head,
    }
    return model | on_gpus


def blank():
    return placed({name: torch.zeros_like(tensor) for name, tensor in model_at(0).items()})


def seen(model):
    return {name: tensor.cpu() for name, tensor in model.items()}


def copied_lens():
    """The bytes so far that went up, and down."""
    return np.array(json.loads(DRIVER.stand_in_report())["copied_lens"][:2])


def check_the_way_out():
    assert varwire.dumps(placed(model_at(0))) == varwire.dumps(model_at(0))
    varwire.save_file(placed(model_at(0)), "model.vwf", compress="auto")
    assert_same(varwire.load_file("model.vwf", "pt"), model_at(0))

    # It is larger than all the slots together.
    large = torch.from_numpy(noise(4500, 4000))
    stream = io.BytesIO()
    varwire.Writer(stream).write({"w": on_gpu(large).T})
    assert varwire.dumps({"w": on_gpu(large.T)}) == stream.getvalue()
    assert torch.equal(varwire.loads(stream.getvalue(), "pt")["w"], large.T)


def check_the_way_in():
    loaded = varwire.load_file("model.vwf", "pt", "cuda:1")
    assert loaded["embed"].device.index == 1
    assert_same(seen(loaded), model_at(0))

    model = blank()
    varwire.load_into(model, "model.vwf")
    assert_same(seen(model), model_at(0))

    stream = io.BytesIO(2 * bytes(varwire.dumps(model_at(1), name="push")))
    reader = varwire.Reader(stream)
    assert reader.read_into(model).name == "push"
    assert_same(seen(model), model_at(1))
    assert_same(reader.read("pt"), model_at(1))


def check_refusals():
    model = blank()
    with fails("misuse", "head"):
        varwire.load_into(model | {"head": on_gpu(torch.zeros(30, 40)).T}, "model.vwf")
    varwire.save_file(model_at(0) | {"tied": model_at(1)["head"]}, "untied.vwf")
    with fails("ties_differ"):
        varwire.load_into(model, "untied.vwf")
    assert_same(seen(model), seen(blank()))


def check_patches():
    model = placed(model_at(0))
    new = placed(model_at(1))
    before = copied_lens()

    patch = varwire.delta(model, new)
    varwire.apply(model, patch)

    assert sum(copied_lens() - before) < model["embed"].nbytes / 4
    assert patch == varwire.delta(model_at(0), model_at(1))
    assert_same(seen(model), model_at(1))
    with fails("wrong_base"):
        varwire.apply(model, varwire.delta(model_at(2), model_at(3)))


def check_that_queued_work_comes_first():
    tensor = on_gpu(torch.zeros(4))

    @HostFunction
    def stall(_argument):
        time.sleep(0.3)

    def queue_write():
        call_on(0, DRIVER.cuLaunchHostFunc, STREAMS[0], stall, None)
        queue_upload(torch.ones(4), tensor)

    queue_write()
    assert varwire.loads(varwire.dumps({"w": tensor}))["w"].tolist() == [1] * 4

    varwire.save_file({"w": torch.full((4,), 7.0)}, "w.vwf")
    queue_write()
    varwire.load_into({"w": tensor}, "w.vwf")
    assert tensor.cpu().tolist() == [7] * 4

    checked = varwire.check({"w": tensor}, varwire.dumps({"w": torch.zeros(4)}))
    queue_write()
    checked.commit()
    assert tensor.cpu().tolist() == [0] * 4


def check_reshard():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    model = blank()
    varwire.distributed.reshard(placed(model_at(0)), model)
    varwire.distributed.reshard(placed(model_at(1)), model, base=placed(model_at(0)))
    assert_same(seen(model), model_at(1))
    torch.distributed.destroy_process_group()


DRIVER.stand_in_reset(
    b'{"is_sticky": false, "skips_waits": false, "lacks_memory_pools": false, "has_kernels": true}'
)
assert DRIVER.cuInit(0) == 0
STREAMS = [new_stream(0), new_stream(1)]
pinned = ctypes.c_void_p()
call_on(0, DRIVER.cuMemHostAlloc, ctypes.byref(pinned), ctypes.c_size_t(80 << 20), 1)
PINNED = (ctypes.c_char * (80 << 20)).from_address(pinned.value)
torch.cuda.current_stream = lambda device: types.SimpleNamespace(
    cuda_stream=STREAMS[device.index].value
)
torch.empty = empty

check_the_way_out()
check_the_way_in()
check_refusals()
check_patches()
check_that_queued_work_comes_first()
torch.empty = empty_on_host
check_reshard()
assert json.loads(DRIVER.stand_in_report())["violations"] == []
