"""One rank's connections to others of a process group."""

from __future__ import annotations

import collections
import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

# They keep our operations apart from each other, and from those that the application has under way.
DIRECT_TAG = 0x565746
BROADCAST_TAG = DIRECT_TAG + 1
# A rank that passes a broadcast on runs no further ahead of those that it sends to.
MAX_ONWARD_LEN = 32 << 20


def as_tensor(memory: Any) -> Any:
    import torch

    with warnings.catch_warnings():
        # It warns of memory that is read-only, which is only ever sent here.
        warnings.simplefilter("ignore", UserWarning)
        return torch.frombuffer(memory, dtype=torch.uint8)


class Outgoing:
    """Sends the same bytes to each of some ranks, which may be none.

    A rank that is lost does not hold up the others. Its error is raised by `finish`.
    """

    def __init__(self, ranks: Sequence[int], group: Any, tag: int = DIRECT_TAG) -> None:
        self._ranks = ranks
        self._group = group
        self._tag = tag
        # The size of each operation, and its work for each rank.
        self._underway: collections.deque[tuple[int, dict[int, Any]]] = collections.deque()
        self._errors: dict[int, Exception] = {}
        self.underway_len = 0

    def start(self, memory: Any) -> None:
        """`memory` must not change until it has been waited for."""
        import torch.distributed as dist

        if not self._ranks:
            return
        tensor = as_tensor(memory)
        works = {}
        for rank in self._ranks:
            if rank not in self._errors:
                with self._noting_error_of(rank):
                    works[rank] = dist.isend(tensor, rank, self._group, self._tag)
        self._underway.append((len(tensor), works))
        self.underway_len += len(tensor)

    def wait_until(self, underway_len: int) -> None:
        """Waits for the earliest operations, until no more than that many bytes are left."""
        while self.underway_len > underway_len:
            sent_len, works = self._underway.popleft()
            self.underway_len -= sent_len
            for rank, work in works.items():
                if rank not in self._errors:
                    with self._noting_error_of(rank):
                        work.wait()

    def finish(self) -> None:
        self.wait_until(0)
        if self._errors:
            raise next(iter(self._errors.values()))

    @contextlib.contextmanager
    def _noting_error_of(self, rank: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._errors[rank] = error


class Incoming:
    """Receives from one rank, and passes all of it on to `onward`."""

    def __init__(
        self, rank: int, group: Any, tag: int = DIRECT_TAG, onward: Sequence[int] = ()
    ) -> None:
        self._rank = rank
        self._group = group
        self._tag = tag
        self._underway: collections.deque[tuple[Any, Any]] = collections.deque()
        self.onward = Outgoing(onward, group, tag)
        self.is_lost = False

    def start(self, memory: Any) -> None:
        """The next operation of the sender fills `memory`, which has its size."""
        import torch.distributed as dist

        try:
            work = dist.irecv(as_tensor(memory), self._rank, self._group, self._tag)
        except Exception:
            self.is_lost = True
            raise
        self._underway.append((memory, work))

    def next(self) -> Any:
        """The memory of the earliest operation, once it has been filled."""
        memory, work = self._underway.popleft()
        try:
            work.wait()
        except Exception:
            self.is_lost = True
            raise
        self.onward.start(memory)
        self.onward.wait_until(MAX_ONWARD_LEN)
        return memory
