"""Sends files of frames to a gRPC server, and reads the replies with the reference reader.

`python grpc_client.py HOST:PORT FILE...` prints a JSON list: for each file, the messages that came
back or the status that ended the call. Needs `pip install grpcio-tools`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import grpc

from read_frame import read_frames, summarize

CHUNK_LEN = 1000

sys.path.append(str(Path(__file__).resolve().parent.parent / "proto"))
protos, services = grpc.protos_and_services("varwire.proto")


def exchange(stub: Any, frames: bytes) -> dict[str, Any]:
    cuts = range(0, len(frames), CHUNK_LEN)
    chunks = (protos.Chunk(data=frames[at : at + CHUNK_LEN]) for at in cuts)
    try:
        reply = b"".join(chunk.data for chunk in stub.Exchange(chunks, timeout=60))
    except grpc.RpcError as error:
        return {"status": error.code().name, "reason": error.details()}
    return {"messages": summarize(read_frames(reply))}


def main() -> None:
    address, *paths = sys.argv[1:]
    with grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        stub = services.TensorsStub(channel)
        print(json.dumps([exchange(stub, Path(path).read_bytes()) for path in paths]))


if __name__ == "__main__":
    main()
