"""Ops that take part of a tensor, or turn it round."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from vx._core.operation import CompositeOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import Perm, Shape
from vx.ops._checks import (
    perm_without,
    permute_list,
    require,
    require_per_axis,
    require_sizes,
    resolve_axes,
)
from vx.ops._moving import Move


class Reverse(Move):
    """Reverse the order of the elements along each of the axes in `axis`."""

    kind, member = "REVERSE", "reverse"
    traits = Trait.SELECTS

    axis: Sequence[int]

    def infer(self, x: TensorSpec) -> Shape:
        resolve_axes(self.axis, x.rank)
        return x.shape

    def nn_param(self, x: TensorSpec) -> Params:
        axes = resolve_axes(self.axis, x.rank)
        return {"axis": axes, "axis_num": len(axes)}

    def permuted(self, perm: Perm) -> Self:
        return replace(self, axis=[perm[axis] for axis in self.axis])


class StridedSlice(Move):
    """Take `begin:end:stride` of each axis, with NumPy's meaning of negative numbers.

    The lists have one entry per axis, innermost first, and bit `i` of a mask is for entry `i`.
    `begin_mask` and `end_mask` leave that bound open. `shrink_axis_mask` takes the one element
    at `begin` and drops the axis. `new_axis_mask` marks extra entries, each of which inserts
    an axis of size 1. As in TIM-VX, a slice that shrinks and whose bounds are all 0 keeps the
    other axes whole.
    """

    kind, member = "STRIDED_SLICE", "strided_slice"
    moves_bool = True
    traits = Trait.SELECTS

    begin_dims: Sequence[int]
    end_dims: Sequence[int]
    stride_dims: Sequence[int]
    begin_mask: int = 0
    end_mask: int = 0
    shrink_axis_mask: int = 0
    new_axis_mask: int = 0

    def infer(self, x: TensorSpec) -> Shape:
        count = x.rank + self.new_axis_mask.bit_count()
        require(
            0 <= self.new_axis_mask < 1 << count,
            f"new_axis_mask is {self.new_axis_mask:#b}; set only bits below {count}",
        )
        for name in ("begin_dims", "end_dims", "stride_dims"):
            require(
                len(getattr(self, name)) == count,
                f"{name} has {len(getattr(self, name))} entries; give {count}, "
                "one for each axis of 'x' and each new axis, innermost first",
            )
        sizes = dict(zip(_entries(self), map(len, ranges_of(self, x)), strict=True))
        dropped = self.shrink_axis_mask & ~self.new_axis_mask
        return tuple(sizes.get(entry, 1) for entry in range(count) if not dropped >> entry & 1)

    def nn_param(self, x: TensorSpec) -> Params:
        ranges = ranges_of(self, x)
        return {
            "begin_dims": [taken[0] for taken in ranges],
            "end_dims": [taken[-1] + 1 for taken in ranges],
            "stride_dims": [taken.step for taken in ranges],
            **dict.fromkeys(("begin_dims_num", "end_dims_num", "stride_dims_num"), x.rank),
            **dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0),
        }

    def permuted(self, perm: Perm) -> Self | None:
        if self.new_axis_mask:
            return None
        return replace(
            self,
            begin_dims=permute_list(self.begin_dims, perm),
            end_dims=permute_list(self.end_dims, perm),
            stride_dims=permute_list(self.stride_dims, perm),
            begin_mask=_permute_mask(self.begin_mask, perm),
            end_mask=_permute_mask(self.end_mask, perm),
            shrink_axis_mask=_permute_mask(self.shrink_axis_mask, perm),
        )

    def permuted_output(self, perm: Perm) -> Perm:
        return perm_without(perm, [i for i in range(len(perm)) if self.shrink_axis_mask >> i & 1])


def _entries(op: StridedSlice) -> list[int]:
    """The entry of the lists for each axis of the input."""
    return [i for i in range(len(op.begin_dims)) if not op.new_axis_mask >> i & 1]


def ranges_of(op: StridedSlice, x: TensorSpec) -> list[range]:
    """The positions taken along each axis of the input."""
    return [_range(op, *pair) for pair in zip(_entries(op), x.shape, strict=True)]


def _range(op: StridedSlice, entry: int, size: int) -> range:
    begin = None if op.begin_mask >> entry & 1 else op.begin_dims[entry]
    end = None if op.end_mask >> entry & 1 else op.end_dims[entry]
    stride = op.stride_dims[entry]
    if op.shrink_axis_mask and stride > 0 and not any((*op.begin_dims, *op.end_dims)):
        end = None
    require(stride, f"stride_dims is {op.stride_dims}; a stride cannot be 0")
    if op.shrink_axis_mask >> entry & 1:
        index = begin or 0
        require(
            -size <= index < size,
            f"begin_dims[{entry}] is {index}; give a position in that axis, of size {size}",
        )
        return range(index % size, index % size + 1)
    taken = range(size)[begin:end:stride]
    return range(taken[0], taken[0] + 1) if len(taken) == 1 else taken


class Slice(CompositeOp):
    """Take `length` elements from `start` along each axis, or every `step`-th of them.

    The lists have one entry per axis, innermost first. A length of -1 reaches the axis's end.
    `dims`, the rank, may be 0.
    """

    keeps_scale = True
    traits = Trait.SELECTS

    dims: int
    start: Sequence[int]
    length: Sequence[int]
    step: Sequence[int] = ()

    def infer(self, x: TensorSpec) -> Shape:
        require(self.dims in (0, x.rank), f"dims is {self.dims}; give the rank of 'x', {x.rank}")
        require_per_axis("start", self.start, x)
        require_per_axis("length", self.length, x)
        require_sizes("step", self.step or (1,) * x.rank, x.rank, least=1)
        ranges = self._ranges(x)
        for axis, (taken, size) in enumerate(zip(ranges, x.shape, strict=True)):
            require(
                0 <= taken.start < taken.stop <= size,
                f"start {self.start[axis]} and length {self.length[axis]} do not fit axis {axis}; "
                f"take one or more of its {size} elements",
            )
        return tuple(map(len, ranges))

    def permuted(self, perm: Perm) -> Self:
        start, length = permute_list(self.start, perm), permute_list(self.length, perm)
        step = self.step and permute_list(self.step, perm)
        return replace(self, start=start, length=length, step=step)

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        slice_of(self._ranges(inputs[0].spec))(*inputs, out=outputs[0])

    def _ranges(self, x: TensorSpec) -> list[range]:
        axes = zip(self.start, self.length, self.step or (1,) * x.rank, x.shape, strict=True)
        return [
            range(start, size if length == -1 else start + length, step)
            for start, length, step, size in axes
        ]


def slice_along(x: Tensor, axis: int, start: int, stop: int) -> StridedSlice:
    """The op that takes `start:stop` of one axis of `x`."""
    ranges = [range(size) for size in x.shape]
    ranges[axis] = range(start, stop)
    return slice_of(ranges)


def slice_of(ranges: Sequence[range]) -> StridedSlice:
    open_ends = sum(1 << axis for axis, taken in enumerate(ranges) if taken.stop < 0)
    return StridedSlice(
        begin_dims=[taken.start for taken in ranges],
        end_dims=[taken.stop for taken in ranges],
        stride_dims=[taken.step for taken in ranges],
        end_mask=open_ends,
    )


def _permute_mask(mask: int, perm: Perm) -> int:
    return sum(1 << place for axis, place in enumerate(perm) if mask >> axis & 1)
