"""Convolutions, pools and products of matrices."""

import math
from typing import Any

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._formats.common import layers
from vx._formats.common.arithmetic import linear
from vx._formats.common.layers import Pads
from vx._formats.common.movement import pad, reshape
from vx._formats.common.refusals import choose, expect_count, refuse_if
from vx._formats.common.values import Expr, apply, like, rank_of, shape_of, static_ints
from vx._formats.onnx.converters.signatures import call_checked
from vx._formats.onnx.converters.table import Call, Ints, converts
from vx.ops._enums import PoolType

_ODD_PAD_FIRST = {"SAME_UPPER": False, "SAME_LOWER": True}


def _pads(x: Expr, auto_pad: str, pads: Ints, spans: Ints, strides: Ints) -> Pads:
    count = rank_of(x) - 2
    if auto_pad not in ("NOTSET", "VALID", ""):
        return layers.same_pads(x, spans, strides, choose("auto_pad", auto_pad, _ODD_PAD_FIRST))
    pads = pads if pads and auto_pad != "VALID" else [0] * 2 * count
    return list(zip(pads[:count], pads[count:], strict=True))


def _or_ones(sizes: Ints, x: Expr) -> Ints:
    return sizes or [1] * (rank_of(x) - 2)


@converts("Conv")
def conv(
    call: Call,
    x: Expr,
    kernel: Expr,
    bias: Expr | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Expr:
    """1-D, 2-D and 3-D. In 3-D, one group or one for each channel."""
    strides, dilations = _or_ones(strides, x), _or_ones(dilations, x)
    ends = _pads(x, auto_pad, pads, layers.window_spans(shape_of(kernel)[2:], dilations), strides)
    return layers.conv(
        x, kernel, bias, strides=strides, pads=ends, dilations=dilations, groups=group
    )


@converts("ConvTranspose")
def conv_transpose(
    call: Call,
    x: Expr,
    kernel: Expr,
    bias: Expr | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Expr:
    """1-D and 2-D. A dilated kernel must be constant."""
    strides, dilations = _or_ones(strides, x), _or_ones(dilations, x)
    sizes, spans = shape_of(x)[2:], layers.window_spans(shape_of(kernel)[2:], dilations)
    extras = output_padding or [0] * len(sizes)
    if output_shape or auto_pad in _ODD_PAD_FIRST:
        expect_count("kernel axes", spans, len(sizes))
        expect_count("output paddings", extras, len(sizes))
        if 0 < len(output_shape) < len(sizes):
            raise GraphError(f"its output_shape is {output_shape}, for {len(sizes)} axes")
        ends = []
        for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
            full = (size - 1) * stride + spans[axis] + extras[axis]
            wanted = output_shape[axis - len(sizes)] if output_shape else min(size * stride, full)
            odd_first = auto_pad != "SAME_UPPER"
            ends.append(
                layers.halves(full - wanted, odd_first) if full > wanted else (0, full - wanted)
            )
    else:
        ends = list(_pads(x, auto_pad, pads, spans, strides))
    return layers.conv_transpose(
        x,
        kernel,
        bias,
        strides=strides,
        pads=ends,
        dilations=dilations,
        groups=group,
        output_padding=extras,
    )


def _pool(
    x: Expr,
    kind: PoolType,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Expr:
    refuse_if(set(dilations) - {1}, "it is dilated, and the NPU's pools are not")
    strides = _or_ones(strides, x)
    ends = _pads(x, auto_pad, pads, kernel_shape, strides)
    return layers.pool(
        x, kind, ksize=kernel_shape, strides=strides, pads=ends, ceil_mode=bool(ceil_mode)
    )


@converts("MaxPool")
def max_pool(call: Call, x: Expr, *, storage_order: int = 0, **window: Any) -> Expr:
    """No dilation, and no `Indices` output."""
    return call_checked(_pool, x, PoolType.MAX, **window)


@converts("AveragePool")
def average_pool(call: Call, x: Expr, *, count_include_pad: int = 0, **window: Any) -> Expr:
    """No dilation."""
    kind = PoolType.AVG if count_include_pad else PoolType.AVG_ANDROID
    return call_checked(_pool, x, kind, **window)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(call: Call, x: Expr) -> Expr:
    return layers.global_pool(x, PoolType.MAX if call.name == "GlobalMaxPool" else PoolType.AVG)


@converts("MatMul")
def matmul(call: Call, a: Expr, b: Expr) -> Expr:
    return layers.matmul(a, b)


@converts("Gemm")
def gemm(
    call: Call,
    a: Expr,
    b: Expr,
    c: Expr | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Expr:
    product = linear(layers.matmul(a, b, bool(transA), bool(transB)), alpha)
    return apply(ops.Add(), product, linear(c, beta)) if c and beta else product


@converts("Col2Im")
def columns_to_image(
    call: Call,
    x: Expr,
    image_shape: Expr,
    block_shape: Expr,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Expr:
    """A transposed convolution, in one or two dimensions."""
    sizes, block = static_ints(image_shape, "image_shape"), static_ints(block_shape, "block_shape")
    count, taps = len(sizes), math.prod(block)
    strides, dilations, pads = (
        strides or [1] * count,
        dilations or [1] * count,
        pads or [0] * 2 * count,
    )
    pairs = list(zip(pads[:count], pads[count:], strict=True))
    axes = zip(sizes, pairs, layers.window_spans(block, dilations), strides, strict=True)
    steps, left = zip(
        *(divmod(n + sum(pad) - span, step) for n, pad, span, step in axes), strict=True
    )
    batch, rows, _ = shape_of(x)
    check_computable((taps, taps))
    y = layers.conv_transpose(
        reshape(x, (batch * rows // taps, taps, *(n + 1 for n in steps))),
        like(x, np.eye(taps).reshape(taps, 1, *block)),
        None,
        strides=strides,
        pads=[(0, 0)] * count,
        dilations=dilations,
        groups=1,
        output_padding=[0] * count,
    )
    before = [0, 0, *(-front for front, _ in pairs)]
    after = [0, 0, *(more - back for more, (_, back) in zip(left, pairs, strict=True))]
    y = pad(
        pad(y, [0] * len(after), [max(n, 0) for n in after]), before, [min(n, 0) for n in after]
    )
    return reshape(y, (batch, rows // taps, *sizes))
