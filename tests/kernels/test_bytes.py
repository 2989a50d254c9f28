"""The kernels that take any bytes. One launch has a job for each length."""

import zlib

import numpy as np
import pytest

from devices import COPY_JOB, CRC_JOB

# Around a word, a vector and a row of the CRC, and then the usual chunk and the longest.
LENGTHS = [*range(40), 8191, 8192, 8193, 70_001, 256 << 10, 4 << 20]
GAP_LENS = [0, 1, 7, 14]


def random_ranges():
    random = np.random.default_rng(0)
    return [random.bytes(length) for length in LENGTHS]


@pytest.mark.parametrize("gap_len", GAP_LENS)
def test_a_crc_is_that_of_zlib(device, gap_len):
    ranges = random_ranges()
    placed = [device.put(data, gap_len) for data in ranges]
    jobs = np.zeros(len(ranges), CRC_JOB)
    jobs["data"] = [address for _, address in placed]
    jobs["len"] = LENGTHS

    results = device.run("crc32", jobs)

    assert results["crc"].tolist() == [zlib.crc32(data) for data in ranges]


@pytest.mark.parametrize("gap_len", GAP_LENS)
def test_a_copy_fills_its_range_and_no_more(device, gap_len):
    margin = b"\xa5" * 9
    ranges = random_ranges()
    sources = [device.put(data, gap_len) for data in ranges]
    targets = [device.put(margin + bytes(length) + margin, gap_len // 2) for length in LENGTHS]
    jobs = np.zeros(len(ranges), COPY_JOB)
    jobs["from"] = [address for _, address in sources]
    jobs["to"] = [address + len(margin) for _, address in targets]
    jobs["len"] = LENGTHS

    device.run("copy_ranges", jobs)

    for data, (target, _) in zip(ranges, targets):
        assert device.get(target) == margin + data + margin, len(data)
