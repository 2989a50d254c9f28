"""The package's exception."""

from __future__ import annotations


class Error(Exception):
    """Input that is damaged or invalid, or tensors that do not fit what is asked of them.

    `kind` names the cause, such as "checksum" or "shape_mismatch". `variable` is the tensor at
    fault and `offset` the byte, where they are known.

    >>> try:
    ...     varwire.loads(varwire.dumps({"w": np.zeros(100)})[:200])
    ... except varwire.Error as error:
    ...     print(error.kind, error.variable, error.offset)
    truncated w 200
    """

    __module__ = "varwire"

    def __init__(
        self, message: str, kind: str, variable: str | None = None, offset: int | None = None
    ) -> None:
        super().__init__(message, kind, variable, offset)
        self.kind = kind
        self.variable = variable
        self.offset = offset

    def __str__(self) -> str:
        return str(self.args[0])
