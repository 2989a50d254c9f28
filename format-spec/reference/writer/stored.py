"""What the tool stores around frames: a model folder, and updates with their marks."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator

from .frame import Message
from .patch import removal
from .variable import tensor


def files() -> Iterator[tuple[str, bytes]]:
    kept = tensor("kept", "bf16", [3, 5])
    replaced = tensor("replaced", "f32", [4])
    removed = tensor("removed", "i64", [2])
    parts = {"model-00001-of-00002.vwf": [kept, replaced], "model-00002-of-00002.vwf": [removed]}
    weight_map = {}
    for name, variables in parts.items():
        yield f"base/{name}", Message(variables, "", is_sealed=True).write()
        weight_map.update({variable.name: name for variable in variables})
    yield "base/model.vwf.index.json", json.dumps({"weight_map": weight_map}).encode()

    whole = [tensor("replaced", "f32", [2, 3]), tensor("added", "u8", [7])]
    bases = {
        "varwire.base:added": "none",
        "varwire.base:removed": f"{zlib.crc32(removed.values):08x}",
        "varwire.base:replaced": f"{zlib.crc32(replaced.values):08x}",
    }
    yield "update.vwf", Message([*whole, removal("removed")], "", metadata=bases).write()
    yield "result.vwf", Message([kept, *whole], "").write()
    yield "whole_update.vwf", Message([kept, *whole], "", metadata={"varwire.update": ""}).write()
