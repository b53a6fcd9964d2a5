"""Ops that take or give indices."""

import math

import numpy as np

from vx import ops
from vx._formats.common import movement
from vx._formats.common.arithmetic import cast, reverse_order
from vx._formats.common.movement import expand_dims, reshape, squeeze, take_slices, wrap_indices
from vx._formats.common.values import Expr, apply, apply_many, like, rank_of, shape_of, vx_axis
from vx._formats.paddle.converters.table import Call, Results, converts


@converts("gather", "index_select")
def gather(call: Call) -> Expr:
    indices = call["Index"]
    indices = squeeze(indices, [1]) if rank_of(indices) == 2 else indices
    return movement.gather(call["X"], indices, call.axis("Axis", "dim", default=0))


@converts("gather_nd")
def gather_nd(call: Call) -> Expr:
    x, indices = call["X"], call["Index"]
    *places, depth = shape_of(indices)
    rows = reshape(wrap_indices(indices, shape_of(x)[:depth]), (math.prod(places), depth))
    innermost_first = take_slices(rows, {1: slice(None, None, -1)})
    return reshape(apply(ops.GatherNd(), x, innermost_first), (*places, *shape_of(x)[depth:]))


@converts("lookup_table", "lookup_table_v2")
def embedding(call: Call) -> Expr:
    ids = squeeze(call["Ids"], [-1] if call.op == "lookup_table" else [])
    rows = movement.gather(call["W"], ids, 0)
    if (padding := call.integer("padding_idx", -1)) == -1:
        return rows
    is_padding = apply(ops.Equal(), expand_dims(ids, [-1]), like(ids, padding))
    return apply(ops.Select(), is_padding, like(rows, 0), rows)


@converts("arg_max", "arg_min")
def arg_extreme(call: Call) -> Expr:
    x, axis = call["X"], call.axis(default=-1)
    kept = [axis]
    if call.flag("flatten", False):
        x, axis, kept = reshape(x, [-1]), 0, list(range(rank_of(x)))
    found = apply((ops.ArgMax if call.op == "arg_max" else ops.ArgMin)(vx_axis(axis, x)), x)
    found = expand_dims(found, kept if call.flag("keepdims", False) else [])
    return cast(found, call.dtype(default=np.int64))


@converts("top_k", "top_k_v2")
def top_k(call: Call) -> Results:
    def ordered(x: Expr) -> Expr:
        return x if call.flag("largest", True) else reverse_order(x)

    op = ops.Topk(int(call.number("K", "k")), vx_axis(call.axis(default=-1), call["X"]))
    values, indices = apply_many(op, ordered(call["X"]))
    return {"Out": ordered(values), "Indices": cast(indices, np.int64)}
