"""Softmax and its logarithm."""

from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import resolve_axis


class Softmax(AlongAxis):
    """`exp(beta * x)`, scaled to sum to 1 along `axis`."""

    kind, member = "SOFTMAX", "softmax"
    takes_long_axis = True
    traits = Trait.SUITS_8_BITS | Trait.NEEDS_PEAKS
    fixed_range = (0, 1)

    beta: float = 1.0
    axis: int = 0

    def nn_param(self, x: TensorSpec) -> Params:
        return {"beta": self.beta, "axis": resolve_axis(self.axis, x.rank)}


class LogSoftmax(AlongAxis):
    """The natural logarithm of `Softmax(beta, axis)`. The axis has up to 65,535 elements."""

    kind, member = "LOG_SOFTMAX", "log_softmax"

    axis: int
    beta: float = 1.0

    def nn_param(self, x: TensorSpec) -> Params:
        return {"betaValue": self.beta, "axis": resolve_axis(self.axis, x.rank)}
