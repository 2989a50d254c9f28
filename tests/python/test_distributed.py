"""Process groups, Ray and S3."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
from moto.server import ThreadedMotoServer

import varwire
from helpers import HERE, assert_same, noise, run


def run_four_ranks(*paths):
    def run_rank(rank):
        store = os.path.abspath("store")
        run(
            sys.executable,
            HERE / "ranks.py",
            rank,
            store,
            *paths,
            GLOO_SOCKET_IFNAME="lo",
            OMP_NUM_THREADS="1",
        )

    with ThreadPoolExecutor(4) as pool:
        failures = [rank.exception() for rank in [pool.submit(run_rank, rank) for rank in range(4)]]
    assert not any(failures), "\n".join(map(str, failures))


def test_four_gloo_processes():
    run_four_ranks()


def test_ray_carries_a_patch_and_a_message_in_its_object_store():
    # Its sockets need a short path.
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata servers where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        # Without clusters, it listens only on the loopback address.
        settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        run(sys.executable, HERE / "in_ray.py", home, HOME=home, **settings)


def test_a_slice_from_s3_fetches_only_its_ranges(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]:
        monkeypatch.setenv(name, "testing")

    try:
        s3 = fsspec.filesystem("s3")
        s3.mkdir("models")
        tensors = {"embed": noise(10_000, 1000), "head": noise(10, 10)}
        for name, compress in [("m.vwf", None), ("small.vwf", "auto"), ("m.safetensors", None)]:
            varwire.save_file(tensors, name, compress=compress)
            s3.put(name, f"models/{name}")

        fetched = []
        call = s3._call_s3

        async def counting_call(method, *arguments, **options):
            reply = await call(method, *arguments, **options)
            if method == "get_object":
                fetched.append(reply["ContentLength"])
            return reply

        monkeypatch.setattr(s3, "_call_s3", counting_call)
        for source in [
            "s3://models/m.vwf",
            "s3://models/small.vwf",
            s3.open("models/m.safetensors"),
        ]:
            fetched.clear()
            with varwire.open(source) as file:
                rows = file.get_slice("embed")[5000:5004]
            assert rows.tolist() == tensors["embed"][5000:5004].tolist()
            assert 0 < sum(fetched) < 3 << 20 and len(fetched) < 12, (source, fetched)
        assert_same(varwire.load_file("s3://models/small.vwf"), tensors)
    finally:
        server.stop()
