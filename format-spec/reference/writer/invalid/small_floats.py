"""Invalid files whose elements are smaller than a byte."""

from __future__ import annotations

from ..dist import describe, new_mesh, shard
from ..variable import Variable
from .case import Case, Cases, frame

PAIR = new_mesh([0, 1], x=2)


def cases() -> Cases:
    # Each has as many bytes as a reader that rounded up would look for.
    odd_shard = describe([6], PAIR, [shard(0)], rank=0)
    odd_global = describe([3], PAIR, [shard(0)], rank=0)
    for name, what, variable in [
        ("f4", "Three f4e2m1 elements", Variable("x", "f4e2m1", [3], bytes(2))),
        ("f6", "Six f6e2m3 elements", Variable("x", "f6e2m3", [3, 2], bytes(5))),
        ("scalar", "The bits of a scalar", Variable("x", "f6e3m2", [], bytes(1))),
        ("shard", "A shard's elements", Variable("x", "f4e2m1", [3], bytes(2), dist=odd_shard)),
        ("global", "The global elements", Variable("x", "f4e2m1", [2], bytes(1), dist=odd_global)),
    ]:
        why = f"{what} do not fill whole bytes."
        yield Case(f"sub_byte_{name}", "splits_byte", why, frame(variable))

    data = frame(Variable("x", "f4e2m1", [0, 2**61], b""))
    why = "With its dim of 0 as 1, it takes 2^63 bits."
    yield Case("sub_byte_overflow", "shape_overflow", why, data)
