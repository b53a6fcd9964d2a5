"""Ops that move data."""

import math
from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.limits import check_computable
from vx._formats.common import movement
from vx._formats.common.refusals import choose, refuse_if
from vx._formats.common.values import (
    Expr,
    apply,
    constant,
    dtype_of,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    static,
    static_ints,
)
from vx._formats.onnx.converters.table import Call, Ints, converts
from vx.ops._enums import DepthToSpaceMode, PadMode

_PAD_MODES = {"constant": PadMode.CONSTANT, "edge": PadMode.EDGE, "reflect": PadMode.REFLECT}


@converts("Reshape")
def reshape(call: Call, x: Expr, shape: Expr, *, allowzero: int = 0) -> Expr:
    sizes = [
        size if size or allowzero else movement.size_along(x, axis)
        for axis, size in enumerate(static_ints(shape, "shape"))
    ]
    return movement.reshape(x, sizes)


@converts("Flatten")
def flatten(call: Call, x: Expr, *, axis: int = 1) -> Expr:
    return movement.flatten(x, axis)


@converts("Squeeze")
def squeeze(call: Call, x: Expr, axes: Expr | Ints | None = None) -> Expr:
    ones = [axis for axis, size in enumerate(shape_of(x)) if size == 1]
    return movement.squeeze(x, ones if axes is None else static_ints(axes, "axes"))


@converts("Unsqueeze")
def unsqueeze(call: Call, x: Expr, axes: Expr | Ints) -> Expr:
    return movement.expand_dims(x, static_ints(axes, "axes"))


@converts("Transpose")
def transpose(call: Call, x: Expr, *, perm: Ints = ()) -> Expr:
    return movement.transpose(x, perm or range(rank_of(x))[::-1])


@converts("Concat")
def concat(call: Call, *parts: Expr, axis: int) -> Expr:
    return movement.concat(parts, axis)


@converts("Split")
def split(
    call: Call, x: Expr, split: Expr | Ints = (), *, axis: int = 0, num_outputs: int = 0
) -> Sequence[Expr]:
    length, count = movement.size_along(x, axis), call.output_count
    part = -(-length // count)
    even = [part] * (count - 1) + [length - part * (count - 1)]
    return movement.split(x, static_ints(split, "split") or even, axis)


@converts("Slice")
def take_slices(
    call: Call,
    x: Expr,
    starts: Expr | Ints,
    ends: Expr | Ints,
    axes: Expr | Ints | None = None,
    steps: Expr | None = None,
) -> Expr:
    first, last = static_ints(starts, "starts"), static_ints(ends, "ends")
    along = static_ints(axes or range(len(first)), "axes")
    strides = static_ints(steps or [1] * len(first), "steps")
    slices = {
        # Going backwards, a start before the axis is its first element, and to Python nothing.
        axis: slice(max(start, -movement.size_along(x, axis)), stop, step)
        for axis, start, stop, step in zip(along, first, last, strides, strict=True)
    }
    return movement.take_slices(x, slices)


@converts("Expand")
def expand(call: Call, x: Expr, shape: Expr) -> Expr:
    return movement.broadcast_to(x, np.broadcast_shapes(shape_of(x), static_ints(shape, "shape")))


@converts("Tile")
def tile(call: Call, x: Expr, repeats: Expr) -> Expr:
    return apply(ops.Tile(static_ints(repeats, "repeats")[::-1]), x)


@converts("Pad")
def pad(
    call: Call,
    x: Expr,
    pads: Expr | Ints,
    value: Expr | float | None = None,
    axes: Expr | None = None,
    *,
    mode: str = "constant",
) -> Expr:
    sizes, rank = static_ints(pads, "pads"), rank_of(x)
    along = [numpy_axis(axis, rank) for axis in static_ints(axes or range(rank), "axes")]
    before, after = [0] * rank, [0] * rank
    for axis, front, back in zip(along, sizes[: len(along)], sizes[len(along) :], strict=True):
        before[axis], after[axis] = front, back
    beyond = any(max(ends) >= size for size, *ends in zip(shape_of(x), before, after, strict=True))
    if mode == "wrap" or (mode == "reflect" and beyond):
        return _pad_by_gathering(x, before, after, mode == "wrap")
    if isinstance(value, Expr):
        refuse_if(dtype_of(value).kind == "O", "it pads with a string, which the NPU lacks")
        value = static(value, "constant_value").sum().item()  # it may be empty
    return movement.pad(x, before, after, choose("mode", mode, _PAD_MODES), value or 0)


def _pad_by_gathering(x: Expr, before: Ints, after: Ints, wrap: bool) -> Expr:
    refuse_if(min(*before, *after) < 0, "it both crops and repeats; put a Slice before it")
    for axis, (size, *ends) in enumerate(zip(shape_of(x), before, after, strict=True)):
        if any(ends):
            check_computable([size + sum(ends)])
            indices = np.pad(np.arange(size), ends, "wrap" if wrap else "reflect")
            x = movement.gather(x, constant(indices), axis)
    return x


@converts("DepthToSpace")
def depth_to_space(call: Call, x: Expr, *, blocksize: int, mode: str = "DCR") -> Expr:
    order = choose("mode", mode, DepthToSpaceMode.__members__)
    return apply(ops.DepthToSpace(blocksize, mode=order), x)


@converts("SpaceToDepth")
def space_to_depth(call: Call, x: Expr, *, blocksize: int, mode: str = "DCR") -> Expr:
    y = apply(ops.SpaceToDepth((blocksize, blocksize)), x)
    if choose("mode", mode, DepthToSpaceMode.__members__) is DepthToSpaceMode.DCR:
        return y
    return apply(ops.ShuffleChannel(blocksize**2, index_axis=2), y)


@converts("Trilu")
def triangle(call: Call, x: Expr, k: Expr | None = None, *, upper: int = 1) -> Expr:
    rows, columns = shape_of(x)[-2:]
    check_computable((rows, columns))
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    diagonal = math.prod(static_ints(k or [0], "k"))
    kept = offsets >= diagonal if upper else offsets <= diagonal
    return apply(ops.Select(), constant(kept), x, like(x, 0))
