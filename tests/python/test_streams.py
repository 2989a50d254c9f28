"""Bytes, sockets and other streams."""

import gzip
import io
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import varwire
from helpers import assert_same, blank, fails, noise, weights

SETTINGS = [{}, {"compress": "auto"}, {"compress": "lz4"}, {"wire": "brpc"}]


def test_a_message_keeps_its_envelope():
    data = varwire.dumps(weights(), name="push", recv=["w"], metadata={"step": "7"})
    message = varwire.loads(data)

    assert (message.name, message.recv, message.metadata) == ("push", ["w"], {"step": "7"})
    assert varwire.dumps(message) == data


def test_one_name_is_not_taken_for_its_letters():
    with pytest.raises(TypeError):
        varwire.dumps({}, recv="weights")
    with pytest.raises(TypeError):
        varwire.dumps(varwire.Message(recv="weights"))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_messages_cross_a_socket_into_new_and_existing_tensors(sockets, settings):
    sent = weights() | {"turned": noise(900, 700).T, "none": noise(0)}

    def send():
        writer = varwire.Writer(sockets[0], **settings)
        for name in "abcd":
            writer.write(sent, name=name)
        sockets[0].shutdown(socket.SHUT_WR)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        reader = varwire.Reader(sockets[1])
        assert_same(reader.read(), sent)
        model = {name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in sent.items()}
        assert reader.read_into(model).name == "b"
        assert_same(model, sent)
        assert [message.name for message in reader] == ["c", "d"]
        sending.result()
    with pytest.raises(EOFError):
        reader.read()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_timeout_loses_nothing(sockets, in_place):
    data = bytes(varwire.dumps(weights()))
    sockets[1].settimeout(0.002)
    reader = varwire.Reader(sockets[1])
    model = blank(weights())

    def read():
        return reader.read_into(model) if in_place else reader.read()

    cuts = [0, 3, 50, *range(1000, len(data) - 1, 60_000), len(data) - 1]
    for start, end in zip(cuts, cuts[1:], strict=False):
        sockets[0].sendall(data[start:end])
        with pytest.raises(TimeoutError):
            read()
    sockets[0].sendall(data[-1:])

    message = read()
    assert_same(model if in_place else message, weights())


def test_a_read_that_has_timed_out_does_not_go_on_into_other_tensors(sockets):
    sockets[1].settimeout(0.002)
    sockets[0].sendall(varwire.dumps(weights())[:5000])
    reader = varwire.Reader(sockets[1])
    model = blank(weights())
    with pytest.raises(TimeoutError):
        reader.read_into(model)

    with fails("misuse"):
        reader.read_into(blank(weights()))
    with fails("misuse"):
        reader.read()


def test_a_writer_that_has_timed_out_writes_no_more(sockets):
    sockets[0].settimeout(0.01)
    writer = varwire.Writer(sockets[0])
    with pytest.raises(TimeoutError):
        writer.write({"w": np.zeros(10_000_000)})
    with fails("misuse"):
        writer.write({})


def test_a_message_that_does_not_fit_can_still_be_read():
    reader = varwire.Reader(io.BytesIO(varwire.dumps(weights())))
    model = blank(weights()) | {"ids": np.zeros(1, int)}

    with fails("shape_mismatch", "ids"):
        reader.read_into(model)

    assert not model["embed"].any()
    assert_same(reader.read(), weights())


def test_a_reader_bounds_a_message():
    with fails("over_limit"):
        varwire.Reader(io.BytesIO(varwire.dumps(weights())), max_len=1000).read()


def test_a_stream_that_is_cut_or_damaged_fails():
    data = bytearray(varwire.dumps(weights()))
    with fails("truncated"):
        list(varwire.Reader(io.BytesIO(data[:-100])))
    data[300_000] ^= 1
    with fails("checksum", "embed"):
        varwire.Reader(io.BytesIO(data)).read()


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy])
def test_a_message_is_pickled_out_of_band(make):
    array = noise(1000, 100)
    message = varwire.Message({"w": make(array)}, name="push")
    buffers = []

    pickled = pickle.dumps(message, 5, buffer_callback=buffers.append)
    found = pickle.loads(pickled, buffers=buffers)

    assert len(pickled) < 500 and found.name == "push"
    assert type(found["w"]) is type(message["w"])
    assert np.shares_memory(np.asarray(found["w"]), array)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_messages_bytes_and_errors_are_pickled_in_band(protocol):
    message = varwire.loads(varwire.dumps(weights(), name="push"))
    error = varwire.Error("text", "checksum", "w", 7)
    data = varwire.dumps(message)

    found = pickle.loads(pickle.dumps([message, data, error], protocol))

    assert_same(found[0], weights())
    assert found[0].name == "push" and found[0]["head"].flags.writeable
    assert found[1] == data
    assert (str(found[2]), found[2].kind, found[2].offset) == ("text", "checksum", 7)


def test_a_message_pickles_what_is_no_plain_tensor_as_a_dict_would():
    words = varwire.LoDTensor(torch.ones(2), [[0, 2]])
    message = varwire.Message({"step": 3, "p": torch.nn.Parameter(torch.ones(2)), "words": words})

    found = pickle.loads(pickle.dumps(message, 5))

    assert found["step"] == 3 and isinstance(found["p"], torch.nn.Parameter)
    assert (found["words"].values.tolist(), found["words"].lod) == ([1, 1], [[0, 2]])


def test_a_target_that_the_message_lacks_is_an_error_if_strict():
    reader = varwire.Reader(io.BytesIO(varwire.dumps({"w": np.ones(1)})))
    model = {"w": np.zeros(1), "b": np.zeros(1)}
    with fails("unknown_name", "b"):
        reader.read_into(model)
    reader.read_into(model, strict=False)
    assert model == {"w": 1, "b": 0}


def test_a_reader_does_not_go_on_inside_a_damaged_message():
    data = bytearray(2 * bytes(varwire.dumps(weights())))
    data[300_000] ^= 1
    reader = varwire.Reader(io.BytesIO(data))
    with fails("checksum"):
        reader.read()
    with pytest.raises(varwire.Error, match="failed"):
        reader.read()


def test_a_compressed_stream_that_is_cut_short_does_not_seem_to_end():
    data = gzip.compress(4 * bytes(varwire.dumps({"w": noise(100_000)})))
    with gzip.open(io.BytesIO(data[: len(data) * 5 // 8])) as file, fails("truncated"):
        list(varwire.Reader(file))


def test_a_reply_that_is_passed_on_is_a_request_with_an_id_of_its_own():
    stream = io.BytesIO()
    writer = varwire.Writer(stream, wire="brpc")
    reply = varwire.Message(name="result", call_id=1, is_reply=True)
    writer.write(varwire.Message(call_id=1))
    writer.write(reply)
    writer.write(reply, reply_to=reply)

    stream.seek(0)
    found = [(message.call_id, message.is_reply) for message in varwire.Reader(stream)]
    assert found == [(1, False), (2, False), (1, True)]


def test_a_negative_size_names_its_tensor():
    with pytest.raises(ValueError, match="'w'"):
        varwire.dumps({"w": varwire.LoDTensor(np.ones(2), [[0, -2]])})
