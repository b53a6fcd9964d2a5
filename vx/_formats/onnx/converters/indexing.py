"""Ops that take or give indices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common import movement
from vx._formats.common.arithmetic import along, cast, reverse_order
from vx._formats.common.movement import expand_dims, reshape, size_along, take_slices, wrap_indices
from vx._formats.common.refusals import choose, expect_count
from vx._formats.common.values import (
    Expr,
    apply,
    apply_many,
    constant,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    static_ints,
    vx_axis,
)
from vx._formats.onnx.converters.table import Call, converts
from vx.ops._enums import ReductionType

_REDUCTIONS = {member.name.lower(): member for member in ReductionType}


@converts("Gather")
def gather(call: Call, x: Expr, indices: Expr, *, axis: int = 0) -> Expr:
    return movement.gather(x, indices, axis)


@converts("GatherElements")
def gather_elements(call: Call, x: Expr, indices: Expr, *, axis: int = 0) -> Expr:
    axis = numpy_axis(axis, rank_of(x))
    reached = {other: slice(size) for other, size in enumerate(shape_of(indices)) if other != axis}
    indices = wrap_indices(indices, shape_of(x)[axis])
    return apply(ops.GatherElements(vx_axis(axis, x)), take_slices(x, reached), indices)


@converts("GatherND")
def gather_nd(call: Call, x: Expr, indices: Expr, *, batch_dims: int = 0) -> Expr:
    shape, end = shape_of(x), batch_dims + size_along(indices, -1)
    sizes = shape[batch_dims:end]
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    steps = apply(ops.Multiply(), wrap_indices(indices, sizes), like(indices, strides))
    first, *others = movement.split(steps, [1] * len(sizes), -1)
    if batch_dims:
        starts = _counting(math.prod(shape[:batch_dims])) * math.prod(sizes)
        ones = (1,) * (rank_of(indices) - batch_dims)
        others.append(like(indices, starts.reshape(shape[:batch_dims] + ones)))
    for term in others:
        first = apply(ops.Add(), first, term)
    rows = reshape(x, (math.prod(shape[:end]), *shape[end:]))
    return movement.gather(rows, movement.squeeze(first, [-1]), 0)


@converts("ScatterND")
def scatter_nd(
    call: Call, x: Expr, indices: Expr, updates: Expr, *, reduction: str = "none"
) -> Expr:
    depth = size_along(indices, -1)
    indices = reshape(wrap_indices(indices, shape_of(x)[:depth]), (-1, depth))
    op = ops.ScatterND_ONNX_V16(choose("reduction", reduction, _REDUCTIONS))
    return apply(op, x, indices, reshape(updates, (shape_of(indices)[0], *shape_of(x)[depth:])))


@converts("ScatterElements", "Scatter")
def scatter_elements(
    call: Call, x: Expr, indices: Expr, updates: Expr, *, axis: int = 0, reduction: str = "none"
) -> Expr:
    axis, shape = numpy_axis(axis, rank_of(x)), shape_of(indices)
    expect_count("axes in its indices", shape, rank_of(x))
    check_computable((*shape, len(shape)))
    coordinates: list[Expr] = [like(indices, grid) for grid in np.indices(shape)]
    coordinates[axis] = indices
    places = movement.concat([expand_dims(part, [-1]) for part in coordinates], -1)
    return scatter_nd(call, x, places, updates, reduction=reduction)


@converts("OneHot")
def one_hot(call: Call, indices: Expr, depth: Expr, values: Expr, *, axis: int = -1) -> Expr:
    (count,) = static_ints(depth, "depth")
    indices = expand_dims(cast(indices, np.int32), [axis])
    positions = _counting(count)
    forward, backward = (
        apply(ops.Equal(), indices, along(constant(row, np.int32), axis, indices))
        for row in (positions, positions - count)
    )
    off, on = movement.split(values, [1, 1], 0)
    return apply(ops.Select(), apply(ops.LogicalOr(), forward, backward), on, off)


@converts("ArgMax", "ArgMin")
def arg_extreme(
    call: Call, x: Expr, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Expr:
    op = (ops.ArgMax if call.name == "ArgMax" else ops.ArgMin)(vx_axis(axis, x))
    if select_last_index:
        from_end = apply(op, take_slices(x, {axis: slice(None, None, -1)}))
        found = apply(ops.Sub(), like(from_end, shape_of(x)[axis] - 1), from_end)
    else:
        found = apply(op, x)
    return cast(expand_dims(found, [axis] if keepdims else []), np.int64)


@converts("Hardmax")
def hardmax(call: Call, x: Expr, *, axis: int | None = None) -> Expr:
    lines = x if call.opset >= 13 else movement.flatten(x, 1 if axis is None else axis)
    axis = -1 if axis is None or call.opset < 13 else axis
    depth = constant(size_along(lines, axis))
    found = arg_extreme(replace(call, name="ArgMax"), lines, axis=axis, keepdims=0)
    return reshape(one_hot(call, found, depth, like(x, [0, 1]), axis=axis), shape_of(x))


@converts("TopK")
def top_k(
    call: Call, x: Expr, k: Expr | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Sequence[Expr]:
    (count,) = [k] if isinstance(k, int) else static_ints(k, "k")
    x = x if largest else reverse_order(x)
    values, indices = apply_many(ops.Topk(count, vx_axis(axis, x)), x)
    return values if largest else reverse_order(values), cast(indices, np.int64)


def _counting(count: int) -> Array:
    check_computable([count])
    return np.arange(count, dtype=np.int64)
