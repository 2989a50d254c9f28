"""Applies an update as patch.md gives it, and needs only the standard library.

`python apply_patch.py BASE UPDATE` prints the resulting message as `read_frame.py` would. Each file
holds one frame. The metadata entries that start with `varwire.` are taken as any others.
"""

from __future__ import annotations

import argparse
import json
import sys
import zlib
from pathlib import Path

from basics import FrameError, Json, require
from patch import read_changes, words_of
from read_frame import read_frames, summarize


def apply_update(base: Json, update: Json) -> Json:
    """The message that `update` makes of `base`. Raises `FrameError` if the update is refused.

    The result has the update's envelope. Its tensors keep their order, and added ones come last.
    """
    tensors = {}
    for tensor in base["variables"]:
        require(tensor["kind"] != "patch", "the base holds a patch", "mismatch")
        tensors[tensor["name"]] = tensor

    for variable in update["variables"]:
        name = variable["name"]
        if variable["kind"] != "patch":
            tensors[name] = variable
        elif variable["action"] == "removal":
            tensors.pop(name, None)
        else:
            require(name in tensors, f"the base has no tensor {name!r}", "mismatch")
            tensors[name] = apply_changes(tensors[name], variable)
    return {**update, "variables": list(tensors.values())}


def apply_changes(tensor: Json, patch: Json) -> Json:
    """The tensor after a patch whose action is `changes`. Only its values can differ."""
    name = tensor["name"]
    for key in ("dtype", "shape"):
        require(tensor[key] == patch["tensor"][key], f"{name!r} has another {key}", "mismatch")
    require(not tensor.get("lod"), f"{name!r} has LoD", "mismatch")
    require(tensor["kind"] != "selected_rows", f"{name!r} is selected rows", "mismatch")

    if tensor["crc32"] == patch["new_crc32"]:
        return tensor
    is_base = tensor["crc32"] == patch["base_crc32"]
    require(is_base, f"{name!r} has neither base_crc nor new_crc", "wrong_base")

    word_len = words_of(tensor).word_len
    values = bytearray(tensor["values"])
    for change in read_changes(patch):
        start = change.position * word_len
        end = start + word_len
        old_word = int.from_bytes(values[start:end], "little")
        new_word = (old_word + change.difference) % 256**word_len
        values[start:end] = new_word.to_bytes(word_len, "little")

    crc32 = f"{zlib.crc32(values):08x}"
    require(crc32 == patch["new_crc32"], f"the new {name!r} does not have new_crc", "checksum")
    return {**tensor, "crc32": crc32, "values": bytes(values)}


def read_message(file: str) -> Json:
    """The message in a file of one frame."""
    try:
        messages = read_frames(Path(file).read_bytes())
    except FrameError as error:
        raise FrameError(error.fault, f"{file}: {error}") from None
    require(len(messages) == 1, f"{file} holds {len(messages)} frames, not one")
    return messages[0]


def main() -> int:
    parser = argparse.ArgumentParser(description="Apply an update, and print the result as JSON.")
    parser.add_argument("base", help="a file of one frame, with the tensors before the update")
    parser.add_argument("update", help="a file of one frame, with patches and whole tensors")
    arguments = parser.parse_args()

    try:
        result = apply_update(read_message(arguments.base), read_message(arguments.update))
    except FrameError as error:
        print(f"{error.fault}: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"{error.filename}: {error.strerror}", file=sys.stderr)
        return 1

    print(json.dumps({"format": "frame", "messages": summarize([result])}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
