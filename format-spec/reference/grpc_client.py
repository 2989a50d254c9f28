"""Sends files of frames to a gRPC server, and reads the replies with the reference reader.

`python grpc_client.py HOST:PORT FILE...` prints a JSON list: for each file, the messages that came
back or the status that ended the call. Needs `pip install grpcio-tools`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from basics import Json
from read_frame import read_frames, summarize

# A call is a stream of `Chunk` messages each way. They may cut the frames anywhere.
CHUNK_LEN = 1000
TIMEOUT_SECONDS = 60

# grpc compiles the service's definition as it runs, and looks for it along Python's path.
sys.path.append(str(Path(__file__).resolve().parent.parent / "proto"))
protos, services = grpc.protos_and_services("varwire.proto")


def to_chunks(frames: bytes) -> Iterator[Any]:
    for start in range(0, len(frames), CHUNK_LEN):
        yield protos.Chunk(data=frames[start : start + CHUNK_LEN])


def exchange(stub: Any, frames: bytes) -> Json:
    """Makes one call. Gives the messages of the reply, or the status if the call failed."""
    try:
        reply_chunks = stub.Exchange(to_chunks(frames), timeout=TIMEOUT_SECONDS)
        reply = b"".join(chunk.data for chunk in reply_chunks)
    except grpc.RpcError as error:
        return {"status": error.code().name, "reason": error.details()}
    return {"messages": summarize(read_frames(reply))}


def main() -> None:
    address, *paths = sys.argv[1:]
    # Connect directly, even if the environment names a proxy.
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options=options) as channel:
        stub = services.TensorsStub(channel)
        outcomes = [exchange(stub, Path(path).read_bytes()) for path in paths]
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
