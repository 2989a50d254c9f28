"""Reads and checks what a frame's header says, as "The header" in frame.md gives it."""

from __future__ import annotations

from dataclasses import dataclass

import schema
from basics import I64_MAX, FrameError, Json, look_up, require, values_len
from dist import read_dist, read_mesh
from flatbuffer import I32, U8, U32, U64, Buffer, Table
from patch import read_patch
from schema import CallErrorField, EntryField, HeaderField, VariableField
from sections import ALIGNMENT, Section

MAX_CHUNK_LEN = 4_194_304
# This reader's own limit on the decoded sections of one frame. It is not part of the format.
MAX_DECODED_LEN = 2**31
# A LoD offset and a row id each take this many bytes.
INDEX_ENTRY_LEN = 8


@dataclass
class Variable:
    """What the header says of a variable, and of the sections that it has."""

    description: Json
    index_sections: list[Section]
    value_section: Section
    # Whether `encoding` or `index_encoding` is chunks, even if there is no such section.
    is_chunked: bool


@dataclass
class Header:
    # All that a message has besides its variables, such as its name.
    envelope: Json
    variables: list[Variable]
    chunk_len: int


def parse_header(data: bytes) -> Header:
    """Parses the bytes of a header, whose CRC has been checked."""
    root = Buffer(data).root()
    envelope = read_envelope(root)
    meshes = [read_mesh(table) for table in root.tables(HeaderField.MESHES)]
    variables = [read_variable(table, meshes) for table in root.tables(HeaderField.VARIABLES)]

    names = {variable.description["name"] for variable in variables}
    require(len(names) == len(variables), "a variable name is repeated", "repeated_name")

    chunk_len = root.number(HeaderField.CHUNK_LEN, U32)
    if any(variable.is_chunked for variable in variables):
        is_valid = chunk_len % ALIGNMENT == 0 and ALIGNMENT <= chunk_len <= MAX_CHUNK_LEN
        require(is_valid, f"chunk_len is {chunk_len}")

    total_len = 0
    for variable in variables:
        for section in [*variable.index_sections, variable.value_section]:
            total_len += section.decoded_len
    require(total_len <= MAX_DECODED_LEN, f"a frame holds {total_len} bytes", "limit")

    return Header(envelope, variables, chunk_len)


def read_envelope(root: Table) -> Json:
    """The message's name, the variables that it asks for, and whichever other fields it sets."""
    envelope: Json = {
        "name": root.string(HeaderField.NAME),
        "recv": root.strings(HeaderField.RECV),
    }

    entries = root.tables(HeaderField.METADATA)
    metadata = {entry.string(EntryField.KEY): entry.string(EntryField.VALUE) for entry in entries}
    require(len(metadata) == len(entries), "a metadata key is repeated", "repeated_name")
    if metadata:
        envelope["metadata"] = metadata

    if root.has(HeaderField.CALL_ID):
        envelope["call_id"] = root.number(HeaderField.CALL_ID, U64)
    if root.number(HeaderField.IS_REPLY, U8) != 0:
        envelope["reply"] = True

    error = root.table(HeaderField.ERROR)
    if error is not None:
        envelope["error"] = error.string(CallErrorField.TEXT)
        envelope["error_code"] = error.number(CallErrorField.CODE, I32)
    return envelope


def read_variable(table: Table, meshes: list[Json]) -> Variable:
    """The variable in a `Variable` table."""
    dtype_code = table.number(VariableField.DTYPE, U8, schema.DEFAULT_DTYPE)
    dtype = look_up(schema.DTYPES, dtype_code, "dtype")
    shape = table.u64s(VariableField.SHAPE)
    layout_code = table.number(VariableField.LAYOUT, U8, schema.DEFAULT_LAYOUT)
    layout = look_up(schema.LAYOUTS, layout_code, "layout")
    kind = look_up(schema.KINDS, table.number(VariableField.KIND, U8), "kind")
    value_encoding = read_encoding(table, VariableField.ENCODING)
    index_encoding = read_encoding(table, VariableField.INDEX_ENCODING)
    lod_counts = table.u64s(VariableField.LOD_COUNTS)
    height = table.number(VariableField.HEIGHT, U64)
    dist = table.table(VariableField.DIST)
    patch = table.table(VariableField.PATCH)
    decoded_len = values_len(shape, dtype.element_bits)

    # Each kind has a field of its own, which the other kinds must leave out.
    if kind != "dense":
        require(not lod_counts, f"a {kind} variable has LoD")
    if kind != "selected_rows":
        require(height == 0, f"a {kind} variable has a height")
    if kind not in ("dist", "patch"):
        require(dist is None, f"a {kind} variable has a dist table")
    if kind != "patch":
        require(patch is None, f"a {kind} variable has a patch table")

    description: Json = {"kind": kind, "dtype": dtype.name, "shape": shape}
    if layout_code != schema.DEFAULT_LAYOUT:
        description["layout"] = layout
    if dist is not None:
        description.update(read_dist(dist, meshes, shape, dtype.element_bits))

    # The number of entries in each index section.
    if kind == "dense":
        entry_counts = lod_counts
    elif kind == "selected_rows":
        require(len(shape) > 0, "selected rows have rank 0")
        require(height <= I64_MAX, "a height passes 2^63-1")
        description["height"] = height
        entry_counts = [shape[0]]
    elif kind == "dist":
        require(dist is not None, "a dist variable has no dist table")
        entry_counts = []
    else:
        if patch is None:
            raise FrameError("malformed", "a patch variable has no patch table")
        # What has been read so far describes the tensor that the patch is for.
        if dist is None:
            tensor = {**description, "kind": "dense", "lod": []}
        else:
            tensor = {**description, "kind": "dist"}
        description = read_patch(patch, tensor)
        decoded_len = description["shape"][0]
        entry_counts = []

    description = {"name": table.string(VariableField.NAME), **description}
    value_section = Section(decoded_len, value_encoding)
    index_sections = [Section(count * INDEX_ENTRY_LEN, index_encoding) for count in entry_counts]
    is_chunked = "chunks" in (value_encoding, index_encoding)
    return Variable(description, index_sections, value_section, is_chunked)


def read_encoding(table: Table, field: VariableField) -> str:
    return look_up(schema.ENCODINGS, table.number(field, U8), "encoding")
