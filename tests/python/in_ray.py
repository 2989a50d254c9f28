"""Passes a message and a patch through a local Ray cluster, whose files go in the given folder."""

import sys

import numpy as np
import ray

import varwire
from helpers import assert_same, noise, weights


@ray.remote
class Server:
    def load(self, message):
        self.model = {name: tensor.copy() for name, tensor in message.items()}
        # Only what is read where it lies in the store is read-only.
        return message["embed"].flags.writeable

    def update(self, patch):
        varwire.apply(self.model, patch, restructure=True)
        return self.model


ray.init(
    address="local",
    num_cpus=1,
    include_dashboard=False,
    object_store_memory=100 << 20,
    _temp_dir=sys.argv[1],
    _plasma_directory=sys.argv[1],
)
try:
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    server = Server.remote()
    was_copied = ray.get(server.load.remote(ray.put(varwire.Message(weights()))))
    assert not was_copied

    new = weights(1) | {"added": noise(500, 500)}
    patch = ray.put(varwire.delta(weights(), new))
    assert_same(ray.get(server.update.remote(patch)), new)
    first, second = (np.frombuffer(ray.get(patch), "u1") for _ in range(2))
    assert np.shares_memory(first, second)
finally:
    ray.shutdown()
