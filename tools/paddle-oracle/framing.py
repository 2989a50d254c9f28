"""Finds the parts of a brpc frame, and the few fields of them that these scripts need.

format-spec/paddle-wire.md gives the layout, and format-spec/proto the numbers of the fields. The
values, shapes and LoD of variables are never read here: that is left to Paddle.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

MAGIC = b"PRPC"
# The magic, the length of the body that follows, and the length of the meta that starts the body.
PREFIX = struct.Struct(">4sII")

# Fields of `RpcMeta`, and of the `RpcResponseMeta` inside it.
META_RESPONSE = 2
META_ATTACHMENT_SIZE = 5
RESPONSE_ERROR_TEXT = 2

# Fields of `MultiVariableMessage`, which is the header.
HEADER_MESSAGE_NAME = 1
HEADER_SEND_VAR_NAMES = 2
HEADER_RECV_VAR_NAMES = 3
HEADER_VAR_MESSAGES = 4

# Fields of `VariableMessage`.
VARIABLE_VARNAME = 1
VARIABLE_TYPE = 2
VARIABLE_DATA_TYPE = 3

# The `type` of selected rows.
TYPE_SELECTED_ROWS = 1

# The wire type of a protobuf field that is a length and then that many bytes.
LENGTH_DELIMITED = 2


class Frame(NamedTuple):
    # brpc's own description of the call.
    meta: bytes
    # Paddle's description of the variables, and their values.
    header: bytes
    attachment: bytes


class VariableHeader(NamedTuple):
    name: str
    is_selected_rows: bool
    dtype_code: int


@dataclass
class Header:
    name: str = ""
    send: list[str] = field(default_factory=list)
    recv: list[str] = field(default_factory=list)
    variables: list[VariableHeader] = field(default_factory=list)


def read_frame(stream: BinaryIO) -> bytes:
    """The bytes of the next frame in a stream."""
    prefix = stream.read(PREFIX.size)
    magic, body_len, _meta_len = PREFIX.unpack(prefix)
    if magic != MAGIC:
        raise ValueError("not a whole brpc frame")
    body = stream.read(body_len)
    if len(body) < body_len:
        raise ValueError("not a whole brpc frame")
    return prefix + body


def parse_frame(data: bytes) -> Frame:
    """The parts of what `read_frame` gave."""
    _magic, _body_len, meta_len = PREFIX.unpack_from(data)
    header_start = PREFIX.size + meta_len
    meta = data[PREFIX.size : header_start]

    attachment_len = dict(proto_fields(meta)).get(META_ATTACHMENT_SIZE, 0)
    header_end = len(data) - attachment_len
    return Frame(meta, header=data[header_start:header_end], attachment=data[header_end:])


def split_frames(data: bytes) -> Iterator[Frame]:
    """Each of the frames that lie one after another in `data`."""
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        yield parse_frame(read_frame(stream))


def error_text(reply: Frame) -> str:
    """The reason that an error reply gives."""
    meta = dict(proto_fields(reply.meta))
    response = dict(proto_fields(meta[META_RESPONSE]))
    return response[RESPONSE_ERROR_TEXT].decode()


def parse_header(data: bytes) -> Header:
    header = Header()
    for number, value in proto_fields(data):
        if number == HEADER_MESSAGE_NAME:
            header.name = value.decode()
        elif number == HEADER_SEND_VAR_NAMES:
            header.send.append(value.decode())
        elif number == HEADER_RECV_VAR_NAMES:
            header.recv.append(value.decode())
        elif number == HEADER_VAR_MESSAGES:
            header.variables.append(parse_variable_header(value))
    return header


def parse_variable_header(data: bytes) -> VariableHeader:
    fields = dict(proto_fields(data))
    return VariableHeader(
        name=fields[VARIABLE_VARNAME].decode(),
        is_selected_rows=fields.get(VARIABLE_TYPE) == TYPE_SELECTED_ROWS,
        dtype_code=fields.get(VARIABLE_DATA_TYPE, 0),
    )


def proto_fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """The number and the value of each field in a protobuf message.

    A value is `bytes` or an `int`. Fixed-width fields are not understood: these messages have none.
    """
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        # The low three bits of a field's key are its wire type.
        number, wire_type = divmod(read_varint(stream), 8)
        if wire_type == LENGTH_DELIMITED:
            length = read_varint(stream)
            yield number, stream.read(length)
        else:
            yield number, read_varint(stream)


def read_varint(stream: BinaryIO) -> int:
    """A varint has seven bits in each byte, lowest first. A set top bit means that more follow."""
    value = 0
    shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7
