"""Messages, and their bytes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _varwire
from ._kinds import Kind
from ._tensors import Tensors, adapter_for, adapter_named, tensor_of, tensors_of, view_of, views_of
from ._varwire import Bytes

if TYPE_CHECKING:
    from ._varwire import _Parts as Parts
    from ._varwire import _Received as Received


class Message(dict[str, Any]):
    """A dict of tensors, with the envelope that they came in.

    `recv` names the tensors that the sender asks for, and `call_id` pairs a reply with its request.
    With protocol 5 its tensors are pickled out of band, whatever their framework.

    >>> message = varwire.loads(varwire.dumps({}, name="push", metadata={"step": "7"}))
    >>> message.name, message.metadata
    ('push', {'step': '7'})
    """

    __module__ = "varwire"

    def __init__(
        self,
        tensors: Tensors | Iterable[tuple[str, Any]] = (),
        *,
        name: str = "",
        recv: Sequence[str] = (),
        metadata: Mapping[str, str] | None = None,
        call_id: int | None = None,
        is_reply: bool = False,
    ) -> None:
        if isinstance(recv, str):
            raise TypeError("recv is a list of names")
        super().__init__(tensors)
        self.name = name
        self.recv = list(recv)
        self.metadata = dict(metadata or {})
        self.call_id = call_id
        self.is_reply = is_reply

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if int(protocol) < 5:
            return super().__reduce_ex__(protocol)
        return (
            Message,
            ([(name, out_of_band(value)) for name, value in self.items()],),
            vars(self),
        )


class Pickled:
    """A plain tensor that is pickled as its memory, which not every framework does by itself."""

    def __init__(self, tensor: Any) -> None:
        self._arguments = (adapter_for(tensor).NAME, view_of(tensor).parts(copy=False))

    def __reduce__(self) -> Any:
        return (unpickle, self._arguments)


def unpickle(framework: str, parts: Parts) -> Any:
    return tensor_of(parts, adapter_named(framework).tensor_of)


def out_of_band(value: Any) -> Any:
    if isinstance(value, Kind):
        return dataclasses.replace(value, values=out_of_band(value.values))
    try:
        return Pickled(value) if adapter_for(value).is_plain(value) else value
    except TypeError:
        return value


def message_of(received: Received, framework: str) -> Message:
    envelope, parts = received
    return Message(tensors_of(parts, adapter_named(framework)), **envelope)


def envelope_of(
    tensors: Tensors,
    name: str | None = None,
    recv: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """What is not given is that of `tensors`, if they are a message."""
    own = tensors if isinstance(tensors, Message) else Message()
    metadata = dict(own.metadata if metadata is None else metadata)
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"metadata maps str to str, but has {key!r}: {value!r}")
    return {
        "name": own.name if name is None else name,
        "recv": own.recv if recv is None else recv,
        "metadata": metadata,
        "call_id": own.call_id,
        "is_reply": own.is_reply,
    }


def dumps(
    tensors: Tensors,
    compress: str | None = None,
    wire: str = "frame",
    *,
    name: str | None = None,
    recv: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Bytes:
    """Encodes tensors as a checksummed frame, or for Paddle with `wire="brpc"`.

    `compress` is "auto" or "lz4". A `Message` keeps its envelope, but for what is given here.

    >>> len(varwire.dumps({"w": np.zeros(100_000)}, compress="auto")) < 2000
    True
    """
    envelope = envelope_of(tensors, name, recv, metadata)
    return _varwire.encode(views_of(tensors), envelope, wire, compress, None).join()


def loads(data: Any, framework: str = "np", *, copy: bool = True) -> Message:
    """Checks and decodes one message of either wire, from any bytes-like object.

    With `copy=False`, uncompressed tensors share the memory of `data`. PyTorch and Paddle have no
    read-only tensors, so they still get a copy of memory that is read-only.

    >>> varwire.loads(varwire.dumps({"w": np.ones(2, "f4")}), "pt")["w"]
    tensor([1., 1.])
    """
    return message_of(_varwire.decode(data, copy), framework)
