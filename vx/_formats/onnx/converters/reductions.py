"""Reductions and normalizations."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._formats.common.arithmetic import along, cast, linear, reduce
from vx._formats.common.movement import broadcast_to, flatten, reshape, size_along, squeeze
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import (
    Expr,
    apply,
    dtype_of,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    static_ints,
    vx_axis,
)
from vx._formats.onnx.converters.table import Call, Ints, converts

_Reduction = Callable[[Sequence[int], bool], Operation]

# What comes before the reduction, the reduction, and what follows it.
_REDUCTIONS: dict[str, tuple[Operation | None, _Reduction, Operation | None]] = {
    "ReduceL1": (ops.Abs(), ops.ReduceSum, None),
    "ReduceL2": (ops.Square(), ops.ReduceSum, ops.Sqrt()),
    "ReduceLogSum": (None, ops.ReduceSum, ops.Log()),
    "ReduceMax": (None, ops.ReduceMax, None),
    "ReduceMean": (None, ops.ReduceMean, None),
    "ReduceMin": (None, ops.ReduceMin, None),
    "ReduceProd": (None, ops.ReduceProd, None),
    "ReduceSum": (None, ops.ReduceSum, None),
    "ReduceSumSquare": (ops.Square(), ops.ReduceSum, None),
}
_OF_BOOLEANS: dict[str, _Reduction] = {"ReduceMax": ops.ReduceAny, "ReduceMin": ops.ReduceAll}


@converts(*_REDUCTIONS, "ReduceLogSumExp")
def reduction(
    call: Call,
    x: Expr,
    axes: Expr | Ints = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Expr:
    over = static_ints(axes, "axes") or ([] if noop_with_empty_axes else range(rank_of(x)))
    rounds = call.name in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean")
    if rounds and dtype_of(x).kind != "f":  # ONNX truncates where the NPU would round
        real = reduction(call, cast(x, np.float32), over, keepdims=keepdims, noop_with_empty_axes=1)
        return cast(real, dtype_of(x))
    if call.name == "ReduceLogSumExp":
        y = cast(_log_sum_exp(cast(x, np.float32), over), dtype_of(x))
        return squeeze(y, [] if keepdims else over)
    before, op, after = _REDUCTIONS[call.name]
    if dtype_of(x).kind == "b":
        if call.name not in _OF_BOOLEANS:
            raise GraphError("its input holds booleans, not numbers")
        op = _OF_BOOLEANS[call.name]
    y = reduce(op, apply(before, x) if before else x, over, bool(keepdims))
    return apply(after, y) if after else y


def _log_sum_exp(x: Expr, axes: Ints) -> Expr:
    largest = float(np.finfo(dtype_of(x)).max)
    peak = apply(ops.Clip(-largest, largest), reduce(ops.ReduceMax, x, axes, True))
    total = reduce(ops.ReduceSum, apply(ops.Exp(), apply(ops.Sub(), x, peak)), axes, True)
    return apply(ops.Add(), apply(ops.Log(), total), peak)


@converts("CumSum")
def cumulative_sum(
    call: Call, x: Expr, axis: Expr, *, exclusive: int = 0, reverse: int = 0
) -> Expr:
    (index,) = static_ints(axis, "axis")
    return apply(ops.CumSum(vx_axis(index, x), exclusive, reverse), x)


@converts("Softmax", "LogSoftmax")
def softmax(call: Call, x: Expr, *, axis: int | None = None) -> Expr:
    op = ops.Softmax if call.name == "Softmax" else ops.LogSoftmax
    axis = (-1 if call.opset >= 13 else 1) if axis is None else axis
    axis = numpy_axis(axis, rank_of(x))
    if call.opset >= 13 or math.prod(shape_of(x)[axis + 1 :]) == 1:
        return apply(op(axis=vx_axis(axis, x)), x)
    return reshape(apply(op(axis=0), flatten(x, axis)), shape_of(x))


@converts("BatchNormalization")
def batch_normalization(
    call: Call,
    x: Expr,
    gamma: Expr,
    beta: Expr,
    mean: Expr,
    variance: Expr,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Expr:
    """Not in training mode."""
    refuse_if(training_mode, "it is in training mode; export the model for inference")
    return apply(ops.BatchNorm(epsilon), x, mean, variance, gamma, beta)


@converts("InstanceNormalization")
def instance_normalization(
    call: Call, x: Expr, gamma: Expr, beta: Expr, *, epsilon: float = 1e-5
) -> Expr:
    return apply(ops.InstanceNormalization(epsilon), x, beta, gamma)


@converts("GroupNormalization")
def group_normalization(
    call: Call,
    x: Expr,
    gamma: Expr,
    beta: Expr,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Expr:
    shape = shape_of(x)
    groups = reshape(x, (size_along(x, 0), num_groups, -1))
    op = ops.InstanceNormalization(epsilon)
    if call.opset < 21:  # gamma and beta are per group
        return reshape(apply(op, groups, beta, gamma), shape)
    y = apply(op, groups, like(x, np.zeros(num_groups)), like(x, np.ones(num_groups)))
    y = apply(ops.Multiply(), reshape(y, shape), along(gamma, 1, x))
    return apply(ops.Add(), y, along(beta, 1, x))


@converts("LayerNormalization")
def layer_normalization(
    call: Call,
    x: Expr,
    gamma: Expr,
    beta: Expr | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Sequence[Expr]:
    shape, axis = shape_of(x), numpy_axis(axis, rank_of(x))
    check_computable(shape[axis:])
    beta, gamma = (_per_line(vector, shape[axis:]) for vector in (beta or like(x, 0), gamma))
    lines = reshape(x, (*shape[:axis], math.prod(shape[axis:])))
    y = reshape(apply(ops.LayerNormalization(0, epsilon), lines, beta, gamma), shape)
    if call.output_count == 1:
        return [y]
    x, axes = cast(x, np.float32), range(axis, len(shape))
    mean = reduce(ops.ReduceMean, x, axes, True)
    variance = reduce(ops.ReduceMean, apply(ops.Square(), apply(ops.Sub(), x, mean)), axes, True)
    return y, mean, apply(ops.Rsqrt(), linear(variance, 1, epsilon))


def _per_line(vector: Expr, line: Ints) -> Expr:
    outer = shape_of(vector)[: -len(line)]
    refuse_if(math.prod(outer) > 1, "its scale or bias differs from line to line")
    return reshape(broadcast_to(squeeze(vector, range(len(outer))), line), [math.prod(line)])


@converts("LpNormalization")
def lp_normalization(call: Call, x: Expr, *, axis: int = -1, p: int = 2) -> Expr:
    if p == 2:
        return apply(ops.L2Normalization(vx_axis(axis, x)), x)
    refuse_if(p != 1, f"its p is {p}; vx has 1 and 2")
    norm = reduce(ops.ReduceSum, apply(ops.Abs(), x), [axis], True)
    tiny = like(x, np.finfo(dtype_of(x)).tiny)
    return apply(ops.Div(), x, apply(ops.Maximum(), norm, tiny))


@converts("LRN")
def local_response_normalization(
    call: Call, x: Expr, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Expr:
    """An odd `size`."""
    refuse_if(size % 2 == 0, f"its size is {size}, and the NPU centres only an odd window")
    return apply(ops.LRN(size, alpha / size, beta, bias, vx_axis(1, x)), x)
