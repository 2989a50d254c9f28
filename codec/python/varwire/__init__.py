"""Tensors in files, in bytes and on sockets: checked, fast, and in place.

`tensors` is a mapping from names to arrays of NumPy, PyTorch, Paddle or JAX, such as a model's
`state_dict()`. `framework` says what to return: "np", "pt", "paddle" or "jax".

>>> data = varwire.dumps({"w": np.arange(3.0)})
>>> varwire.loads(data)["w"]
array([0., 1., 2.])
"""

from . import distributed
from ._errors import Error
from ._files import File, Slice, load_file, load_into, open, save_file
from ._kinds import DistTensor, LoDTensor, Placement, SelectedRows, Sharding
from ._message import Message, dumps, loads
from ._patches import Checked, apply, check, delta, merge
from ._streams import Reader, Writer
from ._varwire import VERSION as __version__
from ._varwire import Bytes

__all__ = [
    "Bytes",
    "Checked",
    "DistTensor",
    "Error",
    "File",
    "LoDTensor",
    "Message",
    "Placement",
    "Reader",
    "SelectedRows",
    "Sharding",
    "Slice",
    "Writer",
    "__version__",
    "apply",
    "check",
    "delta",
    "distributed",
    "dumps",
    "load_file",
    "load_into",
    "loads",
    "merge",
    "open",
    "save_file",
]
