"""Convolutions, pools and products of matrices."""

import math
from collections.abc import Sequence

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._formats.common import layers
from vx._formats.common.arithmetic import linear
from vx._formats.common.layers import Pads
from vx._formats.common.movement import flatten, reshape
from vx._formats.common.refusals import refuse_if
from vx._formats.common.resize import resample
from vx._formats.common.values import Expr, apply, rank_of, shape_of
from vx._formats.paddle.converters.table import Call, converts
from vx.ops._enums import PoolType


def _pads(call: Call, x: Expr, ksize: Sequence[int]) -> Pads:
    rule, count = call.text("padding_algorithm", "EXPLICIT"), rank_of(x) - 2
    if rule == "SAME":
        return layers.same_pads(x, ksize, call.ints("strides"))
    sizes = [0] * count if rule == "VALID" else call.ints("paddings")
    if len(sizes) == count:
        return [(size, size) for size in sizes]
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def _dilations(call: Call, x: Expr) -> list[int]:
    """Paddle ignores them under SAME padding."""
    ignored = call.text("padding_algorithm", "") == "SAME"
    return ([] if ignored else call.ints("dilations")) or [1] * (rank_of(x) - 2)


@converts("conv2d", "conv3d", "depthwise_conv2d")
def conv(call: Call) -> Expr:
    """In 3-D, one group or one for each channel."""
    x, kernel = call.channels_first("Input"), call["Filter"]
    refuse_if(call.optional("ResidualData"), "it was fused for oneDNN; use the plain export")
    y = layers.conv(
        x,
        kernel,
        call.optional("Bias"),
        strides=call.ints("strides"),
        pads=_pads(call, x, shape_of(kernel)[2:]),
        dilations=_dilations(call, x),
        groups=call.integer("groups", 1),
    )
    return call.in_own_layout(y)


@converts("conv2d_transpose", "depthwise_conv2d_transpose")
def conv_transpose(call: Call) -> Expr:
    x, kernel, strides = call.channels_first("Input"), call["Filter"], call.ints("strides")
    ksize, dilations = shape_of(kernel)[2:], _dilations(call, x)
    pads, extras = _pads(call, x, ksize), call.ints("output_padding") or [0, 0]
    spans = layers.window_spans(ksize, dilations)
    sizes = call.ints("output_size")
    if len(sizes) > min(rank_of(x) - 2, *map(len, (strides, spans, pads, extras))):
        raise GraphError(f"its output_size {sizes} has more axes than its input or its window")
    for axis, wanted in enumerate(sizes):
        natural = (shape_of(x)[2 + axis] - 1) * strides[axis] + spans[axis] - sum(pads[axis])
        extras[axis] = wanted - natural
    y = layers.conv_transpose(
        x,
        kernel,
        call.optional("Bias"),
        strides=strides,
        pads=pads,
        dilations=dilations,
        groups=call.integer("groups", 1),
        output_padding=extras,
    )
    return call.in_own_layout(y)


@converts("pool2d")
def pool(call: Call) -> Expr:
    """Adaptive only for averages."""
    x, ksize, strides = call.channels_first(), call.ints("ksize"), call.ints("strides")
    kind = call.choice("pooling_type", {"max": PoolType.MAX, "avg": PoolType.AVG})
    is_adaptive = call.flag("adaptive", False)
    # Paddle's own kernel sizes the output as asked, but then slides an ordinary window.
    refuse_if(is_adaptive and kind is PoolType.MAX, "it is an adaptive max; use AdaptiveMaxPool2D")
    if call.flag("global_pooling", False):
        return call.in_own_layout(layers.global_pool(x, kind))
    if is_adaptive:
        return call.in_own_layout(_adaptive_pool(x, kind, ksize))
    if kind is PoolType.AVG and call.flag("exclusive", True):
        kind = PoolType.AVG_ANDROID
    pads, ceil_mode = _pads(call, x, ksize), call.flag("ceil_mode", False)
    y = layers.pool(x, kind, ksize=ksize, strides=strides, pads=pads, ceil_mode=ceil_mode)
    for axis, count in enumerate(shape_of(y)[2:] if ceil_mode else ()):
        reach = (count - 1) * strides[axis] + ksize[axis]
        is_short = reach < shape_of(x)[2 + axis] + sum(pads[axis])
        refuse_if(is_short, "ceil_mode gives it a last window that holds only padding")
    return call.in_own_layout(y)


@converts("max_pool2d_with_index")
def adaptive_max_pool(call: Call) -> Expr:
    """Adaptive, to sizes that divide the input's, with no `Mask` output."""
    refuse_if(not call.flag("adaptive", False), "it is not adaptive; leave out return_mask")
    return _adaptive_pool(call["X"], PoolType.MAX, call.ints("ksize", "kernel_size"))


def _adaptive_pool(x: Expr, kind: PoolType, counts: Sequence[int]) -> Expr:
    axes = list(zip(shape_of(x)[2:], counts, strict=True))
    if min(counts) < 1:
        raise GraphError(f"its output size is {list(counts)}")
    if max(counts) == 1:
        return layers.global_pool(x, kind)
    if not any(size % count for size, count in axes):
        ksize = [size // count for size, count in axes]
        return layers.pool(x, kind, ksize=ksize, strides=ksize, pads=[(0, 0)] * len(axes))
    refuse_if(kind is PoolType.MAX, f"its output size {list(counts)} does not divide its input's")
    for axis, (size, count) in enumerate(axes, 2):
        check_computable((size, count))
        window, index = np.arange(count)[:, None], np.arange(size)
        inside = (index >= window * size // count) & (index * count < (window + 1) * size)
        x = resample(x, axis, inside / inside.sum(axis=1, keepdims=True))
    return x


@converts("matmul", "matmul_v2", "bmm")
def matmul(call: Call) -> Expr:
    a, b = call["X"], call["Y"]
    names = ("transpose_X", "transpose_Y") if call.op == "matmul" else ("trans_x", "trans_y")
    flip_a, flip_b = (call.flag(name, False) for name in names)
    product = layers.matmul(a, b, flip_a and rank_of(a) > 1, flip_b and rank_of(b) > 1)
    return linear(product, call.real("alpha", 1))


@converts("mul")
def flat_matmul(call: Call) -> Expr:
    a, b = call["X"], call["Y"]
    a_axis, b_axis = (call.integer(f"{name}_num_col_dims", 1) for name in "xy")
    product = layers.matmul(flatten(a, a_axis), flatten(b, b_axis))
    return reshape(product, shape_of(a)[:a_axis] + shape_of(b)[b_axis:])


@converts("fc")
def fully_connected(call: Call) -> Expr:
    x, axis = call["Input"], call.integer("in_num_col_dims", 1)
    refuse_if(call.flag("padding_weights", False), "its weights are padded for x86")
    y = layers.matmul(flatten(x, axis), call["W"])
    if bias := call.optional("Bias"):
        y = apply(ops.Add(), y, reshape(bias, [math.prod(shape_of(bias))]))
    if activation := call.choice("activation_type", {"": None, "relu": ops.Relu()}, ""):
        y = apply(activation, y)
    return reshape(y, (*shape_of(x)[:axis], shape_of(y)[-1]))
