"""Ops that run along one axis to rank or to accumulate its elements."""

from dataclasses import replace

from vx._core.operation import Inferred, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import DataType, Perm
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import perm_without, require, resolve_axis


class _Arg(AlongAxis):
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


class Topk(ManyOutputs, AlongAxis):
    """Two outputs: the `k` greatest values along `axis`, sorted, and their int32 indices."""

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


class CumSum(AlongAxis):
    """Running sums along `axis`.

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
