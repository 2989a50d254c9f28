"""Moves variables into and out of a scope, which is Paddle's map from names to variables.

Paddle's encoder takes its variables from a scope, and its decoder puts them into one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from paddle.base import core

from messages import Variable

# Paddle's extension module has no type stubs.
Scope = Any


def new_scope(variables: Sequence[Variable] = ()) -> Scope:
    scope = core.Scope()
    for variable in variables:
        store(scope, variable)
    return scope


def store(scope: Scope, variable: Variable) -> None:
    """Copies a variable into the scope, under its name."""
    slot = scope.var(variable.name)
    if variable.rows is None:
        tensor = slot.get_tensor()
    else:
        selected_rows = slot.get_selected_rows()
        selected_rows.set_height(variable.height)
        selected_rows.set_rows(variable.rows)
        tensor = selected_rows.get_tensor()

    tensor.set(variable.value, core.CPUPlace())
    if variable.lod:
        tensor.set_lod(variable.lod)


def read_dense(scope: Scope, name: str) -> Variable:
    tensor = scope.find_var(name).get_tensor()
    return Variable(name, np.array(tensor), lod=tensor.lod())


def read_selected_rows(scope: Scope, name: str) -> Variable:
    selected_rows = scope.find_var(name).get_selected_rows()
    value = np.array(selected_rows.get_tensor())
    return Variable(name, value, rows=selected_rows.rows(), height=selected_rows.height())


def saved_bytes(variable: Variable) -> bytes:
    """What Paddle writes to disk for a variable: see format-spec/paddle-saved.md."""
    scope = new_scope([variable])
    slot = scope.find_var(variable.name)
    if variable.rows is None:
        return core.save_lod_tensor_to_memory(slot.get_tensor())
    return core.save_selected_rows_to_memory(slot.get_selected_rows())
