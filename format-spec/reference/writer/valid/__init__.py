"""The valid golden files."""

from __future__ import annotations

from . import codecs, dists, messages, patches, seals, small_floats
from .case import Cases


def cases() -> Cases:
    """Every file, in the order of expected.json."""
    yield from messages.cases()
    yield from codecs.cases()
    yield from dists.cases()
    yield from small_floats.cases()
    yield from seals.cases()
    yield from patches.cases()
