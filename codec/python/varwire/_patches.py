"""Patches: what has changed in a model since an earlier version of it."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from . import _varwire
from ._errors import Error
from ._message import envelope_of
from ._tensors import Tensors, Views, adapter_for, adapter_named, mark_written, tensors_of, views_of
from ._varwire import Bytes, Update


def delta(
    base: Tensors,
    new: Tensors,
    *,
    compress: str | None = "auto",
    name: str | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Bytes:
    """The patch that turns `base` into `new`, exact to the bit. It is a frame.

    A tensor goes whole, compressed with `compress`, if it is new or reshaped, or if most of it has
    changed. `base` must be a copy: a `state_dict()` changes with its model.

    >>> base = {"w": np.zeros(100_000)}
    >>> new = {"w": base["w"].copy()}
    >>> new["w"][7] = 0.5
    >>> len(varwire.delta(base, new)) < 300
    True
    """
    return make_update(base, new, envelope_of(new, name, None, metadata)).encode(compress).join()


def apply(tensors: Tensors, patch: Any, *, restructure: bool = False) -> dict[str, str]:
    """Applies a patch in place, all or nothing. It is `check` and `commit` in one.

    >>> model = {"w": np.zeros(100)}
    >>> patch = varwire.delta(model, {"w": np.eye(1, 100)[0], "b": np.ones(1)})
    >>> varwire.apply(model, patch, restructure=True)
    {'w': 'changed', 'b': 'added'}
    >>> set(varwire.apply(model, patch).values())
    {'already_new'}
    """
    checked = check(tensors, patch, restructure=restructure)
    checked.commit()
    return checked.outcomes


def check(tensors: Tensors, patch: Any, *, restructure: bool = False) -> Checked:
    """Verifies a patch against every tensor and every result, and writes nothing.

    `patch` is bytes-like, or the path of a file. The model can serve meanwhile. Only with
    `restructure` may it add, remove or replace tensors. That changes the dict that is given, and
    not a module that the dict was made from.

    >>> model = {"w": np.zeros(100)}
    >>> checked = varwire.check(model, varwire.delta(model, {"w": np.eye(1, 100)[0]}))
    >>> float(model["w"][0])
    0.0
    """
    return Checked(tensors, update_of(patch), restructure)


def merge(first: Any, *later: Any) -> Bytes:
    """The patch that does what these would, one after another. It needs no base.

    >>> steps = [{"w": np.eye(1, 100, step)[0]} for step in range(3)]
    >>> patches = [varwire.delta(*steps[step : step + 2]) for step in range(2)]
    >>> varwire.merge(*patches) == varwire.delta(steps[0], steps[2])
    True
    """
    merged = functools.reduce(Update.merged_with, map(update_of, later), update_of(first))
    return merged.encode("auto").join()


class Checked:
    """A patch that is known to fit its tensors.

    `outcomes` has "changed", "unchanged", "already_new", "added", "removed" or "replaced" for each
    name. `name` and `metadata` are those that `delta` was given.

    >>> model = {"w": np.zeros(100)}
    >>> checked = varwire.check(model, varwire.delta(model, {"w": np.eye(1, 100)[0]}))
    >>> checked.commit()
    >>> checked.outcomes, float(model["w"][0])
    ({'w': 'changed'}, 1.0)
    """

    __module__ = "varwire"

    def __init__(self, tensors: Tensors, update: Update, restructure: bool = False) -> None:
        self._tensors = tensors
        self._removed: list[str] = []
        self._replaced: dict[str, Any] = {}
        views = views_of(tensors)
        if restructure:
            if not isinstance(tensors, MutableMapping):
                raise TypeError(f"a {type(tensors).__name__} cannot be restructured")
            update, others = update.split(views)
            self._removed = [name for name, parts in others if parts is None]
            self._replaced = tensors_like(
                tensors, [(name, parts) for name, parts in others if parts]
            )

        self._checked = check_in_place(views, update)
        envelope = update.envelope()
        self.name: str = envelope["name"]
        self.metadata: dict[str, str] = envelope["metadata"]
        self.outcomes = dict(self._checked.outcomes)
        self.outcomes |= {
            name: "replaced" if name in tensors else "added" for name in self._replaced
        }
        self.outcomes |= dict.fromkeys(self._removed, "removed")

    def commit(self) -> None:
        """Stores the new values, which is quick. Nothing may have written to the tensors since.

        >>> model = {"w": np.zeros(100)}
        >>> varwire.check(model, varwire.delta(model, {}), restructure=True).commit()
        >>> model
        {}
        """
        self._checked.commit(views_of(self._tensors))
        mark_written(self._tensors)
        if isinstance(self._tensors, MutableMapping):
            self._tensors.update(self._replaced)
            for name in self._removed:
                del self._tensors[name]


def check_in_place(views: Views, update: Update) -> _varwire.Checked:
    try:
        return _varwire.check(views, update)
    except Error as error:
        _, others = update.split(views)
        if error.variable not in dict(others):
            raise
        advice = "`apply` with restructure=True adds, removes and replaces tensors"
        raise Error(f"{error}; {advice}", error.kind, error.variable) from None


def tensors_like(model: Tensors, named_parts: list[tuple[str, Any]]) -> dict[str, Any]:
    """New tensors of the framework and the device of the model's first."""
    first = next(iter(model.values()), None)
    adapter = adapter_named("np") if first is None else adapter_for(first)
    return tensors_of(named_parts, adapter, getattr(first, "device", "cpu"))


def make_update(base: Tensors, new: Tensors, envelope: dict[str, Any]) -> Update:
    return _varwire.delta(views_of(base), views_of(new), envelope)


def update_of(patch: Any) -> Update:
    if isinstance(patch, str | os.PathLike):
        return Update(Path(patch).read_bytes())
    return Update(patch)
