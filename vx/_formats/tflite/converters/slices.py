"""Ops that cut a tensor."""

from collections.abc import Iterator, Mapping
from types import EllipsisType
from typing import Any

from vx import ops
from vx._core.tensor import Tensor
from vx._formats.tflite.converters.table import (
    Call,
    EmptyResultError,
    converts,
    flip_axes,
    flip_axis,
    integers,
)
from vx.ops._retyping import reshaped


@converts("SLICE")
def slice_(call: Call, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    start, length = integers(begin, "begin")[::-1], integers(size, "size")[::-1]
    ends = zip(start, length, x.shape, strict=True)
    if any(count == 0 or (count, first) == (-1, end) for first, count, end in ends):
        raise EmptyResultError
    return ops.Slice(0, start, length)(x, out=call.out)


@converts("STRIDED_SLICE")
def strided_slice(call: Call, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    bounds = [integers(begin, "begin"), integers(end, "end"), integers(strides, "strides")]
    index = list(_as_index(call.options, *bounds))
    place = index.index(...) if ... in index else len(index)
    untouched = x.spec.rank - sum(isinstance(entry, int | slice) for entry in index)
    index[place : place + 1] = [slice(None)] * untouched

    sizes, picks, shape = list(x.shape), [], []
    for entry in index:
        if isinstance(entry, slice):
            picks.append(range(sizes.pop())[entry])
            shape.append(len(picks[-1]))
        elif isinstance(entry, int):
            position = range(sizes.pop())[entry]
            picks.append(range(position, position + 1))
        else:
            shape.append(1)
    if 0 in shape:
        raise EmptyResultError
    return reshaped(_pick(call, x, picks[::-1]), tuple(shape[::-1]))


def _as_index(
    options: Mapping[str, Any], begin: list[int], end: list[int], strides: list[int]
) -> Iterator[int | slice | EllipsisType | None]:
    """The slice as NumPy would write it."""
    for place, (first, last, step) in enumerate(zip(begin, end, strides, strict=True)):
        masks = {name for name, mask in options.items() if mask >> place & 1}
        start = None if "begin_mask" in masks else first
        if "ellipsis_mask" in masks:
            yield ...
        elif "new_axis_mask" in masks:
            yield None
        elif "shrink_axis_mask" in masks:
            yield start or 0
        else:
            stop = last + first if options["offset"] else last
            yield slice(start, None if "end_mask" in masks else stop, step)


def _pick(call: Call, x: Tensor, picks: list[range]) -> Tensor:
    return ops.StridedSlice(
        begin_dims=[pick.start for pick in picks],
        end_dims=[max(pick.stop, 0) for pick in picks],
        stride_dims=[pick.step for pick in picks],
        end_mask=sum(1 << axis for axis, pick in enumerate(picks) if pick.stop < 0),
    )(x, out=call.out)


@converts("SPLIT")
def split(call: Call, axes: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    (axis,), count = flip_axes(integers(axes, "axis"), x), len(call.outputs)
    return ops.Split(axis, [x.shape[axis] // count] * count)(x, out=call.outputs)


@converts("SPLIT_V")
def split_v(call: Call, x: Tensor, splits: Tensor, axes: Tensor) -> tuple[Tensor, ...]:
    (axis,), sizes = flip_axes(integers(axes, "axis"), x), integers(splits, "sizes")
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return ops.Split(axis, [rest if size == -1 else size for size in sizes])(x, out=call.outputs)


@converts("UNPACK")
def unpack(call: Call, x: Tensor) -> tuple[Tensor, ...]:
    return ops.Unstack(flip_axis(call.options["axis"], x.spec.rank))(x, out=call.outputs)
