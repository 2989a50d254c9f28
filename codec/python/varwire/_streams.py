"""Messages on sockets and other streams. Python does the I/O, so timeouts and signals just work."""

from __future__ import annotations

import contextlib
import io
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from . import _varwire
from ._errors import Error
from ._message import Message, envelope_of, message_of
from ._patches import Checked
from ._tensors import Tensors, adapter_named, mark_written, views_of
from ._varwire import Bytes, Encoding, Inbox, Update

T = TypeVar("T")

# So much is checksummed and then sent, while it is in the cache.
STEP_LEN = 1 << 20
# Systems take at least this many pieces in one call.
MAX_PIECE_COUNT = 512


class Writer:
    """Writes messages to a blocking socket, or to a binary file.

    `compress` and `wire` are those of `dumps`. Tensors are sent from where they are.

    >>> ours, theirs = socket.socketpair()
    >>> varwire.Writer(ours).write({"w": np.ones(2)}, name="push")
    >>> varwire.Reader(theirs).read().name
    'push'
    """

    __module__ = "varwire"

    def __init__(self, sink: Any, compress: str | None = None, wire: str = "frame") -> None:
        self._sink = sink
        self._compress = compress
        self._wire = wire
        self._highest_id = 0
        self._is_inside_message = False

    def write(
        self,
        tensors: Tensors,
        *,
        name: str | None = None,
        recv: Sequence[str] | None = None,
        metadata: Mapping[str, str] | None = None,
        reply_to: Message | None = None,
        microbatch: int | None = None,
    ) -> None:
        """Writes one message. After a timeout or another failure to send, close the connection.

        It is a request, unless `reply_to` gives the one that it answers. `microbatch` makes it fit
        for a stage of a Paddle pipeline, and refuses what would kill one.

        >>> ours, theirs = socket.socketpair()
        >>> varwire.Writer(ours, wire="brpc").write({"x": np.ones(2)}, name="forward", microbatch=3)
        >>> request = varwire.Reader(theirs).read()
        >>> varwire.Writer(theirs, wire="brpc").write({}, reply_to=request)
        >>> varwire.Reader(ours).read().is_reply
        True
        """
        envelope = envelope_of(tensors, name, recv, metadata)
        if reply_to is not None:
            envelope["name"] = reply_to.name if name is None else name
            envelope |= {"recv": recv or [], "call_id": reply_to.call_id, "is_reply": True}
        else:
            own_id = None if envelope["is_reply"] else envelope["call_id"]
            envelope |= {"call_id": self._id_for_request(own_id), "is_reply": False}
        views = views_of(tensors)
        self._send(_varwire.encode(views, envelope, self._wire, self._compress, microbatch))

    def write_patch(self, patch: Any) -> None:
        """Writes a patch from `delta`, for `Reader.read_into` or `Reader.read_patch`.

        >>> ours, theirs = socket.socketpair()
        >>> model = {"w": np.zeros(100)}
        >>> varwire.Writer(ours).write_patch(varwire.delta(model, {"w": np.eye(1, 100)[0]}))
        >>> _ = varwire.Reader(theirs).read_into(model)
        >>> float(model["w"][0])
        1.0
        """
        if self._wire != "frame":
            raise Error("only a frame can hold a patch", "unrepresentable")
        self._write(iter([[Bytes(patch)]]))

    def _id_for_request(self, own_id: int | None) -> int | None:
        """brpc needs one, and it should not be one that has been used."""
        if own_id is not None:
            self._highest_id = max(self._highest_id, own_id)
        elif self._wire == "brpc":
            self._highest_id += 1
            return self._highest_id
        return own_id

    def _send(self, encoding: Encoding) -> None:
        self._write(iter(lambda: [piece for piece, _place in encoding.take(STEP_LEN)], []))

    def _write(self, steps: Iterator[list[Bytes]]) -> None:
        if self._is_inside_message:
            raise Error("an earlier message has been written only in part", "misuse")
        self._is_inside_message = True
        for pieces in steps:
            self._write_all([memoryview(piece) for piece in pieces])
        if hasattr(self._sink, "flush"):
            self._sink.flush()
        self._is_inside_message = False

    def _write_all(self, pieces: list[memoryview]) -> None:
        while pieces:
            written_len = self._write_some(pieces)
            while pieces and written_len >= len(pieces[0]):
                written_len -= len(pieces.pop(0))
            if pieces:
                pieces[0] = pieces[0][written_len:]

    def _write_some(self, pieces: list[memoryview]) -> int:
        # A socket with TLS is a subclass, and takes only one piece at a time.
        if type(self._sink) is socket.socket and hasattr(self._sink, "sendmsg"):
            return self._sink.sendmsg(pieces[:MAX_PIECE_COUNT])
        if isinstance(self._sink, socket.socket):
            return self._sink.send(pieces[0])
        if isinstance(self._sink, io.RawIOBase):
            return self._sink.write(pieces[0])
        self._sink.write(pieces[0])
        return len(pieces[0])


class Receiver:
    """Decodes the messages of some source. A subclass fetches its bytes."""

    def __init__(self, max_len: int) -> None:
        self._inbox = Inbox(max_len)
        self._was_interrupted = False

    def _fetch(self) -> bool:
        """Gives the inbox more input. Returns False if that has ended."""
        raise NotImplementedError

    def _wait_for(self, poll: Callable[[], T | None]) -> T:
        while (result := poll()) is None:
            if not self._fetch():
                self._inbox.finish()
                raise EOFError("there are no more messages")
        return result

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        if self._was_interrupted:
            raise Error("an earlier read was interrupted, and may have lost a message", "misuse")
        try:
            yield
        except BaseException as error:
            self._was_interrupted = not isinstance(error, Exception)
            raise

    def _read(self, framework: str) -> Message:
        adapter_named(framework)
        with self._reading():
            self._wait_for(self._inbox.start)
            self._inbox.choose(None)
            return message_of(self._wait_for(self._inbox.poll), framework)

    def _read_update(self) -> Update:
        with self._reading():
            self._wait_for(self._inbox.start)
            return self._wait_for(self._inbox.poll_update)

    def _read_into(self, tensors: Tensors, strict: bool) -> Message:
        views = views_of(tensors)
        with self._reading():
            is_update = self._wait_for(self._inbox.start)
            if strict:
                self._inbox.check_covers(views)
            if is_update:
                update = self._wait_for(self._inbox.poll_update)
                Checked(tensors, update).commit()
                return Message(**update.envelope())

            self._inbox.choose(views)
            mark_written(tensors)
            envelope, _ = self._wait_for(self._inbox.poll)
            return Message(**envelope)


class Reader(Receiver):
    """Reads messages of either wire from a blocking socket, or from a binary file.

    A socket's timeout loses nothing: make the same call again. Iterating gives every message. One
    with more than `max_len` bytes of values is refused before memory is taken for it.

    >>> stream = io.BytesIO(2 * bytes(varwire.dumps({"w": np.ones(2)})))
    >>> [list(message) for message in varwire.Reader(stream)]
    [['w'], ['w']]
    """

    __module__ = "varwire"

    def __init__(self, source: Any, framework: str = "np", *, max_len: int = 64 << 30) -> None:
        super().__init__(max_len)
        self._framework = framework
        if isinstance(source, socket.socket):
            self._read_some = source.recv
            self._fill = source.recv_into
        else:
            # The plain methods of a buffered file wait until they have all that is asked for.
            self._read_some = getattr(source, "read1", source.read)
            self._fill = getattr(source, "readinto1", None) or source.readinto

    def read(self, framework: str | None = None) -> Message:
        """The next message, in new memory. Raises `EOFError` if the stream ends before one starts.

        >>> varwire.Reader(io.BytesIO(varwire.dumps({"w": np.ones(2, "f4")}))).read("pt")
        {'w': tensor([1., 1.])}
        """
        return self._read(framework or self._framework)

    def read_into(self, tensors: Tensors, strict: bool = True) -> Message:
        """Reads the next message straight into tensors that exist, and returns its envelope.

        A patch is applied all or nothing. Other messages are written as they come, once their
        names, dtypes and shapes are known to fit, so after damage the tensors hold unspecified
        values. A tensor that the message lacks is an error, or without `strict` stays as it is.
        One that `tensors` lacks is always an error.

        >>> model = {"w": np.zeros(2)}
        >>> stream = io.BytesIO(varwire.dumps({"w": np.ones(2)}, name="push"))
        >>> varwire.Reader(stream).read_into(model).name, model
        ('push', {'w': array([1., 1.])})
        """
        return self._read_into(tensors, strict)

    def read_patch(self) -> Bytes:
        """The next message as a patch that is yet to be applied, for `check`, `apply` or `merge`.

        >>> model = {"w": np.zeros(100)}
        >>> stream = io.BytesIO(varwire.delta(model, {"w": np.eye(1, 100)[0]}))
        >>> varwire.check(model, varwire.Reader(stream).read_patch()).outcomes
        {'w': 'changed'}
        """
        with self._reading():
            return self._read_update().encode(None).join()

    def __iter__(self) -> Iterator[Message]:
        while True:
            try:
                yield self.read()
            except EOFError:
                return

    def _fetch(self) -> bool:
        try:
            return self._inbox.fetch(self._read_some, self._fill)
        except EOFError as error:
            # A file such as gzip's says so when it is cut short. That is no clean end.
            raise Error(str(error), "truncated") from error
