"""Builds a frame's header from nested dicts, with the FlatBuffers project's own builder."""

from __future__ import annotations

from typing import Any

import flatbuffers  # type: ignore

# The tables of frame.fbs, with the name and the type of each field, in the order of their ids.
# A type is a scalar as the builder spells it, "string", a table, or one of those in brackets for a
# vector. frame.fbs has no `later` fields: they stand for what a later writer adds.
SCHEMA = {
    "Mesh": {
        "shape": "[Uint64]",
        "process_ids": "[Uint64]",
        "axis_names": "[string]",
        "later": "Uint64",
    },
    "Placement": {
        "kind": "Uint8",
        "dim": "Uint32",
        "order": "Uint32",
        "split_factor": "Uint64",
        "reduction": "Uint8",
        "block_size": "Uint64",
    },
    "Dist": {
        "mesh": "Uint32",
        "placements": "[Placement]",
        "split_rule": "Uint8",
        "global_shape": "[Uint64]",
        "rank": "Uint64",
    },
    "Patch": {
        "action": "Uint8",
        "base_crc": "Uint32",
        "new_crc": "Uint32",
        "change_count": "Uint64",
        "coded_len": "Uint64",
    },
    "Variable": {
        "name": "string",
        "dtype": "Uint8",
        "shape": "[Uint64]",
        "layout": "Uint8",
        "kind": "Uint8",
        "encoding": "Uint8",
        "index_encoding": "Uint8",
        "lod_counts": "[Uint64]",
        "height": "Uint64",
        "dist": "Dist",
        "patch": "Patch",
        "later": "string",
    },
    "Entry": {"key": "string", "value": "string"},
    "CallError": {"code": "Int32", "text": "string"},
    "Header": {
        "name": "string",
        "variables": "[Variable]",
        "recv": "[string]",
        "metadata": "[Entry]",
        "call_id": "Uint64",
        "is_reply": "Bool",
        "error": "CallError",
        "chunk_len": "Uint32",
        "meshes": "[Mesh]",
        "later": "[Entry]",
    },
}
# The scalar fields whose default is not 0.
DEFAULTS = {"dtype": 12, "layout": 2, "split_factor": 1, "block_size": 1, "call_id": None}
# The id of `later`, which is far enough from those of frame.fbs to stay unknown as it grows.
LATER_ID = 40

OFFSET_LEN = 4
UINT64_LEN = 8


class HeaderBuilder:
    """Builds one header.

    A FlatBuffer is written from back to front, so an object is written before whatever points at
    it. A field that is missing or None is left out. So is a field that has its default value,
    unless `write_defaults` is set.
    """

    def __init__(self, *, write_defaults: bool) -> None:
        self._builder = flatbuffers.Builder(0)
        self._write_defaults = write_defaults

    def build(self, header: dict[str, Any]) -> bytes:
        self._builder.Finish(self._write_table("Header", header))
        return bytes(self._builder.Output())

    def _prepare(self, type_name: str, value: Any) -> int:
        """What a table or vector stores for a value.

        That is a scalar itself, or the offset of an object, which is written here.
        """
        if not is_object(type_name):
            return value
        if type_name == "string":
            return self._builder.CreateString(value)
        if type_name in SCHEMA:
            return self._write_table(type_name, value)
        return self._write_vector(type_name.strip("[]"), value)

    def _write_vector(self, element_type: str, values: list[Any]) -> int:
        elements = [self._prepare(element_type, value) for value in values]

        # The schema's only vectors of scalars are of Uint64.
        element_len = OFFSET_LEN if is_object(element_type) else UINT64_LEN
        self._builder.StartVector(element_len, len(elements), alignment=element_len)
        for element in reversed(elements):
            self._prepend(element_type, element)
        return self._builder.EndVector()

    def _write_table(self, table: str, values: dict[str, Any]) -> int:
        types = SCHEMA[table]
        assert values.keys() <= types.keys(), f"{table} lacks a field of {list(values)}"

        stored = {}
        for name, type_name in types.items():
            value = values.get(name)
            if value is not None and (self._write_defaults or not is_default(name, value)):
                stored[name] = self._prepare(type_name, value)

        self._builder.StartObject(LATER_ID + 1)
        for name, value in stored.items():
            field_id = LATER_ID if name == "later" else list(types).index(name)
            self._prepend(types[name], value)
            self._builder.Slot(field_id)
        return self._builder.EndObject()

    def _prepend(self, type_name: str, stored: int) -> None:
        """Writes what `_prepare` gave."""
        if is_object(type_name):
            self._builder.PrependUOffsetTRelative(stored)
        else:
            getattr(self._builder, f"Prepend{type_name}")(stored)


def is_object(type_name: str) -> bool:
    """Whether a value of this type is stored apart, and reached through an offset."""
    return type_name == "string" or type_name in SCHEMA or type_name.startswith("[")


def is_default(name: str, value: Any) -> bool:
    return value in ("", []) or value == DEFAULTS.get(name, 0)
