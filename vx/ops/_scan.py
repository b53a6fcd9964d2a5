"""Ops that run along one axis to rank or to accumulate its elements."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from vx._core.operation import CompositeOp, Inferred, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType, Perm
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import perm_without, require, resolve_axis
from vx.ops._convert import DataConvert
from vx.ops._elementwise import Sub
from vx.ops._retyping import to_float32
from vx.ops._slice import Reverse


class _Arg(AlongAxis):
    takes_long_axis = True
    traits = Trait.SUITS_8_BITS | Trait.NEEDS_PEAKS

    axis: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        super().infer(x)
        axis = resolve_axis(self.axis, x.rank)
        return TensorSpec(DataType.INT32, x.shape[:axis] + x.shape[axis + 1 :])

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": resolve_axis(self.axis, x.rank)}

    def permuted_output(self, perm: Perm) -> Perm:
        return perm_without(perm, [resolve_axis(self.axis, len(perm))])


class ArgMax(_Arg):
    """The int32 index of the first greatest value along `axis`, which is dropped."""

    kind, member = "ARGMAX", "argmax"


class ArgMin(_Arg):
    """The int32 index of the first least value along `axis`, which is dropped."""

    kind, member = "ARGMIN", "argmin"


class _LastTopk(ManyOutputs, AlongAxis):
    """ovxlib's TOPK, which ranks the last of equal values first."""

    kind, member = "TOPK", "topk"
    keeps_scale = True

    k: int
    axis: int = 0

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        super().infer(x)
        axis = resolve_axis(self.axis, x.rank)
        size = x.shape[axis]
        require(1 <= self.k <= size, f"k is {self.k}; give 1 to {size}, the size of axis {axis}")
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return [replace(x, shape=shape), TensorSpec(DataType.INT32, shape)]

    def nn_param(self, x: TensorSpec) -> Params:
        return {"k": self.k, "axis": resolve_axis(self.axis, x.rank)}


class Topk(ManyOutputs, CompositeOp):
    """Two outputs: the `k` greatest values along `axis`, sorted, and their int32 indices.

    Of equal values the first comes first, as in TFLite and ONNX.
    The axis has up to 65,535 elements.
    """

    keeps_scale = True

    k: int
    axis: int = 0

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        return _LastTopk(self.k, self.axis).infer(x)

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=perm[self.axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (values, indices) = inputs, outputs
        backwards = Reverse([self.axis])(x)
        if x.datatype is not DataType.INT32:
            # The driver pads a line with its type's least value, and may then pick the padding.
            backwards = to_float32(backwards)
        best, from_the_end = _LastTopk(self.k, self.axis).apply(backwards)
        if not values.is_placeholder:
            DataConvert()(best, out=values)
        if not indices.is_placeholder:
            Sub()(np.array([x.shape[self.axis] - 1], np.int32), from_the_end, out=indices)


class CumSum(AlongAxis):
    """Running sums along `axis`, which has up to 65,535 elements.

    `exclusive=1` leaves each element out of its own sum, and `reverse=1` runs from the end.
    """

    kind, member = "CUMSUM", "cumsum"

    axis: int = 0
    exclusive: int = 0
    reverse: int = 0

    def infer(self, x: TensorSpec) -> Inferred:
        for name, flag in (("exclusive", self.exclusive), ("reverse", self.reverse)):
            require(flag in (0, 1), f"{name} is {flag}; give 0 or 1")
        return super().infer(x)

    def nn_param(self, x: TensorSpec) -> Params:
        axis = resolve_axis(self.axis, x.rank)
        return {"axis": axis, "exclusive": self.exclusive, "reverse": self.reverse}
