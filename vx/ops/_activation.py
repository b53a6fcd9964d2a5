"""Activation functions."""

from dataclasses import replace
from typing import Self

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import Perm, Shape
from vx.ops._checks import resolve_axis
from vx.ops._pointwise import Unary


class Relu(Unary):
    """`max(x, 0)`."""

    kind = "RELU"
    keeps_scale = True


class Relu6(Unary):
    """`clip(x, 0, 6)`. On quantized data the NPU interpolates a table, so it may miss a step."""

    kind = "RELU6"
    keeps_scale = True


class Softmax(DirectMapOp):
    """`exp(beta * x)`, scaled to sum to 1 along `axis`."""

    kind, member = "SOFTMAX", "softmax"

    beta: float = 1.0
    axis: int = 0

    def infer(self, x: TensorSpec) -> Shape:
        resolve_axis(self.axis, x.rank)
        return x.shape

    def nn_param(self, x: TensorSpec) -> Params:
        return {"beta": self.beta, "axis": resolve_axis(self.axis, x.rank)}

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=perm[self.axis])
