"""One rank's connections to others of a process group."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Sequence
from typing import Any

# It keeps our operations apart from those that the application has under way.
TAG = 0x565746
# A rank that passes a broadcast on runs no more operations ahead of those that it sends to.
MAX_ONWARD_COUNT = 16


def as_tensor(memory: Any) -> Any:
    import torch

    with warnings.catch_warnings():
        # It warns of memory that is read-only, which is only ever sent here.
        warnings.simplefilter("ignore", UserWarning)
        return torch.frombuffer(memory, dtype=torch.uint8)


class Outgoing:
    """Sends the same bytes to each of some ranks, which may be none."""

    def __init__(self, ranks: Sequence[int], group: Any) -> None:
        self._ranks = ranks
        self._group = group
        self._underway: collections.deque[list[Any]] = collections.deque()

    def start(self, memory: Any) -> None:
        """`memory` must not change until it has been waited for."""
        import torch.distributed as dist

        if self._ranks:
            tensor = as_tensor(memory)
            works = [dist.isend(tensor, rank, self._group, TAG) for rank in self._ranks]
            self._underway.append(works)

    def underway_count(self) -> int:
        return len(self._underway)

    def wait_until(self, underway_count: int) -> None:
        """Waits for all but that many of the latest operations."""
        while len(self._underway) > underway_count:
            for work in self._underway.popleft():
                work.wait()


class Incoming:
    """Receives from one rank, and passes all of it on to `onward`."""

    def __init__(self, rank: int, group: Any, onward: Sequence[int] = ()) -> None:
        self._rank = rank
        self._group = group
        self._onward = Outgoing(onward, group)
        self._underway: collections.deque[tuple[Any, Any]] = collections.deque()
        self.has_failed = False

    def start(self, memory: Any) -> None:
        """The next operation of the sender fills `memory`, which has its size."""
        import torch.distributed as dist

        self.has_failed = True
        self._underway.append((memory, dist.irecv(as_tensor(memory), self._rank, self._group, TAG)))
        self.has_failed = False

    def next(self) -> Any:
        """The memory of the earliest operation, once it has been filled."""
        memory, work = self._underway.popleft()
        # This stays set if the group raises an error.
        self.has_failed = True
        work.wait()
        self._onward.start(memory)
        self._onward.wait_until(MAX_ONWARD_COUNT)
        self.has_failed = False
        return memory

    def finish(self) -> None:
        self._onward.wait_until(0)
