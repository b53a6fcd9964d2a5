"""Ops that join tensors, or cut one into several."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Self

from vx._core.limits import MAX_STEPS
from vx._core.operation import CompositeOp, DirectMapOp, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Perm, Shape
from vx.ops._checks import perm_without, require, resolve_axis, splice
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._slice import slice_along


class Concat(DirectMapOp):
    """Join the inputs along `axis`. They must agree on every other axis.

    Each is rescaled to the output's quantization. `input_cnt`, their number, may be left out.
    """

    kind, member = "CONCAT", "concat"
    keeps_scale = True
    traits = Trait.SELECTS | Trait.JOINS

    axis: int
    input_cnt: int | None = None

    def infer(self, x: TensorSpec, *others: TensorSpec) -> Shape:
        _check_count(self.input_cnt, others)
        axis = resolve_axis(self.axis, x.rank)
        for index, other in enumerate(others, 1):
            require(
                other.rank == x.rank and splice(other.shape, axis) == splice(x.shape, axis),
                f"input {index} has shape {other.shape} but the first has {x.shape}; "
                f"they may differ only on axis {axis}",
            )
        return splice(x.shape, axis, sum(spec.shape[axis] for spec in (x, *others)))

    def nn_param(self, x: TensorSpec) -> Params:
        return {"axis": self.axis % x.rank}

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=perm[self.axis])


class Stack(CompositeOp):
    """Join inputs of one shape along a new axis, which is `axis` of the output.

    Each is rescaled to the output's quantization. `input_cnt`, their number, may be left out.
    """

    keeps_scale = True
    traits = Trait.SELECTS | Trait.JOINS

    axis: int
    input_cnt: int | None = None

    def infer(self, x: TensorSpec, *others: TensorSpec) -> Shape:
        _check_count(self.input_cnt, others)
        for index, other in enumerate(others, 1):
            require(
                other.shape == x.shape,
                f"input {index} has shape {other.shape}; give it the first's, {x.shape}",
            )
        axis = resolve_axis(self.axis, x.rank + 1)
        return (*x.shape[:axis], 1 + len(others), *x.shape[axis:])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        shape = self.infer(*(x.spec for x in inputs))
        layer = Reshape(splice(shape, self.axis % len(shape), 1))
        Concat(self.axis)(*map(layer, inputs), out=outputs[0])


class Split(ManyOutputs, CompositeOp):
    """Cut the input along `axis` into one output for each size in `slices`."""

    keeps_scale = True
    traits = Trait.SELECTS

    axis: int
    slices: Sequence[int]

    def infer(self, x: TensorSpec) -> list[Shape]:
        axis = resolve_axis(self.axis, x.rank)
        require(
            sum(self.slices) == x.shape[axis] and min(self.slices) > 0,
            f"slices is {self.slices}; give sizes of 1 or more that add up to {x.shape[axis]}, "
            f"the size of axis {axis}",
        )
        return [splice(x.shape, axis, size) for size in self.slices]

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=perm[self.axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # ovxlib's own SPLIT is these slices too, but it cannot leave an output out.
        (x,) = inputs
        for y, bounds in zip(outputs, pairwise(accumulate(self.slices, initial=0)), strict=True):
            if not y.is_placeholder:
                slice_along(x, self.axis, *bounds)(x, out=y)


class Unstack(ManyOutputs, CompositeOp):
    """Give one output for each position along `axis`, without that axis.

    `output_num`, their number, may be left out.
    """

    keeps_scale = True
    traits = Trait.SELECTS

    axis: int
    output_num: int | None = None

    def infer(self, x: TensorSpec) -> list[Shape]:
        axis = resolve_axis(self.axis, x.rank)
        require(
            self.output_num in (None, x.shape[axis]),
            f"output_num is {self.output_num}; give {x.shape[axis]}, the size of axis {axis}",
        )
        require(
            x.shape[axis] <= MAX_STEPS,
            f"axis {axis} has {x.shape[axis]} positions, past the limit of {MAX_STEPS}; split it",
        )
        return [splice(x.shape, axis)] * x.shape[axis]

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=perm[self.axis])

    def permuted_output(self, perm: Perm) -> Perm:
        return perm_without(perm, [self.axis % len(perm)])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,) = inputs
        layer = splice(x.shape, self.axis % x.spec.rank, 1)
        for index, y in enumerate(outputs):
            if not y.is_placeholder:
                with reshaped_result(y, layer) as result:
                    slice_along(x, self.axis, index, index + 1)(x, out=result)


def _check_count(input_cnt: int | None, others: Sequence[TensorSpec | None]) -> None:
    require(None not in others, "an input is a placeholder; bind only the tensors to join")
    require(
        input_cnt in (None, 1 + len(others)),
        f"input_cnt is {input_cnt} but {1 + len(others)} inputs are bound; make them agree",
    )
