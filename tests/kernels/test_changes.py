"""The kernels of patches, against NumPy."""

import numpy as np
import pytest

CHANGE = np.dtype([("position", "u4"), ("value", "u4")])
JOB = np.dtype(
    [
        ("base", "u8"),
        ("updated", "u8"),
        ("list", "u8"),
        ("len", "u4"),
        ("word_len", "u4"),
        ("list_count", "u4"),
        ("found_count", "u4"),
    ]
)


def changes_of(positions, values):
    return np.rec.fromarrays([positions, values], CHANGE).tobytes()


@pytest.mark.parametrize("word_len", [1, 2, 4])
@pytest.mark.parametrize("count", [1, 33, 20_001])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_changes_are_found_resolved_and_stored(device, word_len, count, share):
    random = np.random.default_rng(count)
    base = np.frombuffer(random.bytes(count * word_len), f"u{word_len}")
    positions = np.flatnonzero(random.random(count) < share)
    updated = base.copy()
    updated[positions] ^= (1 << random.integers(8 * word_len, size=len(positions))).astype(
        base.dtype
    )

    base_memory, base_address = device.put(base.tobytes(), gap_len=count % 3)
    _updated_memory, updated_address = device.put(updated.tobytes())

    def run(kernel, list_address, list_count):
        job = (base_address, updated_address, list_address, base.nbytes, word_len, list_count, 0)
        return device.run(kernel, np.array([job], JOB))[0]["found_count"]

    for list_count in (len(positions) // 2, len(positions)):
        list_memory, list_address = device.put(bytes(list_count * CHANGE.itemsize))
        assert run("find_changes", list_address, list_count) == len(positions)
        listed = positions[:list_count]
        assert device.get(list_memory) == changes_of(listed, (updated - base)[listed])

    run("resolve_changes", list_address, list_count)
    assert device.get(list_memory) == changes_of(positions, updated[positions])
    assert device.get(base_memory) == base.tobytes()

    run("store_changes", list_address, list_count)
    assert device.get(base_memory) == updated.tobytes()


@pytest.mark.parametrize("kernel", ["resolve_changes", "store_changes"])
def test_a_position_past_the_end_is_left_out(device, kernel):
    base_memory, base_address = device.put(bytes(8))
    _list_memory, list_address = device.put(changes_of([2, 1 << 30], [1, 1]))

    device.run(kernel, np.array([(base_address, 0, list_address, 8, 4, 2, 0)], JOB))

    assert device.get(base_memory) == bytes(8)
