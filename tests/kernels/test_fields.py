"""The kernels of the `fields` codec, against the host's encoder and decoder."""

import zlib
from typing import NamedTuple

import numpy as np
import pytest

import devices
from host import CHUNK_LEN, FIELDS_CODEC, NO_CODEC, Chunk

# A stream has at most this many symbols.
BLOCK_COUNT = 16_384
UNWRITTEN = b"\xa5"
ELEMENT_COUNTS = [1, 7, 33, 1000, BLOCK_COUNT, BLOCK_COUNT + 1, 50_003, 300_000]


class Layout(NamedTuple):
    number: int
    element_len: int


LAYOUTS = {
    "U8": Layout(0, 1),
    "F8_E4M3": Layout(1, 1),
    "F8_E5M2": Layout(2, 1),
    "F16": Layout(3, 2),
    "BF16": Layout(4, 2),
    "F32": Layout(5, 4),
}


def samples(dtype, count):
    """Tensors that look like weights, and others that take the codec's rarer paths."""
    random = np.random.default_rng(count)
    weights = random.normal(0, 0.02, count).astype("f4")
    half_bits = weights.astype("f2").view("u2")
    # The plan from the first block of these fits none of the others.
    drifting = weights * np.logspace(-20, 20, count, dtype="f4")
    floats = [weights, drifting, np.ones(count, "f4"), np.maximum(weights, 0)]
    float_bits = [values.view("u4") for values in floats]

    arrays = {
        "U8": [random.geometric(0.3, count).astype("u1")],
        "F8_E4M3": [(half_bits >> 7).astype("u1")],
        "F8_E5M2": [(half_bits >> 8).astype("u1")],
        "F16": [half_bits],
        "BF16": [(bits >> 16).astype("u2") for bits in float_bits],
        "F32": float_bits + [bits & 0xFFFF0000 for bits in float_bits],
    }
    noise = random.bytes(count * LAYOUTS[dtype].element_len)
    return [array.tobytes() for array in arrays[dtype]] + [noise]


def cut(data):
    return [data[start : start + CHUNK_LEN] for start in range(0, len(data), CHUNK_LEN)]


def encode(device, layout, data, gap_len=0):
    """The chunk for `data`, which has no codec if the kernel cannot shrink it."""
    _source, data_address = device.put(data, gap_len)
    payload, payload_address = device.put(bytes(len(data) + min(len(data), BLOCK_COUNT) + 1))
    job = (data_address, payload_address, len(data), 0, layout.number, 0)
    [result] = device.run("encode_fields", np.array([job], devices.ENCODE_JOB))
    if result["payload_len"] >= len(data):
        return Chunk(NO_CODEC, data, len(data))
    return Chunk(FIELDS_CODEC, device.get(payload)[: result["payload_len"]], len(data))


def unpack(device, chunk, payload_crc, data_crc=None, gap_len=0):
    """The kernel's verdict on a chunk, and what it leaves in a target that held UNWRITTEN."""
    steps = devices.CHECK_PAYLOAD
    if chunk.codec == FIELDS_CODEC:
        steps |= devices.DECODE_FIELDS
    if data_crc is not None:
        steps |= devices.CHECK_DATA
    target, data_address = device.put(UNWRITTEN * chunk.decoded_len, gap_len)
    _source, payload_address = device.put(chunk.payload)
    lens = (chunk.decoded_len, len(chunk.payload))
    job = (data_address, payload_address, *lens, data_crc or 0, payload_crc, steps, 0)
    [result] = device.run("unpack_blocks", np.array([job], devices.UNPACK_JOB))
    return result["verdict"], device.get(target)


def decode(device, chunk, gap_len=0):
    """The values of a chunk that has a valid CRC, or None if the kernel refuses it."""
    verdict, data = unpack(device, chunk, zlib.crc32(chunk.payload), gap_len=gap_len)
    assert verdict in (devices.DONE, devices.INVALID_PAYLOAD)
    return data if verdict == devices.DONE else None


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_chunk_is_checked_before_and_after_it_is_decoded(device, is_compressed):
    data = samples("BF16", 20_001)[0]
    chunk = Chunk(NO_CODEC, data, len(data))
    if is_compressed:
        chunk = encode(device, LAYOUTS["BF16"], data)
        assert chunk.codec == FIELDS_CODEC
    payload_crc = zlib.crc32(chunk.payload)
    data_crc = zlib.crc32(data)

    assert unpack(device, chunk, payload_crc, data_crc) == (devices.DONE, data)
    untouched = UNWRITTEN * len(data)
    assert unpack(device, chunk, payload_crc ^ 1) == (devices.WRONG_PAYLOAD_CRC, untouched)
    assert unpack(device, chunk, payload_crc, data_crc ^ 1)[0] == devices.WRONG_DATA_CRC


@pytest.mark.parametrize("dtype", LAYOUTS)
def test_each_side_decodes_what_the_other_encodes(device, host, dtype):
    layout = LAYOUTS[dtype]
    to_host_count = 0
    from_host_count = 0
    for count in ELEMENT_COUNTS:
        for index, data in enumerate(samples(dtype, count)):
            gap_len = (count + index) % 3 * layout.element_len
            ours = [encode(device, layout, values, gap_len) for values in cut(data)]
            front, theirs = host.encode(dtype, count, data)

            for chunks in (ours, theirs):
                for chunk, values in zip(chunks, cut(data)):
                    if chunk.codec == FIELDS_CODEC:
                        assert decode(device, chunk, gap_len) == values, (count, index)
            from_host_count += sum(chunk.codec == FIELDS_CODEC for chunk in theirs)

            # A frame that the host left raw has no place for chunks.
            if theirs:
                assert host.decoded_crc(front, ours) == zlib.crc32(data), (count, index)
                to_host_count += sum(chunk.codec == FIELDS_CODEC for chunk in ours)

    assert to_host_count > 0
    assert from_host_count > 0


def damage(payload, random):
    """Flips a bit, often in the first level's header, and sometimes drops the last byte too."""
    damaged = bytearray(payload[:-1] if random.random() < 0.1 else payload)
    end = random.choice([12, len(damaged)])
    # The first byte names the layout, and the host has one more of those than the kernel.
    damaged[random.integers(1, min(end, len(damaged)))] ^= 1 << random.integers(8)
    return bytes(damaged)


@pytest.mark.parametrize("dtype", LAYOUTS)
def test_both_judge_a_damaged_payload_alike(device, host, dtype):
    random = np.random.default_rng(0)
    verdicts = set()
    for count in (BLOCK_COUNT + 1, 50_003):
        for data in samples(dtype, count):
            front, _ = host.encode(dtype, count, data)
            chunk = encode(device, LAYOUTS[dtype], data)
            if chunk.codec != FIELDS_CODEC:
                continue
            for _ in range(24):
                damaged = chunk._replace(payload=damage(chunk.payload, random))
                decoded = decode(device, damaged)
                crc = None if decoded is None else zlib.crc32(decoded)
                assert crc == host.decoded_crc(front, [damaged])
                verdicts.add(decoded is None)

    assert verdicts == {True, False}


@pytest.mark.parametrize("dtype", ["BF16", "F32"])
def test_weights_shrink_about_as_much_as_on_the_host(device, host, dtype):
    count = 1 << 19
    weights = samples(dtype, count)[0]
    _, theirs = host.encode(dtype, count, weights)
    ours = [encode(device, LAYOUTS[dtype], values) for values in cut(weights)]

    our_len, their_len = (sum(len(chunk.payload) for chunk in side) for side in (ours, theirs))
    assert 0.99 * our_len <= their_len < len(weights)
