"""The host's encoder and decoder of chunks, reached through the tool and frames of one tensor."""

import json
import struct
import subprocess
import zlib
from typing import NamedTuple

CHUNK_LEN = 256 << 10
ALIGNMENT = 64
PREFIX_LEN = 24
HEADER_LEN_OFFSET = 8
HEADER_CRC_OFFSET = 20
CHUNK_HEADER_LEN = 16

NO_CODEC = 0
FIELDS_CODEC = 3


class Chunk(NamedTuple):
    codec: int
    payload: bytes
    decoded_len: int


class Host:
    def __init__(self, tool):
        self.tool = tool

    def encode(self, dtype, element_count, data):
        """All of a frame that comes before its chunks, and those. There are none if it is raw."""
        entry = {"dtype": dtype, "shape": [element_count], "data_offsets": [0, len(data)]}
        header = json.dumps({"w": entry}).encode()
        safetensors = struct.pack("<Q", len(header)) + header + data
        command = [self.tool, "convert", "-", "-", "--to", "frame", "--compress", "auto"]
        frame = subprocess.run(command, input=safetensors, capture_output=True, check=True).stdout

        [header_len] = struct.unpack_from("<Q", frame, HEADER_LEN_OFFSET)
        position = PREFIX_LEN + header_len
        position += -position % ALIGNMENT
        front = frame[:position]
        if frame[position:].startswith(data):
            return front, []

        chunks = []
        for _ in range(0, len(data), CHUNK_LEN):
            codec, stored_len, decoded_len = struct.unpack_from("<III", frame, position)
            position += CHUNK_HEADER_LEN
            chunks.append(Chunk(codec, frame[position : position + stored_len], decoded_len))
            position += stored_len
        return front, chunks

    def decoded_crc(self, front, chunks):
        """The CRC of what these chunks decode to under valid checksums, or None if they do not."""
        [seed] = struct.unpack_from("<I", front, HEADER_CRC_OFFSET)
        frame = front
        for chunk in chunks:
            seed = (seed + 1) % 2**32
            fields = struct.pack("<III", chunk.codec, len(chunk.payload), chunk.decoded_len)
            crc = zlib.crc32(fields + chunk.payload, seed)
            frame += fields + struct.pack("<I", crc) + chunk.payload
        frame += bytes(-len(frame) % ALIGNMENT)

        command = [self.tool, "inspect", "-", "--json"]
        result = subprocess.run(command, input=frame, capture_output=True)
        if result.returncode != 0:
            assert result.returncode == 1 and b"checksum" not in result.stderr, result.stderr
            return None
        [message] = json.loads(result.stdout)["messages"]
        return int(message["variables"][0]["crc32"], 16)
