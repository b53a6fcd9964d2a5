"""Reductions and normalizations."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vx import ops
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._formats.common.arithmetic import along, cast, linear, reduce
from vx._formats.common.movement import reshape, size_along
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import Expr, apply, dtype_of, like, rank_of, shape_of, vx_axis
from vx._formats.paddle.converters.table import Call, converts

_REDUCTIONS: dict[str, Callable[[Sequence[int], bool], Operation]] = {
    "reduce_all": ops.ReduceAll,
    "reduce_any": ops.ReduceAny,
    "reduce_max": ops.ReduceMax,
    "reduce_mean": ops.ReduceMean,
    "reduce_min": ops.ReduceMin,
    "reduce_prod": ops.ReduceProd,
    "reduce_sum": ops.ReduceSum,
}


@converts(*_REDUCTIONS)
def reduction(call: Call) -> Expr:
    x, axes = call["X"], call.ints("dim")
    if not axes or call.flag("reduce_all", False):
        axes = list(range(rank_of(x)))
    counts = call.op == "reduce_sum" and dtype_of(x).kind == "b"
    x = cast(x, call.dtype("out_dtype", np.int64 if counts else dtype_of(x)))
    return reduce(_REDUCTIONS[call.op], x, axes, call.flag("keep_dim", False))


@converts("cumsum")
def cumulative_sum(call: Call) -> Expr:
    x = reshape(call["X"], [-1]) if call.flag("flatten", False) else call["X"]
    exclusive, reverse = (call.flag(name, False) for name in ("exclusive", "reverse"))
    return apply(ops.CumSum(vx_axis(call.axis(default=-1), x), exclusive, reverse), x)


@converts("softmax", "log_softmax")
def softmax(call: Call) -> Expr:
    op = ops.Softmax if call.op == "softmax" else ops.LogSoftmax
    return apply(op(axis=vx_axis(call.axis(default=-1), call["X"])), call["X"])


@converts("p_norm")
def p_norm(call: Call) -> Expr:
    """Orders 1 and 2."""
    x, order, keep = call["X"], call.real("porder", 2), call.flag("keepdim", False)
    refuse_if(order not in (1, 2), f"its order is {order}; vx has 1 and 2")
    axes = range(rank_of(x)) if call.flag("asvector", False) else [call.axis(default=-1)]
    total = reduce(ops.ReduceSum, apply(ops.Abs() if order == 1 else ops.Square(), x), axes, keep)
    return total if order == 1 else apply(ops.Sqrt(), total)


@converts("norm")
def l2_normalize(call: Call) -> Expr:
    x, epsilon = call["X"], call.real("epsilon", 1e-10)
    total = reduce(ops.ReduceSum, apply(ops.Square(), x), [call.axis()], True)
    return apply(ops.Multiply(), x, apply(ops.Rsqrt(), linear(total, 1, epsilon)))


def _epsilon(call: Call) -> float:
    return float(call.real("epsilon", 1e-5))


def _bias_and_scale(call: Call, x: Expr, size: int) -> list[Expr]:
    check_computable([size])
    return [
        reshape(call.optional(slot) or like(x, np.broadcast_to(neutral, size)), [size])
        for slot, neutral in (("Bias", 0), ("Scale", 1))
    ]


@converts("batch_norm", "sync_batch_norm")
def batch_norm(call: Call) -> Expr:
    """With the stored statistics, as at inference."""
    x = call.channels_first()
    bias, scale = _bias_and_scale(call, x, shape_of(x)[1])
    y = apply(ops.BatchNorm(_epsilon(call)), x, call["Mean"], call["Variance"], scale, bias)
    return call.in_own_layout(y)


@converts("affine_channel")
def affine_channel(call: Call) -> Expr:
    x = call.channels_first()
    return call.in_own_layout(_per_channel(call, x))


def _per_channel(call: Call, x: Expr) -> Expr:
    bias, scale = (along(vector, 1, x) for vector in _bias_and_scale(call, x, shape_of(x)[1]))
    return apply(ops.Add(), apply(ops.Multiply(), x, scale), bias)


@converts("instance_norm")
def instance_norm(call: Call) -> Expr:
    x = call["X"]
    op = ops.InstanceNormalization(_epsilon(call))
    return apply(op, x, *_bias_and_scale(call, x, size_along(x, 1)))


@converts("group_norm")
def group_norm(call: Call) -> Expr:
    x = call.channels_first()
    groups = reshape(x, (shape_of(x)[0], call.integer("groups"), -1))
    zeros = np.zeros(shape_of(groups)[1])
    y = apply(ops.InstanceNormalization(_epsilon(call)), groups, like(x, zeros), like(x, zeros + 1))
    return call.in_own_layout(_per_channel(call, reshape(y, shape_of(x))))


@converts("layer_norm")
def layer_norm(call: Call) -> Expr:
    x, axis = call["X"], call.integer("begin_norm_axis", 1)
    size = math.prod(shape_of(x)[axis:])
    lines = reshape(x, (*shape_of(x)[:axis], size))
    y = apply(ops.LayerNormalization(0, _epsilon(call)), lines, *_bias_and_scale(call, x, size))
    return reshape(y, shape_of(x))


@converts("lrn")
def local_response_norm(call: Call) -> Expr:
    x = call.channels_first()
    size, (alpha, beta, bias) = call.integer("n"), map(call.real, ("alpha", "beta", "k"))
    return call.in_own_layout(apply(ops.LRN(size, alpha, beta, bias, vx_axis(1, x)), x))
