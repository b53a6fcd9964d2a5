"""What the ops that only move data share."""

from typing import ClassVar

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import Shape
from vx.ops._checks import splice


class Move(DirectMapOp):
    """An op whose output is picked from its first input."""

    keeps_scale = True
    moves_bool: ClassVar[bool] = False
    """Whether the driver's op takes booleans."""


class Take(Move):
    """The driver's gather, for arguments that are known to be well formed."""

    kind, member = "GATHER", "gather"

    axis: int
    batch_dims: int = 0

    def infer(self, x: TensorSpec, indices: TensorSpec) -> Shape:
        own = indices.shape[: indices.rank - self.batch_dims]
        return splice(x.shape, self.axis % x.rank, *own)

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": self.axis % x.rank, "batch_dims": self.batch_dims}
