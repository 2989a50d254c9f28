"""Invalid files whose frames are sealed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..encoders import none
from ..frame import Message, join
from ..seal import LOCATOR_LEN, Seal
from ..variable import tensor
from .case import Case, Cases, frame
from .structure import flip_bit

RAW = tensor("raw", "f32", [2, 3])
CHUNKED = tensor("chunked", "u8", [100], codecs=[none])


def sealed(edit: Callable[[Seal], None] | None = None) -> bytes:
    return frame(RAW, CHUNKED, chunk_len=64, is_sealed=True, edit_seal=edit)


def cases() -> Cases:
    yield Case("seal_absent", "truncated", "The input ends before the seal.", sealed()[:-64])
    yield Case("seal_cut", "truncated", "The input ends inside the locator.", sealed()[:-1])
    for name, offset in [("table", -64), ("locator", -LOCATOR_LEN)]:
        why = f"A bit of the seal's {name} is flipped."
        yield Case(f"seal_crc_{name}", "checksum", why, flip_bit(sealed(), offset))
    yield from splices()
    yield from wrong_fields()


def splices() -> Cases:
    """A section comes from another frame with the same header, so its own CRCs are right."""
    ours = Message([RAW, CHUNKED], chunk_len=64, is_sealed=True)
    other_values = [replace(item, values=item.values[::-1]) for item in ours.variables]
    theirs = replace(ours, variables=other_values)
    for position, variable in enumerate(ours.variables, start=1):
        parts = ours.parts()
        parts[position] = theirs.parts()[position]
        why = "A section is that of another frame with the same header."
        yield Case(f"seal_splice_{variable.name}", "checksum", why, join(parts))


def wrong_fields() -> Cases:
    """The seal's own CRCs are right."""

    def magic(seal: Seal) -> None:
        seal.magic = b"\x89VWF"

    def frame_len(seal: Seal) -> None:
        seal.preceding_len += 64

    def header_crc(seal: Seal) -> None:
        seal.header_crc ^= 1

    def padding(seal: Seal) -> None:
        seal.padding_byte = 1

    def raw_stored_len(seal: Seal) -> None:
        seal.entries[0].stored_len -= 1

    def chunk_stored_len(seal: Seal) -> None:
        seal.entries[1].stored_len -= 1

    for edit in [magic, frame_len, header_crc, padding, raw_stored_len, chunk_stored_len]:
        name = edit.__name__
        yield Case(f"seal_{name}", "malformed", f"The seal's {name} is wrong.", sealed(edit))
