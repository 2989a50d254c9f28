"""The invalid golden files. Each breaks one rule, so that only one fault can be reported."""

from __future__ import annotations

from . import codecs, dists, patches, seals, small_floats, structure
from .case import Cases


def cases() -> Cases:
    """Every file, in the order of expected.json."""
    yield from structure.cases()
    yield from codecs.cases()
    yield from dists.cases()
    yield from small_floats.cases()
    yield from seals.cases()
    yield from patches.cases()
