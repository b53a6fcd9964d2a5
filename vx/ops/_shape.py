"""Ops that change a tensor's shape, or the order of its axes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from vx._core.operation import CompositeOp
from vx._core.program import Params
from vx._core.spec import TensorSpec, transpose_spec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Shape
from vx.ops._checks import require, require_per_axis, resolve_axes
from vx.ops._moving import (
    Move,
)


class Reshape(Move):
    """Give the same elements another shape. One size may be -1, for whatever remains."""

    kind, member = "RESHAPE2", "reshape2"
    moves_bool = True
    traits = Trait.SELECTS | Trait.KEEPS_ORDER

    target_shape: Sequence[int]

    def infer(self, x: TensorSpec) -> Shape:
        known = math.prod(size for size in self.target_shape if size != -1) or 1
        shape = tuple(x.size // known if size == -1 else size for size in self.target_shape)
        require(
            math.prod(shape) == x.size and self.target_shape.count(-1) <= 1,
            f"target_shape {self.target_shape} cannot hold the {x.size} elements of 'x'; "
            "give sizes with that product, and -1 for one of them at most",
        )
        return shape

    def nn_param(self, x: TensorSpec) -> Params:
        shape = self.infer(x) or (1,)
        return {"size": shape, "dim_num": len(shape)}


class Squeeze(CompositeOp):
    """Drop the given axes, which must have size 1. With no `axis`, drop every axis of size 1."""

    keeps_scale = True
    traits = Trait.SELECTS | Trait.KEEPS_ORDER

    axis: Sequence[int] = ()

    def infer(self, x: TensorSpec) -> Shape:
        ones = [axis for axis, size in enumerate(x.shape) if size == 1]
        dropped = resolve_axes(self.axis, x.rank) or ones
        for axis in dropped:
            require(axis in ones, f"axis {axis} has size {x.shape[axis]}; name only axes of size 1")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in dropped)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        Reshape(outputs[0].shape)(*inputs, out=outputs[0])


class Transpose(Move):
    """Reorder axes: axis `i` of the output is axis `perm[i]` of the input."""

    kind, member = "PERMUTE", "permute"
    moves_bool = True
    traits = Trait.SELECTS

    perm: Sequence[int]

    def infer(self, x: TensorSpec) -> TensorSpec:
        require_per_axis("perm", self.perm, x)
        require(
            sorted(self.perm) == list(range(x.rank)),
            f"perm is {self.perm}; list each axis from 0 to {x.rank - 1} once",
        )
        return transpose_spec(x, tuple(self.perm))

    def nn_param(self) -> Params:
        return {"perm": self.perm or (0,), "dim_num": len(self.perm) or 1}


@contextmanager
def reshaped_result(output: Tensor, shape: Shape) -> Iterator[Tensor]:
    """Yield a tensor of `shape` for an op to write, then reshape it into `output`."""
    result = output.graph.create_tensor(replace(output.spec.as_transient_spec(), shape=shape))
    yield result
    Reshape(output.shape)(result, out=output)
