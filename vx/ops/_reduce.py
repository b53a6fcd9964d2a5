"""Reductions along axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import Perm, Shape
from vx.ops._checks import perm_without, require, resolve_axes


class _Reduce(DirectMapOp):
    kind, member = "REDUCE", "reduce"
    reduction: ClassVar[str]

    axis: Sequence[int]
    keep_dims: bool = False

    def infer(self, x: TensorSpec) -> Shape:
        require(self.axis, "axis is empty; name the axes to reduce")
        axes = resolve_axes(self.axis, x.rank)
        if self.keep_dims:
            return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)

    def nn_param(self, x: TensorSpec) -> Params:
        axes = resolve_axes(self.axis, x.rank)
        return {
            "type": self.reduction,
            "axis": axes,
            "axis_num": len(axes),
            "keep_dim": self.keep_dims,
        }

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=[perm[axis] for axis in self.axis])

    def permuted_output(self, perm: Perm) -> Perm:
        return perm if self.keep_dims else perm_without(perm, resolve_axes(self.axis, len(perm)))


class ReduceMean(_Reduce):
    """The mean over `axis`. `keep_dims` leaves those axes in place, with size 1."""

    reduction = "VSI_NN_REDUCE_MEAN"
    keeps_scale = True
