"""A stream of bytes over the operations of a process group, whose two ends must agree on each size.

The stream goes in *rounds*. A round starts with a table of the lengths of its pieces, and then has
all of its short pieces in one operation. Each long piece follows in an operation of its own, from
the memory of one tensor straight to that of the other.
"""

from __future__ import annotations

import array
import collections
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import Error
from ._streams import Receiver
from ._varwire import Bytes, Encoding

# Starts to send or to receive a tensor of bytes, and returns the work to wait for.
Post = Callable[[Any], Any]

ROUND_LEN = 16 << 20
# Copying a piece that is shorter than this takes less time than an operation does.
MIN_LONG_LEN = 128 << 10
# A table has this many entries. It starts with whether its round is the last, and ends with zeros.
TABLE_COUNT = 2 * ROUND_LEN // MIN_LONG_LEN + 8


def as_tensor(memory: Any) -> Any:
    import torch

    with warnings.catch_warnings():
        # It warns of memory that is read-only, which is only ever sent here.
        warnings.simplefilter("ignore", UserWarning)
        return torch.frombuffer(memory, dtype=torch.uint8)


def post_encoding(encoding: Encoding, post: Post) -> None:
    """Each round is checksummed while the one before it is on its way."""
    pieces = encoding.take(ROUND_LEN)
    while pieces:
        posted = [(tensor, post(tensor)) for tensor in round_of(pieces, encoding.is_finished)]
        pieces = encoding.take(ROUND_LEN)
        for _tensor, work in posted:
            work.wait()


def post_failure(post: Post) -> None:
    """In place of a message, a last round that is empty."""
    for tensor in round_of([], is_last=True):
        post(tensor).wait()


def round_of(pieces: list[Bytes], is_last: bool) -> Iterator[Any]:
    """The tensors of one round. The length of a long piece is negative in the table."""
    table = array.array("q", [is_last])
    long_pieces = []
    short_pieces = bytearray()
    for piece in pieces:
        if len(piece) >= MIN_LONG_LEN:
            table.append(-len(piece))
            long_pieces.append(piece)
            continue
        if len(table) == 1 or table[-1] < 0:
            table.append(0)
        table[-1] += len(piece)
        short_pieces += piece

    table.extend([0] * (TABLE_COUNT - len(table)))
    assert len(table) == TABLE_COUNT
    memories: list[Any] = [table, short_pieces, *long_pieces]
    for memory in memories:
        if len(memory) > 0:
            yield as_tensor(memory)


class GroupReceiver(Receiver):
    """Receives one message."""

    def __init__(self, post: Post) -> None:
        # The ranks of a group trust each other.
        super().__init__(max_len=sys.maxsize)
        self._post = post
        self._is_last_round = False
        self._has_lost_group = False
        # What is left of the current round.
        self._lens: collections.deque[int] = collections.deque()
        self._short_pieces = memoryview(b"")

    def drain(self) -> None:
        """Receives the rest of the message, and drops it, unless the group itself has failed."""
        while not self._has_lost_group and (piece_len := self._next_len()) is not None:
            if piece_len < 0:
                self._receive(Bytes._zeroed(-piece_len))

    def _fetch(self) -> bool:
        piece_len = self._next_len()
        if piece_len is None:
            return False
        if piece_len > 0:
            self._inbox.push(self._short_pieces[:piece_len])
            self._short_pieces = self._short_pieces[piece_len:]
            return True

        piece_len = -piece_len
        window = self._inbox.window(piece_len)
        if window is None:
            self._inbox.push(self._receive(Bytes._zeroed(piece_len)))
        else:
            self._receive(window[:piece_len])
            self._inbox.advance(piece_len)
        return True

    def _next_len(self) -> int | None:
        """The next entry of the table, or None after the last round."""
        if not self._lens:
            if self._is_last_round:
                return None
            is_last, *lens = self._receive(array.array("q", [0] * TABLE_COUNT))
            self._is_last_round = bool(is_last)
            self._lens.extend(piece_len for piece_len in lens if piece_len != 0)
            short_len = sum(piece_len for piece_len in lens if piece_len > 0)
            if short_len > 0:
                self._short_pieces = memoryview(self._receive(Bytes._zeroed(short_len)))
        if not self._lens:
            raise Error("the rank that was to send has failed", "call_failed")
        return self._lens.popleft()

    def _receive(self, memory: Any) -> Any:
        try:
            self._post(as_tensor(memory)).wait()
        except Exception:
            self._has_lost_group = True
            raise
        return memory
