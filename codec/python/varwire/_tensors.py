"""Between the tensors of any framework and the extension's views and parts."""

from __future__ import annotations

import array
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, cast

from ._errors import Error
from ._kinds import DistTensor, Kind, LoDTensor, SelectedRows, Sharding
from ._varwire import View

if TYPE_CHECKING:
    from ._varwire import _Parts as Parts

Tensors = Mapping[str, Any]
Views = list[tuple[str, View]]
# Makes a tensor of a dtype and a shape, with any values.
Allocator = Callable[[str, Sequence[int]], Any]

# For each name of a framework, the module that users import, which is also that of its adapter.
MODULES = {"np": "numpy", "pt": "torch", "paddle": "paddle", "jax": "jax"}
ALIASES = {"numpy": "np", "torch": "pt", "pytorch": "pt", "flax": "jax"}
# Each framework takes this many dims. Only an empty tensor can have one that is too long.
MAX_COMMON_DIM_COUNT = 9


class Adapter(Protocol):
    """A module of `_frameworks`. Importing one imports its framework."""

    NAME: str
    TYPES: tuple[type, ...]

    def view_of(self, tensor: Any) -> View | Kind:
        """A view of a plain tensor, or the varwire kind that holds the parts of another."""

    def is_plain(self, tensor: Any) -> bool:
        """Whether it is on the host, and is no more than its dtype, its shape and its values."""

    def mark_written(self, tensor: Any) -> None:
        """Tells autograd, so that it does not use values that it has saved and that are gone."""

    def tensor_of(self, memory: Any, dtype: str, shape: Sequence[int]) -> Any:
        """A tensor that uses `memory`."""

    def to_device(self, tensor: Any, device: Any) -> Any:
        """The tensor, or its copy on another device."""

    def gpu_allocator(self, device: Any) -> Allocator | None:
        """What makes tensors on `device`, if that is a GPU on which they can be filled."""


# It is filled as types are met.
_adapters_by_type: dict[type, Adapter] = {}


@functools.cache
def adapter_named(framework: str) -> Adapter:
    module = MODULES.get(ALIASES.get(framework, framework))
    if module is None:
        raise ValueError(f"there is no framework {framework!r}; choose from {', '.join(MODULES)}")
    return cast(Adapter, importlib.import_module(f"varwire._frameworks.{module}"))


def adapter_for(tensor: Any) -> Adapter:
    """Looks only at the frameworks that have been imported, since no other can have made it."""
    if isinstance(tensor, Kind):
        return adapter_for(tensor.values)
    if type(tensor) not in _adapters_by_type:
        for framework, module in MODULES.items():
            if module in sys.modules and isinstance(tensor, adapter_named(framework).TYPES):
                _adapters_by_type[type(tensor)] = adapter_named(framework)
                break
        else:
            raise TypeError(f"{type(tensor).__name__} is not a tensor")
    return _adapters_by_type[type(tensor)]


def view_of(tensor: Any) -> View:
    adapter = _adapters_by_type.get(type(tensor))
    if adapter is None and not isinstance(tensor, Kind):
        adapter = adapter_for(tensor)
    found = tensor if adapter is None else adapter.view_of(tensor)
    if isinstance(found, View):
        return found

    values = view_of(found.values)
    if isinstance(found, LoDTensor):
        return values.with_lod([[int(offset) for offset in level] for level in found.lod])
    if isinstance(found, DistTensor):
        return values.with_dist(found.sharding._fields(), found.global_shape, found.rank)
    return values.with_rows(found.height, view_of_ids(found.rows))


def view_of_ids(ids: Any) -> View:
    if not isinstance(ids, Sequence):
        view = view_of(ids)
        if view.global_description()[0] == "i64":
            return view
        ids = converted(ids, "np").tolist()
    return View.of_array(array.array("q", ids), "i64")


def views_of(tensors: Tensors) -> Views:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a mapping from names to tensors, not {type(tensors).__name__}")
    views = []
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise TypeError(f"the name {name!r} is not a str")
        try:
            # This is the usual case of `view_of`, without the cost of calling that.
            adapter = _adapters_by_type.get(type(tensor))
            found = tensor if adapter is None else adapter.view_of(tensor)
            views.append((name, found if type(found) is View else view_of(found)))
        except (Error, TypeError) as error:
            raise naming(name, error) from None
        except OverflowError as error:
            raise ValueError(f"variable {name!r}: {error}") from None
    return views


def tensor_of(parts: Parts, make: Callable[[Any, str, Sequence[int]], Any]) -> Any:
    memory, dtype, shape, kind = parts
    values = make(memory, dtype, shape)
    if kind is None:
        return values
    if "lod" in kind:
        return LoDTensor(values, kind["lod"])
    if "ids" in kind:
        return SelectedRows(values, make(kind["ids"], "i64", shape[:1]), kind["height"])
    mesh_shape, ranks, axis_names, placements, split = kind["sharding"]
    sharding = Sharding(ranks, placements, mesh_shape, axis_names, split)
    return DistTensor(values, kind["global_shape"], sharding, kind["rank"])


def tensors_of(
    named_parts: Iterable[tuple[str, Parts]], adapter: Adapter, device: Any = "cpu"
) -> dict[str, Any]:
    def make_on_device(memory: Any, dtype: str, shape: Sequence[int]) -> Any:
        return adapter.to_device(adapter.tensor_of(memory, dtype, shape), device)

    make = adapter.tensor_of if str(device) == "cpu" else make_on_device
    tensors = {}
    for name, parts in named_parts:
        memory, dtype, shape, kind = parts
        try:
            tensors[name] = make(memory, dtype, shape) if kind is None else tensor_of(parts, make)
        except Error as error:
            raise naming(name, error) from None
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            if len(memory) > 0 and len(shape) <= MAX_COMMON_DIM_COUNT:
                raise
            reason = f"the framework cannot hold the shape {list(shape)}"
            raise naming(name, Error(reason, "unrepresentable")) from error
    return tensors


def converted(tensor: Any, framework: str) -> Any:
    """The tensor if it is one of `framework`, and otherwise a copy that is."""
    adapter = adapter_named(framework)
    if not isinstance(tensor, Kind) and adapter_for(tensor) is adapter:
        return tensor
    return tensor_of(view_of(tensor).parts(copy=True), adapter.tensor_of)


def mark_written(tensors: Tensors) -> None:
    for tensor in tensors.values():
        values = tensor.values if isinstance(tensor, Kind) else tensor
        adapter_for(values).mark_written(values)


def naming(name: str, error: Error | TypeError) -> Exception:
    message = f"variable {name!r}: {error}"
    if isinstance(error, Error):
        return Error(message, error.kind, name)
    return TypeError(message)
