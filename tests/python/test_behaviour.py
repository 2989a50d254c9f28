"""Threads, signals, forks and hostile input."""

import contextlib
import io
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import varwire
from helpers import REPO, assert_same, fails, script, weights

# It has a single element in memory, and would take hours to read.
ENDLESS = {"w": np.broadcast_to(np.float32(0), (1 << 30, 1 << 13))}


@contextlib.contextmanager
def interrupted_soon():
    """Has another thread send Ctrl-C, which it can do only while the GIL is released."""
    # A program that is started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        sys.setswitchinterval(interval)


def test_ctrl_c_stops_a_save_and_leaves_no_file():
    with interrupted_soon():
        varwire.save_file(ENDLESS, "model.vwf", compress="auto")
    assert os.listdir() == []


def test_ctrl_c_stops_encoding():
    with interrupted_soon():
        varwire.dumps(ENDLESS, "auto")


def test_ctrl_c_stops_the_making_of_a_patch():
    tensors = {str(index): ENDLESS["w"][:4096] for index in range(50_000)}
    with interrupted_soon():
        varwire.delta(tensors, tensors)


def test_ctrl_c_stops_a_read_that_waits(sockets):
    reader = varwire.Reader(sockets[1])
    with interrupted_soon():
        reader.read()
    with fails("misuse"):
        reader.read()


def test_an_alarm_loses_no_bytes_of_a_read():
    def time_out(*_):
        raise TimeoutError

    sent = {"w": np.arange(20_000_000)}
    varwire.save_file(sent, "model.brpc", sync=False)
    model = {"w": np.zeros_like(sent["w"])}
    handler = signal.signal(signal.SIGALRM, time_out)
    with open("model.brpc", "rb") as file:
        reader = varwire.Reader(file)
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.003)
            reader.read_into(model)
        signal.signal(signal.SIGALRM, handler)
        reader.read_into(model)
    assert_same(model, sent)


def test_a_file_object_is_not_read_after_a_fork():
    varwire.save_file(weights(), "model.safetensors")
    assert "by its path" in script("""
        import os, varwire
        file = varwire.open(open("model.safetensors", "rb"))
        if os.fork() == 0:
            try:
                file.get_tensor("embed")
            except OSError as error:
                print(error)
        else:
            os.wait()
    """)


def test_threads_share_a_file_and_tensors():
    varwire.save_file(weights(), "model.vwf", compress="auto")
    model = weights()

    with varwire.open("model.vwf") as file, ThreadPoolExecutor(8) as pool:

        def work(row):
            assert file.get_slice("embed")[row].tolist() == model["embed"][row].tolist()
            assert_same(varwire.loads(varwire.dumps(model, "auto")), model)

        list(pool.map(work, range(64)))


def test_a_child_works_after_a_fork_from_a_busy_parent():
    script("""
        import os, signal, threading
        import numpy as np, varwire

        tensors = {str(index): np.full(1 << 20, index) for index in range(8)}
        varwire.save_file(tensors, "model.vwf", compress="auto")
        file = varwire.open("model.vwf")

        def load_for_ever():
            while True:
                varwire.load_file("model.vwf")
                file.get_tensor("3")

        threading.Thread(target=load_for_ever, daemon=True).start()
        for _ in range(20):
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                os._exit(int(varwire.load_file("model.vwf")["3"][-1] + file.get_tensor("3")[0]))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6
    """)


def read_in_every_way(data):
    for read in [
        varwire.loads,
        lambda data: varwire.loads(data, "pt", copy=False),
        lambda data: list(varwire.Reader(io.BytesIO(data))),
        lambda data: varwire.load_file(io.BytesIO(data)),
        lambda data: varwire.apply(weights(), data),
    ]:
        with contextlib.suppress(varwire.Error):
            read(data)


def test_no_golden_vector_raises_anything_else():
    paths = [path for path in (REPO / "format-spec/vectors").rglob("*") if path.is_file()]
    assert len(paths) > 100
    for path in paths:
        read_in_every_way(path.read_bytes())


def test_no_damage_raises_anything_else():
    generator = random.Random(1)
    tensors = {"w": varwire.LoDTensor(np.ones((3, 0)), [[0, 3]]), "b": np.ones(2)}
    varwire.save_file({"b": np.ones((2, 0))}, "model.safetensors")
    with open("model.safetensors", "rb") as file:
        samples = [varwire.dumps(tensors), varwire.dumps(tensors, wire="brpc"), file.read()]
    for sample in samples * 150:
        data = bytearray(sample)
        data[generator.randrange(len(data))] = generator.choice([0, 1, 0x39, 0x7F, 0xFF])
        read_in_every_way(data)


@pytest.mark.parametrize("framework", ["np", "pt", "jax"])
def test_a_shape_that_a_framework_cannot_hold_is_named(framework):
    header = b'{"w":{"dtype":"F32","shape":[0,4611686018427387904,4],"data_offsets":[0,0]}}'
    with pytest.raises(varwire.Error, match="w"):
        varwire.load_file(io.BytesIO(len(header).to_bytes(8, "little") + header), framework)
