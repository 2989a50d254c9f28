"""Tensors that have more to say than their dtype and shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass
class LoDTensor:
    """Rows that are divided into sequences of different lengths.

    `lod` has a list of offsets for each level, outermost first. Paddle's LoD tensors and PyTorch's
    jagged tensors are taken as this without being converted first.

    >>> words = varwire.LoDTensor(np.arange(5), [[0, 2, 5]])
    >>> varwire.loads(varwire.dumps({"words": words}))["words"].lod
    [[0, 2, 5]]
    """

    values: Any
    lod: Sequence[Sequence[int]]

    def to_torch(self) -> Any:
        """A jagged nested tensor, which has only one level.

        >>> [len(part) for part in varwire.LoDTensor(np.arange(5), [[0, 2, 5]]).to_torch().unbind()]
        [2, 3]
        """
        from ._frameworks import torch

        return torch.to_jagged(self)

    def to_paddle(self) -> Any:
        """One of Paddle's LoD tensors, with a copy of the values.

        >>> varwire.LoDTensor(np.arange(5), [[0, 2, 5]]).to_paddle().lod()
        [[0, 2, 5]]
        """
        from ._frameworks import paddle

        return paddle.to_lod_tensor(self)


@dataclass
class SelectedRows:
    """Some rows of a table that has `height` of them, such as the gradient of an embedding.

    `rows` has the id of each. Paddle's selected rows and PyTorch's sparse gradients are taken as
    this without being converted first.

    >>> gradient = varwire.SelectedRows(np.ones((2, 4)), rows=[7, 0], height=10)
    >>> varwire.loads(varwire.dumps({"g": gradient}))["g"].rows
    array([7, 0])
    """

    values: Any
    rows: Any
    height: int

    def to_torch(self) -> Any:
        """A sparse tensor of the whole table's shape.

        >>> varwire.SelectedRows(np.ones(2), [2, 2], 3).to_torch().to_dense().tolist()
        [0.0, 0.0, 2.0]
        """
        from ._frameworks import torch

        return torch.to_sparse(self)

    def to_paddle(self) -> Any:
        """Paddle's selected rows, with a copy of the values.

        >>> varwire.SelectedRows(np.ones((2, 4)), [7, 0], 10).to_paddle().rows()
        [7, 0]
        """
        from ._frameworks import paddle

        return paddle.to_selected_rows(self)


class Placement(NamedTuple):
    """What one axis of a mesh does with a tensor.

    `kind` is "replicate", "shard", "blocks" or "partial". Of several axes that cut one `dim`, the
    one with the lowest `order` cuts first, and by default the earliest.

    >>> varwire.Placement("shard", dim=1).dim
    1
    """

    kind: str
    dim: int = 0
    order: int = 0
    split_factor: int = 1
    block_size: int = 1
    reduction: str = "sum"


@dataclass
class Sharding:
    """How a tensor is spread over `ranks`, which are a mesh of this `shape` in row-major order.

    There is a placement for each axis of the mesh. By default it has one axis. `split` is "ceil",
    as in PyTorch and Paddle 3, or "balanced".

    >>> varwire.Sharding([4, 5], [varwire.Placement("shard")]).shape
    [2]
    """

    ranks: Sequence[int]
    placements: Sequence[Placement]
    shape: Sequence[int] = ()
    axis_names: Sequence[str] = ()
    split: str = "ceil"

    def __post_init__(self) -> None:
        self.ranks = list(self.ranks)
        self.placements = [Placement(*placement) for placement in self.placements]
        self.shape = list(self.shape) or [len(self.ranks)]
        self.axis_names = list(self.axis_names) or [f"d{axis}" for axis in range(len(self.shape))]

    def _fields(self) -> tuple[Any, ...]:
        return (self.shape, self.ranks, self.axis_names, self.placements, self.split)


@dataclass
class DistTensor:
    """The shard that `rank` holds of a tensor of `global_shape`.

    PyTorch's `DTensor` is taken as this without being converted first.

    >>> by_rows = varwire.Sharding([0, 1], [varwire.Placement("shard")])
    >>> shard = varwire.DistTensor(np.zeros((2, 3)), [4, 3], by_rows, rank=1)
    >>> varwire.loads(varwire.dumps({"w": shard}))["w"].global_shape
    [4, 3]
    """

    values: Any
    global_shape: Sequence[int]
    sharding: Sharding
    rank: int

    def to_torch(self, device_mesh: Any) -> Any:
        """A `DTensor` on `device_mesh`, which must have the ranks of this tensor's mesh.

        >>> from torch.distributed.device_mesh import DeviceMesh
        >>> alone = varwire.Sharding([0], [varwire.Placement("shard")])
        >>> shard = varwire.DistTensor(np.zeros(3), [3], alone, 0)
        >>> shard.to_torch(DeviceMesh("cpu", [0])).placements
        (Shard(dim=0),)
        """
        from ._frameworks import torch

        return torch.to_dtensor(self, device_mesh)


Kind = LoDTensor | SelectedRows | DistTensor
