"""Messages, and their bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _varwire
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
        tensors = [
            (name, adapter_for(tensor).NAME, view_of(tensor).parts())
            for name, tensor in self.items()
        ]
        return (unpickle, (tensors,), self.__dict__)


def unpickle(tensors: list[tuple[str, str, Parts]]) -> Message:
    return Message(
        (name, tensor_of(parts, adapter_named(framework).tensor_of))
        for name, framework, parts in tensors
    )


def message_of(received: Received, framework: str, device: Any = "cpu") -> Message:
    envelope, parts = received
    return Message(tensors_of(parts, adapter_named(framework), device), **envelope)


def envelope_of(
    tensors: Tensors,
    name: str | None = None,
    recv: Sequence[str] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """What is not given is that of `tensors`, if they are a message."""
    own = tensors if isinstance(tensors, Message) else Message()
    return {
        "name": own.name if name is None else name,
        "recv": own.recv if recv is None else recv,
        "metadata": own.metadata if metadata is None else dict(metadata),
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
