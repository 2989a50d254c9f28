"""The enums and the field ids of frame.fbs, the schema of a frame's header."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class DType(NamedTuple):
    name: str
    element_bits: int


DTYPES = {
    1: DType("bool", 8),
    2: DType("u8", 8),
    3: DType("u16", 16),
    4: DType("u32", 32),
    5: DType("u64", 64),
    6: DType("i8", 8),
    7: DType("i16", 16),
    8: DType("i32", 32),
    9: DType("i64", 64),
    10: DType("f16", 16),
    11: DType("bf16", 16),
    12: DType("f32", 32),
    13: DType("f64", 64),
    14: DType("c64", 64),
    15: DType("c128", 128),
    16: DType("f8e4m3", 8),
    17: DType("f8e5m2", 8),
    18: DType("f8e8m0", 8),
    19: DType("f8e4m3fnuz", 8),
    20: DType("f8e5m2fnuz", 8),
    21: DType("f4e2m1", 4),
    22: DType("f6e2m3", 6),
    23: DType("f6e3m2", 6),
}
ELEMENT_BITS = {dtype.name: dtype.element_bits for dtype in DTYPES.values()}
LAYOUTS = {0: "undefined", 1: "NHWC", 2: "NCHW", 3: "NCDHW", 4: "NDHWC"}
KINDS = {0: "dense", 1: "selected_rows", 2: "dist", 3: "patch"}
ENCODINGS = {0: "raw", 1: "chunks"}
SPLIT_RULES = {0: "ceil", 1: "balanced"}
PLACEMENT_KINDS = {0: "replicate", 1: "shard", 2: "partial", 3: "blocks"}
REDUCTIONS = {0: "sum", 1: "max", 2: "min", 3: "prod", 4: "avg", 5: "any", 6: "all"}
PATCH_ACTIONS = {0: "changes", 1: "removal"}

# What an absent field stands for, where that is not 0.
DEFAULT_DTYPE = 12
DEFAULT_LAYOUT = 2
DEFAULT_SPLIT_FACTOR = 1
DEFAULT_BLOCK_SIZE = 1


class HeaderField(IntEnum):
    NAME = 0
    VARIABLES = 1
    RECV = 2
    METADATA = 3
    CALL_ID = 4
    IS_REPLY = 5
    ERROR = 6
    CHUNK_LEN = 7
    MESHES = 8


class EntryField(IntEnum):
    KEY = 0
    VALUE = 1


class CallErrorField(IntEnum):
    CODE = 0
    TEXT = 1


class VariableField(IntEnum):
    NAME = 0
    DTYPE = 1
    SHAPE = 2
    LAYOUT = 3
    KIND = 4
    ENCODING = 5
    INDEX_ENCODING = 6
    LOD_COUNTS = 7
    HEIGHT = 8
    DIST = 9
    PATCH = 10


class PatchField(IntEnum):
    ACTION = 0
    BASE_CRC = 1
    NEW_CRC = 2
    CHANGE_COUNT = 3
    CODED_LEN = 4


class DistField(IntEnum):
    MESH = 0
    PLACEMENTS = 1
    SPLIT_RULE = 2
    GLOBAL_SHAPE = 3
    RANK = 4


class MeshField(IntEnum):
    SHAPE = 0
    PROCESS_IDS = 1
    AXIS_NAMES = 2


class PlacementField(IntEnum):
    KIND = 0
    DIM = 1
    ORDER = 2
    SPLIT_FACTOR = 3
    REDUCTION = 4
    BLOCK_SIZE = 5
