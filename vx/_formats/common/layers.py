"""Builders of layers on channel-first data: (N, C, ...) with one to three spatial axes.

Lists have an entry per spatial axis, outermost first. `pads` has a (before, after) pair for each.
"""

import math
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from vx import ops
from vx._core.errors import GraphError, UnsupportedError
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._formats.common import movement
from vx._formats.common.movement import reshape, swap_axes
from vx._formats.common.values import Constant, Expr, apply, rank_of, shape_of
from vx.ops._enums import PoolType

Pads: TypeAlias = Sequence[tuple[int, int]]


def same_pads(
    x: Expr, spans: Sequence[int], strides: Sequence[int], odd_first: bool = False
) -> Pads:
    """The padding that makes each output size the input's over the stride, rounded up."""
    totals = [
        max((size - 1) // stride * stride + span - size, 0)
        for size, span, stride in zip(shape_of(x)[2:], spans, strides, strict=True)
    ]
    return [halves(total, odd_first) for total in totals]


def halves(total: int, odd_first: bool) -> tuple[int, int]:
    before = (total + odd_first) // 2
    return before, total - before


def window_spans(ksize: Sequence[int], dilations: Sequence[int]) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(ksize, dilations, strict=True)]


def conv(
    x: Expr,
    kernel: Expr,
    bias: Expr | None,
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    groups: int,
) -> Expr:
    """`kernel` is (Oc, C / groups, ...)."""
    _check_window(x, strides=strides, dilations=dilations)
    stride, dilation, pad = strides[::-1], dilations[::-1], _flat(pads)
    op: Operation
    match rank_of(x) - 2, groups:
        case 1, 1:
            op = ops.Conv1d(stride=stride[0], dilation=dilation[0], pad=pad)
        case 1, _:
            op = ops.GroupedConv1d(stride=stride[0], dilation=dilation[0], pad=pad, group=groups)
        case 2, 1:
            op = ops.Conv2d(stride=stride, dilation=dilation, pad=pad)
        case 2, _:
            op = ops.GroupedConv2d(strides=stride, dilation=dilation, pad=pad, group_number=groups)
        case 3, 1:
            op = ops.Conv3d(stride=stride, dilation=dilation, pad=pad)
        case 3, _ if groups == shape_of(x)[1]:
            multiplier, kernel = movement.size_along(kernel, 0) // groups, swap_axes(kernel, 0, 1)
            op = ops.Conv3d(stride=stride, dilation=dilation, pad=pad, multiplier=multiplier)
        case count, _:
            raise UnsupportedError(f"the NPU has no {count}-D convolution in {groups} group(s)")
    return apply(op, x, kernel, bias)


def conv_transpose(
    x: Expr,
    kernel: Expr,
    bias: Expr | None,
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    groups: int,
    output_padding: Sequence[int],
) -> Expr:
    """`kernel` is (C, Oc / groups, ...). Negative padding at an axis's end lengthens the output."""
    _check_window(x, strides=strides, pads=pads)
    extra = [size - min(after, 0) for size, (_, after) in zip(output_padding, pads, strict=True)]
    pad = _flat([(before, max(after, 0)) for before, after in pads])
    op: Operation
    match rank_of(x) - 2:
        case 1:
            op = ops.DeConv1d(stride=strides[0], output_padding=extra[0], pad=pad, group=groups)
        case 2:
            op = ops.DeConv2d(
                stride=strides[::-1], output_padding=extra[::-1], pad=pad, group=groups
            )
        case count:
            raise UnsupportedError(f"the NPU has no {count}-D transposed convolution")
    return apply(op, x, swap_axes(_dilated(kernel, dilations), 0, 1), bias)


def _check_window(x: Expr, **lists: Sized) -> None:
    """Require an entry in each list for every spatial axis of `x`."""
    for name, entries in lists.items():
        if len(entries) < rank_of(x) - 2:
            raise GraphError(f"it has {len(entries)} {name} for input of shape {shape_of(x)}")


def _dilated(kernel: Expr, dilations: Sequence[int]) -> Expr:
    if set(dilations) == {1}:
        return kernel
    if not isinstance(kernel, Constant):
        raise UnsupportedError("its dilated kernel is computed at run time; vx needs it constant")
    shape = (*shape_of(kernel)[:2], *window_spans(shape_of(kernel)[2:], dilations))
    check_computable(shape)
    zero = kernel.spec.quantize(np.zeros((1,) * len(shape)))
    stored = np.broadcast_to(zero, shape).copy()
    stored[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel.stored
    return replace(kernel, stored=stored)


def pool(
    x: Expr,
    kind: PoolType,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    ceil_mode: bool = False,
) -> Expr:
    """With `ceil_mode` a last window may overhang. No average counts the overhang."""
    if ceil_mode:
        axes = zip(shape_of(x)[2:], ksize, strides, pads, strict=True)
        overhangs = [_overhang(*axis) for axis in axes]
        if kind is PoolType.AVG and any(overhangs):
            before, after = zip((0, 0), (0, 0), *pads, strict=True)
            x, kind = movement.pad(x, before, after), PoolType.AVG_ANDROID
            pads = [(0, 0)] * len(pads)
        pads = [(a, b + more) for (a, b), more in zip(pads, overhangs, strict=True)]
    batch, channels, *sizes = shape_of(x)
    if not len(sizes) == len(ksize) == len(strides) == len(pads) > 0:
        raise GraphError(f"its window {list(ksize)} does not fit input of shape {shape_of(x)}")
    if len(sizes) == 2:
        return apply(ops.Pool2d(kind, ksize=ksize[::-1], stride=strides[::-1], pad=_flat(pads)), x)
    if len(sizes) > 2:  # a window is a product of its axes, so they can be pooled in turn
        x = reshape(x, (batch, channels * sizes[0], *sizes[1:]))
        x = pool(x, kind, ksize=ksize[1:], strides=strides[1:], pads=pads[1:])
    inner = shape_of(x)[2:] if len(sizes) > 2 else ()
    x = reshape(x, (batch, channels, sizes[0], math.prod(inner)))
    x = pool(x, kind, ksize=(ksize[0], 1), strides=(strides[0], 1), pads=(pads[0], (0, 0)))
    return reshape(x, (*shape_of(x)[:3], *inner))


def _overhang(size: int, span: int, stride: int, pad: tuple[int, int]) -> int:
    overhang = -(size + sum(pad) - span) % stride
    starts_in_padding = size + sum(pad) + overhang - span >= pad[0] + size
    return 0 if starts_in_padding else overhang


def global_pool(x: Expr, kind: PoolType) -> Expr:
    batch, channels, *sizes = shape_of(x)
    image = reshape(x, (batch, channels, math.prod(sizes[:-1]), math.prod(sizes[-1:])))
    pooled = apply(ops.Pool2d(kind, input_size=shape_of(image)[:1:-1]), image)
    return reshape(pooled, (batch, channels, *[1] * len(sizes)))


def matmul(a: Expr, b: Expr, transpose_a: bool = False, transpose_b: bool = False) -> Expr:
    """`a @ b`. A constant matrix `b` makes a fully connected layer, into which a bias can fold."""
    if isinstance(b, Constant) and rank_of(b) == 2:
        a = swap_axes(a, -1, -2) if transpose_a else a
        return apply(ops.FullyConnected(), a, b if transpose_b else swap_axes(b, 0, 1), None)
    return apply(ops.Matmul(transpose_a, transpose_b), a, b)


def _flat(pads: Pads) -> list[int]:
    return [size for pair in reversed(pads) for size in pair]
