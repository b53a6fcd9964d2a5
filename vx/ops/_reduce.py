"""Reductions along axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from vx._core.operation import DirectMapOp, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.traits import Trait
from vx._core.types import Perm, Shape
from vx.ops._checks import perm_without, require, resolve_axes
from vx.ops._pointwise import require_booleans, require_numbers


class Reduce(DirectMapOp):
    kind, member = "REDUCE", "reduce"
    reduction: ClassVar[str]

    axis: Sequence[int]
    keep_dims: bool = False

    def infer(self, x: TensorSpec) -> Shape:
        self._check_type(x)
        return _reduced_shape(x, self.axis, self.keep_dims)

    def _check_type(self, x: TensorSpec) -> None:
        require_numbers(x=x)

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


class ReduceMean(Reduce):
    """The mean over `axis`. `keep_dims` leaves those axes in place, with size 1.

    A mean of int32 is rounded towards zero.
    """

    reduction = "VSI_NN_REDUCE_MEAN"
    keeps_scale = True
    traits = Trait.SUITS_8_BITS


class ReduceSum(Reduce):
    """The sum over `axis`. `keep_dims` leaves those axes in place, with size 1."""

    reduction = "VSI_NN_REDUCE_SUM"
    traits = Trait.SUITS_8_BITS


class ReduceProd(Reduce):
    """The product over `axis`. `keep_dims` leaves those axes in place, with size 1."""

    reduction = "VSI_NN_REDUCE_PROD"


class ReduceMax(Reduce):
    """The greatest value over `axis`. `keep_dims` leaves those axes in place, with size 1."""

    reduction = "VSI_NN_REDUCE_MAX"
    keeps_scale = True
    traits = Trait.SELECTS


class ReduceMin(Reduce):
    """The least value over `axis`. `keep_dims` leaves those axes in place, with size 1."""

    reduction = "VSI_NN_REDUCE_MIN"
    keeps_scale = True
    traits = Trait.SELECTS


class _ReduceBooleans(Reduce):
    def _check_type(self, x: TensorSpec) -> None:
        require_booleans(x=x)


class ReduceAll(_ReduceBooleans):
    """Whether every bool over `axis` is true. `keep_dims` leaves those axes, with size 1."""

    reduction = "VSI_NN_REDUCE_ALL"


class ReduceAny(_ReduceBooleans):
    """Whether any bool over `axis` is true. `keep_dims` leaves those axes, with size 1."""

    reduction = "VSI_NN_REDUCE_ANY"


class Moments(ManyOutputs, DirectMapOp):
    """Two outputs: the mean and the population variance over `axes`.

    `keep_dims` leaves those axes in place, with size 1.
    """

    kind, member = "MOMENTS", "moments"

    axes: Sequence[int]
    keep_dims: bool = False

    def infer(self, x: TensorSpec) -> list[Shape]:
        require_numbers(x=x)
        return [_reduced_shape(x, self.axes, self.keep_dims)] * 2

    def nn_param(self, x: TensorSpec) -> Params:
        axes = resolve_axes(self.axes, x.rank)
        return {"axis": axes, "axis_num": len(axes), "keep_dim": self.keep_dims}


def _reduced_shape(x: TensorSpec, axes: Sequence[int], keep_dims: bool) -> Shape:
    require(axes, "the list of axes is empty; name the axes to reduce")
    axes = resolve_axes(axes, x.rank)
    if keep_dims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
