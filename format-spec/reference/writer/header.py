"""Builds a header from nested dicts, with the FlatBuffers project's own builder."""

from __future__ import annotations

from typing import Any

import flatbuffers  # type: ignore

# Each table's fields as name:type, in the order of their ids. frame.fbs has no `later` fields:
# they stand for what a later writer adds.
SCHEMA = {
    "Mesh": "shape:[Uint64] process_ids:[Uint64] axis_names:[string] later:Uint64",
    "Placement": "kind:Uint8 dim:Uint32 order:Uint32 split_factor:Uint64 reduction:Uint8",
    "Dist": "mesh:Uint32 placements:[Placement] split_rule:Uint8 global_shape:[Uint64] rank:Uint64",
    "Variable": (
        "name:string dtype:Uint8 shape:[Uint64] layout:Uint8 kind:Uint8 encoding:Uint8"
        " index_encoding:Uint8 lod_counts:[Uint64] height:Uint64 dist:Dist later:string"
    ),
    "Entry": "key:string value:string",
    "CallError": "code:Int32 text:string",
    "Header": (
        "name:string variables:[Variable] recv:[string] metadata:[Entry] call_id:Uint64"
        " is_reply:Bool error:CallError chunk_len:Uint32 meshes:[Mesh] later:[Entry]"
    ),
}
DEFAULTS = {"dtype": 12, "layout": 2, "split_factor": 1, "call_id": None}
# Ids from here up are far enough from those of frame.fbs to stay unknown as it grows.
LATER_ID = 40


def build(header: dict[str, Any], write_defaults: bool) -> bytes:
    """The FlatBuffer of a header. A field that is missing or None is left out."""
    builder = flatbuffers.Builder(0)

    def prepend(kind: str, value: int) -> None:
        method = "UOffsetTRelative" if is_object(kind) else kind
        getattr(builder, f"Prepend{method}")(value)

    def create(kind: str, value: Any) -> int:
        """Writes an object and gives its offset. A scalar is given back, to be written inline."""
        if not is_object(kind):
            return value
        if kind == "string":
            return builder.CreateString(value)
        if kind in SCHEMA:
            return create_table(kind, value)
        inner = kind[1:-1]
        items = [create(inner, item) for item in value]
        size = 4 if is_object(inner) else 8
        builder.StartVector(size, len(items), size)
        for item in reversed(items):
            prepend(inner, item)
        return builder.EndVector()

    def create_table(table: str, values: dict[str, Any]) -> int:
        kinds = dict(field.split(":") for field in SCHEMA[table].split())
        assert values.keys() <= kinds.keys(), f"{table} lacks a field of {list(values)}"
        slots = []
        for slot, (name, kind) in enumerate(kinds.items()):
            value = values.get(name)
            is_default = value in ("", []) or value == DEFAULTS.get(name, 0)
            if value is not None and (write_defaults or not is_default):
                slots.append((LATER_ID if name == "later" else slot, kind, create(kind, value)))
        builder.StartObject(LATER_ID + 1)
        for slot, kind, value in slots:
            prepend(kind, value)
            builder.Slot(slot)
        return builder.EndObject()

    builder.Finish(create_table("Header", header))
    return bytes(builder.Output())


def is_object(kind: str) -> bool:
    return kind == "string" or kind in SCHEMA or kind.startswith("[")
