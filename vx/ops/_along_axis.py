"""The base of ops that work on each line of elements along one axis."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from vx._core.operation import DirectMapOp, Inferred
from vx._core.spec import TensorSpec
from vx._core.types import Perm
from vx.ops._checks import resolve_axis
from vx.ops._pointwise import require_numbers


class AlongAxis(DirectMapOp):
    """A subclass declares the field `axis`, since its place among the arguments varies."""

    takes_long_axis: ClassVar[bool] = False
    """Whether the driver computes the op rightly on lines of more than 65,535 elements."""

    if TYPE_CHECKING:

        @property
        def axis(self) -> int: ...

    def infer(self, x: TensorSpec) -> Inferred:
        require_numbers(x=x)
        resolve_axis(self.axis, x.rank)
        return x.shape

    def permuted(self, perm: Perm) -> Self | None:
        return replace(self, axis=perm[self.axis])  # type: ignore[call-arg]
