"""Bases of ops that compute each element on its own, in any layout."""

from collections.abc import Sequence
from typing import Self

from vx._core.operation import DirectMapOp
from vx._core.spec import TensorSpec
from vx._core.types import Perm, Shape
from vx.ops._checks import broadcast_shape, require


class Unary(DirectMapOp):
    def infer(self, x: TensorSpec) -> Shape:
        return x.shape

    def permuted(self, perm: Perm) -> Self:
        return self


class Binary(DirectMapOp):
    def infer(self, a: TensorSpec, b: TensorSpec) -> Shape | TensorSpec:
        require_alike([a, b])
        return broadcast_shape(a, b)

    def permuted(self, perm: Perm) -> Self:
        return self


def require_alike(specs: Sequence[TensorSpec]) -> None:
    types = sorted({spec.datatype.value for spec in specs})
    require(len(types) == 1, f"the inputs mix {' and '.join(types)}; match them with DataConvert")
