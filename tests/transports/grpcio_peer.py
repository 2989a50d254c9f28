"""grpcio as the other side of `grpc_python.rs`: `serve`, or a client's part and an address."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

SPEC = Path(__file__).resolve().parents[2] / "format-spec"
sys.path += [str(SPEC / "proto"), str(SPEC / "reference")]
protos, services = grpc.protos_and_services("varwire.proto")


def say(**facts):
    print(json.dumps(facts), flush=True)


class Silent(services.TensorsServicer):
    """Sends its headers and never an answer, and says when each call starts and ends."""

    def Exchange(self, chunks, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        context.send_initial_metadata(())
        list(chunks)
        tenant = dict(context.invocation_metadata()).get("tenant")
        say(tenant=tenant, seconds_left=context.time_remaining())
        say(ended=ended.wait(20))
        return iter(())


def serve():
    server = grpc.server(ThreadPoolExecutor(2))
    services.add_TensorsServicer_to_server(Silent(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    say(port=port)
    sys.stdin.read()
    server.stop(0)


def play(part, stub):
    from read_frame import read_frames, summarize

    frame = (SPEC / "vectors/frame/valid/dense.vwf").read_bytes()
    may_end = threading.Event()

    def chunks():
        yield protos.Chunk(data=frame)
        if part == "cancel":
            may_end.wait()

    timeout = 1 if part == "time-out" else 60
    call = stub.Exchange(chunks(), timeout=timeout, metadata=[("tenant", "blue")])
    if part == "cancel":
        call.initial_metadata()
        time.sleep(0.5)
        call.cancel()
        may_end.set()
    try:
        return summarize(read_frames(b"".join(chunk.data for chunk in call)))[0]["name"]
    except grpc.RpcError as error:
        return error.code().name


if sys.argv[1] == "serve":
    serve()
else:
    with grpc.insecure_channel(sys.argv[2], options=[("grpc.enable_http_proxy", 0)]) as channel:
        print(play(sys.argv[1], services.TensorsStub(channel)))
