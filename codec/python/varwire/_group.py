"""A stream of bytes over a process group, in which both ends must know each operation's size.

The stream goes in *rounds*. A round starts with a table of its pieces, and then has all of its
short pieces in one operation. Each long piece follows in an operation of its own, from the memory
of one tensor straight to that of the other.

An operation of gloo's begins with a handshake, which takes as long as sending a megabyte. So the
table gives the *place* of each long piece among the values, and the receiver starts them together.
"""

from __future__ import annotations

import array
import collections
import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ._errors import Error
from ._links import Incoming, Outgoing
from ._streams import Receiver
from ._varwire import Bytes, Encoding

ROUND_LEN = 32 << 20
# Copying a piece that is shorter than this takes less time than an operation does.
MIN_LONG_LEN = 128 << 10
MAX_PIECE_COUNT = 256
# A table has this many numbers: whether its round is the last, then the length and the place of
# each entry, and then zeros.
TABLE_COUNT = 1 + 2 * MAX_PIECE_COUNT
# These stand for the place of a long piece that has none, and for that of a run of short pieces.
UNKNOWN = -1
SHORT = -2


def send_encoding(encode: Callable[[], Encoding], outgoing: Outgoing) -> None:
    """Each round is checksummed while the one before it is on its way.

    If the encoding fails at any point, an empty round tells the receivers.
    """
    try:
        encoding = encode()
        while pieces := encoding.take(ROUND_LEN):
            earlier_len = outgoing.underway_len
            for first in range(0, len(pieces), MAX_PIECE_COUNT):
                end = first + MAX_PIECE_COUNT
                is_last = encoding.is_finished and end >= len(pieces)
                start_round(pieces[first:end], is_last, outgoing)
            outgoing.wait_until(outgoing.underway_len - earlier_len)
    except Exception:
        start_round([], True, outgoing)
        outgoing.wait_until(0)
        raise
    outgoing.finish()


def start_round(pieces: list[tuple[Bytes, int | None]], is_last: bool, outgoing: Outgoing) -> None:
    table = array.array("q", [is_last])
    long_pieces = []
    short_pieces = bytearray()
    for piece, place in pieces:
        if len(piece) >= MIN_LONG_LEN:
            table.extend([len(piece), UNKNOWN if place is None else place])
            long_pieces.append(piece)
            continue
        if table[-1] != SHORT:
            table.extend([0, SHORT])
        table[-2] += len(piece)
        short_pieces += piece

    table.extend([0] * (TABLE_COUNT - len(table)))
    outgoing.start(table)
    if short_pieces:
        outgoing.start(short_pieces)
    for piece in long_pieces:
        outgoing.start(piece)


@dataclass
class Entry:
    byte_len: int
    place: int
    is_started: bool = False


class GroupReceiver(Receiver):
    """Receives one message."""

    def __init__(self, incoming: Incoming) -> None:
        # The ranks of a group trust each other.
        super().__init__(max_len=sys.maxsize)
        self._incoming = incoming
        self._is_last_round = False
        self._has_sender_failed = False
        # What is left of the current round.
        self._entries: collections.deque[Entry] = collections.deque()
        self._short_pieces = memoryview(b"")

    @contextlib.contextmanager
    def to_its_end(self) -> Iterator[None]:
        """Receives the rest of a message that is refused. Otherwise the sender would wait for ever,
        and the next call would get that rest."""
        try:
            yield
        except Exception:
            if not self._incoming.is_lost:
                self._drain()
                self._incoming.onward.wait_until(0)
            raise
        self._incoming.onward.finish()

    def _drain(self) -> None:
        while self._has_entry():
            entry = self._entries.popleft()
            if entry.place == SHORT:
                continue
            if not entry.is_started:
                self._incoming.start(Bytes._zeroed(entry.byte_len))
            self._incoming.next()

    def _fetch(self) -> bool:
        if not self._has_entry():
            if self._has_sender_failed:
                raise Error("the rank that was to send has failed", "call_failed")
            return False

        entry = self._entries[0]
        if entry.place == SHORT:
            self._entries.popleft()
            self._inbox.push(self._short_pieces[: entry.byte_len])
            self._short_pieces = self._short_pieces[entry.byte_len :]
            return True

        take: Callable[[Bytes], None] = self._inbox.advance
        if not entry.is_started:
            self._start_placed_pieces()
        if not entry.is_started:
            memory = self._inbox.window(entry.byte_len)
            if memory is None:
                memory = Bytes._zeroed(entry.byte_len)
                take = self._inbox.push
            self._incoming.start(memory)
        self._entries.popleft()
        take(self._incoming.next())
        return True

    def _start_placed_pieces(self) -> None:
        """Operations are matched in order, so it stops at a piece whose memory is unknown."""
        for entry in self._entries:
            if entry.place == SHORT:
                continue
            if entry.place == UNKNOWN:
                return
            memory = self._inbox.memory_at(entry.place, entry.byte_len)
            if memory is None:
                return
            self._incoming.start(memory)
            entry.is_started = True

    def _has_entry(self) -> bool:
        """Begins the next round if this one has ended. It is False after the last."""
        if not self._entries and not self._is_last_round:
            self._begin_round()
        return bool(self._entries)

    def _begin_round(self) -> None:
        self._incoming.start(array.array("q", [0] * TABLE_COUNT))
        is_last, *numbers = self._incoming.next()
        self._is_last_round = bool(is_last)
        for byte_len, place in zip(numbers[::2], numbers[1::2], strict=True):
            if byte_len > 0:
                self._entries.append(Entry(byte_len, place))
        self._has_sender_failed = not self._entries

        short_len = sum(entry.byte_len for entry in self._entries if entry.place == SHORT)
        if short_len > 0:
            self._incoming.start(Bytes._zeroed(short_len))
            self._short_pieces = memoryview(self._incoming.next())
