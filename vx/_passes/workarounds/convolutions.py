"""Faults of one convolution."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.quantization import Quantization
from vx._core.spec import is_per_channel
from vx._core.tensor import Tensor
from vx._npu.chips import WITH_SHORT_MULTIPLIER
from vx._npu.kinds import Kind
from vx._passes.legalize.layers import dilated
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FINE, IMAGE, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import PadType
from vx.ops._weighted import rearrange_weights

_WIDEST_DILATION = 4


def _per_channel_depthwise(g: Example) -> Tensor:
    stored = g.rng.integers(-127, 128, (1, 3, 3, 3), np.int8)
    kernel = g.graph.create_constant(stored, Quantization.per_channel(2, [0.005] * 3))
    return ops.Conv2d(stride=(1, 2), multiplier=1)(g.input(), kernel, out=WIDE)


@workaround("depthwise-unequal-strides", [ops.Conv2d], _per_channel_depthwise, shown_on="a311d")
def stride_depthwise_evenly(node: NodeOf[ops.Conv2d]) -> bool:
    """Stride evenly, then slice.

    The driver misreads the input of a per-channel depthwise convolution with unequal strides.

        Conv2d(stride 1x2)     becomes     Conv2d(stride 1x1) ─ StridedSlice
    """
    if not (
        node.op.multiplier and is_per_channel(node.input(1).spec) and len(set(node.op.stride)) > 1
    ):
        return False
    step, pad = (
        math.gcd(*node.op.stride),
        node.op.window(node.input(0).spec, node.input(1).spec).pad,
    )
    even = replace(node.op, padding=PadType.AUTO, pad=pad, stride=(step, step))
    return _slice_surplus(
        even(*node.inputs, out=transient_like(node.output)), node.op.stride, node.output
    )


@workaround(
    "grouped-unequal-strides",
    [Kind.GROUPED_CONV2D],
    lambda g: g.conv(g.grouped_conv(g.conv(g.input(IMAGE)), strides=(1, 2))),
    chips=("t527", "a733", "v853"),
)
def stride_groups_evenly(node: OpNode) -> bool:
    """Stride evenly, then slice.

    The driver gets a grouped convolution with unequal strides wrong between other layers.
    """
    op, inputs, y = node.op, node.inputs, node.output
    if not isinstance(op, ops.GroupedConv2d) or len(set(op.strides)) == 1:
        return False
    step, pad = math.gcd(*op.strides), op.window(inputs[0].spec, inputs[1].spec).pad
    even = replace(op, padding=PadType.AUTO, pad=pad, strides=(step, step))
    return _slice_surplus(even(*inputs, out=transient_like(y)), op.strides, y)


def _slice_surplus(surplus: Tensor, strides: Sequence[int], y: Tensor) -> bool:
    rest = [stride // math.gcd(*strides) for stride in strides]
    ops.StridedSlice((0,) * 4, surplus.shape, (*rest, 1, 1))(surplus, out=y)
    return True


def _dilated_depthwise(g: Example) -> Tensor:
    op = ops.Conv2d(PadType.SAME, dilation=(6, 6), multiplier=1)
    return op(g.input(IMAGE), g.weights(3, 3, 3, 1), out=FINE)


@workaround(
    "depthwise-wide-dilation",
    [ops.Conv2d],
    _dilated_depthwise,
    chips=WITH_SHORT_MULTIPLIER,
)
def spread_kernel(node: NodeOf[ops.Conv2d]) -> bool:
    """Spread the kernel out with zeros, for dilations above 4.

    The driver gets a depthwise convolution with a dilation of 6 wrong.
    """
    if not node.op.multiplier or max(node.op.dilation) <= _WIDEST_DILATION:
        return False
    x, kernel, *bias = node.inputs
    purpose = "for so wide a dilation on this chip"
    full = rearrange_weights(kernel, lambda taps: dilated(taps, node.op.dilation), 2, purpose)
    replace(node.op, dilation=(1, 1))(x, full, *bias, out=node.output)
    return True


def _looking_ahead(g: Example) -> Tensor:
    return g.conv_per_channel(g.input((1, 40, 2, 1)), (1, 5), dilation=(1, 5), pad=(0, 0, 0, 10))


@workaround("dilation-padded-behind", [ops.Conv2d], _looking_ahead, chips=WITH_SHORT_MULTIPLIER)
def pad_in_front_too(node: NodeOf[ops.Conv2d]) -> bool:
    """Pad as much at the top as at the bottom, and slice the result.

    The driver gets a dilated per-channel convolution wrong that is padded more at the bottom.
    """
    op, (x, kernel, *_), y = node.op, node.inputs, node.output
    window = op.window(x.spec, kernel.spec)
    left, right, top, bottom = window.pad
    if top >= bottom or window.dilation[1] == 1 or not is_per_channel(kernel.spec):
        return False
    rows = math.ceil((bottom - top) / window.stride[1])
    padded = replace(
        op, padding=PadType.AUTO, pad=(left, right, top + rows * window.stride[1], bottom)
    )
    ops.Slice(4, (0, rows, 0, 0), y.shape)(padded(*node.inputs, out=transient_like(y)), out=y)
    return True


def _two_by_one(g: Example) -> Tensor:
    kernel = g.constant([[[[-0.4, 0.1]]]], Quantization.asymmetric(0.05, 128))
    x = g.input((128, 128, 1, 1))
    return ops.Conv2d(pad=(0, 1, 0, 0))(x, kernel, out=FINE)


@workaround(
    "2x1-kernel-in-shader",
    [ops.Conv2d],
    _two_by_one,
    chips=WITH_SHORT_MULTIPLIER,
    symptom="bits",
)
def widen_kernel(node: NodeOf[ops.Conv2d]) -> bool:
    """Add a column of zeros to a constant kernel with one scale, which keeps it on the core.

    The driver runs a quantized `Conv2d` with a kernel 2 wide and 1 high in a shader, where stride
    and dilation along the width are 1. That rounds differently, and takes 30 to 40 s to compile.
    """
    op, (x, kernel, *bias) = node.op, node.inputs
    if kernel.shape[:2] != (2, 1) or max(op.stride[0], op.dilation[0]) > 1:
        return False
    if not kernel.is_const_tensor or kernel.datatype.is_float or is_per_channel(kernel.spec):
        return False
    left, right, top, bottom = op.window(x.spec, kernel.spec).pad
    column = [(0, 0), (0, 0), (0, 0), (0, 1)]
    wide = rearrange_weights(kernel, lambda taps: np.pad(taps, column), 3, "on this chip")
    padded = replace(op, padding=PadType.AUTO, pad=(left, right + 1, top, bottom))
    padded(x, wide, *bias, out=node.output)
    return True
