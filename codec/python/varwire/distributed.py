"""Models over a `torch.distributed` group that can carry CPU tensors, such as one of gloo.

Ranks are those of the default group, as in `torch.distributed`. Everything is checksummed.
"""

from __future__ import annotations

import functools
from typing import Any

from . import _varwire
from ._errors import Error
from ._group import GroupReceiver, send_encoding
from ._kinds import Placement, Sharding
from ._links import BROADCAST_TAG, Incoming, Outgoing
from ._message import Message, envelope_of
from ._patches import make_update
from ._tensors import Tensors, Views, mark_written, views_of
from ._varwire import Encoding, Resharding, Shards, Update

__all__ = ["broadcast", "recv", "reshard", "send"]


def send(tensors: Tensors, dst: int, group: Any = None, *, base: Tensors | None = None) -> None:
    """Sends tensors to the rank `dst`. With `base`, which it must have, only the changes go.

    >>> if torch.distributed.get_world_size() > 1:
    ...     varwire.distributed.send({"w": torch.ones(2)}, dst=1)
    """
    send_message(tensors, base, Outgoing([dst], group))


def recv(
    src: int,
    group: Any = None,
    *,
    into: Tensors | None = None,
    strict: bool = True,
    framework: str = "pt",
) -> Message:
    """Receives what the rank `src` sends: into new tensors, or in place as `Reader.read_into` does.

    >>> if torch.distributed.get_rank() == 1:
    ...     tensors = varwire.distributed.recv(src=0)
    """
    return receive(Incoming(src, group), into, strict, framework)


def broadcast(
    tensors: Tensors, src: int, group: Any = None, *, base: Tensors | None = None
) -> None:
    """Gives every rank's tensors the values of those of `src`, in place.

    If `src` gives a `base`, which the others must have, only the changes go. A rank outside `group`
    does nothing.

    >>> varwire.distributed.broadcast(torch.nn.Linear(2, 2).state_dict(), src=0)
    """
    import torch.distributed as dist

    if dist.get_rank(group) < 0:
        return
    ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
    if src not in ranks:
        raise ValueError(f"rank {src} is not in the group")

    # They form a binary tree. The group's own broadcast would not let its operations overlap.
    tree = [src, *(rank for rank in ranks if rank != src)]
    position = tree.index(dist.get_rank())
    children = tree[2 * position + 1 : 2 * position + 3]
    if position == 0:
        send_message(tensors, base, Outgoing(children, group, BROADCAST_TAG))
    else:
        parent = tree[(position - 1) // 2]
        incoming = Incoming(parent, group, BROADCAST_TAG, children)
        receive(incoming, tensors, strict=True, framework="pt")


def reshard(
    source: Tensors | None,
    target: Tensors | None,
    group: Any = None,
    *,
    base: Tensors | None = None,
) -> None:
    """Fills the shards `target` from the shards `source`, in place. Every rank of `group` calls it.

    A rank gives whichever it has. Tensors are `DTensor`s or `DistTensor`s, and a plain one counts
    as replicated over the ranks that give it. A source that has no target is not sent. Each pair
    of ranks exchanges at most one message.

    With `base`, the earlier values of `source`, only the changes go. A rank's targets change all at
    once, or not at all. Neither holds if any tensor has a partial placement.

    >>> served = {"w": torch.zeros(2)}
    >>> varwire.distributed.reshard({"w": torch.ones(2)}, served)
    >>> served
    {'w': tensor([1., 1.])}
    """
    import torch.distributed as dist

    rank = dist.get_rank()
    try:
        sources = views_of(source or {})
        targets = views_of(target or {})
        shards = Shards(sources)
        bases = None if base is None else bases_for(sources, base)
        own_listings = (listing_of(sources), listing_of(targets))
    except Exception as error:
        # The others are waiting to hear from this rank.
        gather(f"rank {rank} has failed: {error}", group)
        raise
    listings = gather((rank, *own_listings), group)
    for listing in listings:
        if isinstance(listing, str):
            raise Error(listing, "call_failed")
    plan = Resharding(moves_of(listings), rank)
    updates = exchange(plan, shards, bases, group)
    mark_written(target or {})
    plan.receive(targets, updates)


def exchange(
    plan: Resharding, shards: Shards, bases: Shards | None, group: Any
) -> dict[int, Update]:
    """Sends to each target of the plan, and returns what each source has sent."""
    import torch.distributed as dist

    def encode_for(target: int) -> Encoding:
        return plan.cut(shards, bases, target).encode(None)

    rank = dist.get_rank()
    pairs = {(rank, other) for other in plan.targets()}
    pairs |= {(other, rank) for other in plan.sources()}
    updates = {}
    errors = []
    # All ranks go through the pairs in one order, so none waits for one that is waiting for it.
    for source, target in sorted(pairs):
        try:
            if source != rank:
                receiver = GroupReceiver(Incoming(source, group))
                with receiver.to_its_end():
                    updates[source] = receiver._read_update()
            elif target != rank:
                send_encoding(functools.partial(encode_for, target), Outgoing([target], group))
            else:
                # This copies the regions, since a source may be a target too.
                updates[rank] = Update(encode_for(rank).join())
        except Exception as error:
            # The ranks of the later pairs are waiting.
            errors.append(error)
    if errors:
        raise errors[0]
    return updates


def bases_for(sources: Views, base: Tensors) -> Shards:
    bases = views_of(base)
    listing = listing_of(bases)
    for name, entry in listing_of(sources).items():
        if listing.get(name) != entry:
            raise Error(f"variable {name!r}: the base has no such tensor", "misuse", name)
    return Shards(bases)


def gather(own: Any, group: Any) -> list[Any]:
    import torch.distributed as dist

    gathered: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, own, group)
    return gathered


def send_message(tensors: Tensors, base: Tensors | None, outgoing: Outgoing) -> None:
    def encode() -> Encoding:
        envelope = envelope_of(tensors)
        if base is None:
            return _varwire.encode(views_of(tensors), envelope, "frame", None, None)
        return make_update(base, tensors, envelope).encode(None)

    send_encoding(encode, outgoing)


def receive(incoming: Incoming, into: Tensors | None, strict: bool, framework: str) -> Message:
    receiver = GroupReceiver(incoming)
    with receiver.to_its_end():
        return receiver._read(framework) if into is None else receiver._read_into(into, strict)


# For each name: the dtype, the global shape, and the fields of the sharding if it has one.
Listing = dict[str, tuple[str, list[int], Any]]


def listing_of(views: Views) -> Listing:
    return {name: view.global_description() for name, view in views}


def moves_of(listings: list[tuple[int, Listing, Listing]]) -> list[Any]:
    """Every rank gets the same answer, or the same error."""
    sources = join_listings([(rank, listing) for rank, listing, _ in listings])
    targets = join_listings([(rank, listing) for rank, _, listing in listings])
    moves = []
    for name, (dtype, shape, sharding) in targets.items():
        if name not in sources:
            raise Error(f"variable {name!r}: no rank has it as a source", "unknown_name", name)
        source_dtype, source_shape, source_sharding = sources[name]
        if (source_dtype, source_shape) != (dtype, shape):
            kind = "shape_mismatch" if source_dtype == dtype else "dtype_mismatch"
            reason = f"the source is {source_dtype} {source_shape}, and the target {dtype} {shape}"
            raise Error(f"variable {name!r}: {reason}", kind, name)
        moves.append((name, dtype, shape, source_sharding, sharding))
    return moves


def join_listings(listings: list[tuple[int, Listing]]) -> Listing:
    holders: dict[str, list[int]] = {}
    joined: Listing = {}
    for rank, listing in listings:
        for name, entry in listing.items():
            holders.setdefault(name, []).append(rank)
            if joined.setdefault(name, entry) != entry:
                reason = f"ranks {holders[name][0]} and {rank} describe it differently"
                raise Error(f"variable {name!r}: {reason}", "different_tensors", name)

    for name, (dtype, shape, sharding) in joined.items():
        if sharding is None:
            joined[name] = (
                dtype,
                shape,
                Sharding(holders[name], [Placement("replicate")])._fields(),
            )
            continue
        _mesh_shape, ranks, *_ = sharding
        if missing := sorted(set(ranks) - set(holders[name])):
            reason = f"the ranks {missing} of its mesh have not given it"
            raise Error(f"variable {name!r}: {reason}", "missing_ranks", name)
    return joined
