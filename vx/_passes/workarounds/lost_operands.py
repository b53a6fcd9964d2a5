"""Fusions that lose a constant, an edge or an output."""

import math

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._core.types import Shape, TensorAttribute
from vx._npu.kinds import PADS, SINGLE_CONVOLUTION, SUMS, WEIGHTED, Kind
from vx._npu.predicates import (
    constants,
    is_average_pool,
    is_copied_by_ovxlib,
    is_pointwise_convolution,
    is_view,
    skips_padding,
)
from vx._passes.legalize.refolding import fits
from vx._passes.workarounds.barriers import barrier, separate
from vx._passes.workarounds.editing import (
    real_values,
    source_of,
    transient_like,
)
from vx._passes.workarounds.example import FINE, IMAGE, RECTIFIED, Example
from vx._passes.workarounds.registry import workaround

_BIASES = (-8, -3, 2, 6)
_WINDOWED = WEIGHTED | {Kind.POOL}


def _dead_gate(g: Example) -> Tensor:
    x = g.input(IMAGE, quantization=Quantization.asymmetric(1e-12, 128))
    return ops.Add()(g.conv(x), g.constant([3]), out=RECTIFIED)


@workaround("bias-overflows", [Kind.ADD], _dead_gate)
def keep_large_constant_out_of_bias(add: OpNode) -> bool:
    """Separate the two.

    The driver takes the `Add` of a constant into a layer's bias, even where int32 cannot hold it.
    """
    layer = _layer_that_would_take(add)
    if not layer:
        return False
    x, w = layer.input(0).quantization, layer.input(1).quantization
    constant = next(term for term in add.inputs if term.is_const_tensor)
    peak = np.abs(real_values(constant)).max()
    is_too_large = x and w and float(peak) >= 2**31 * x.scales[0] * min(w.scales)
    return bool(is_too_large) and separate(add)


@workaround(
    "bias-from-another-axis",
    [Kind.ADD],
    lambda g: ops.Add()(ops.Reshape((4, -1))(g.conv(g.input())), g.constant(_BIASES), out=FINE),
)
def keep_constant_out_of_bias(add: OpNode) -> bool:
    """Separate the layer and the Add.

    The driver takes a constant along another axis into a layer's bias, if it is as long as the
    layer has channels.
    """
    layer = _layer_that_would_take(add)
    if not layer:
        return False
    (constant,), inner = constants(add.inputs), layer.output.shape[: _channel_axis(layer)]
    is_bias = constant.size == 1 or _pitch(constant.shape, add.output.shape) == math.prod(inner)
    return not is_bias and separate(add)


def _layer_that_would_take(add: OpNode) -> OpNode | None:
    """The layer into whose bias the driver would fold the constant of `add`."""
    layer = source_of(add, across=is_view)
    if layer is None or layer.kind not in SINGLE_CONVOLUTION:
        return None
    (constant,) = constants(add.inputs)
    return layer if constant.size in (1, layer.output.shape[_channel_axis(layer)]) else None


def _channel_axis(layer: OpNode) -> int:
    return 0 if layer.kind == Kind.FCL2 else layer.output.spec.rank - 2


def _pitch(vector: Shape, shape: Shape) -> int | None:
    """How far apart in a tensor of `shape` the elements lie that meet neighbours in `vector`."""
    axes = [axis for axis, size in enumerate(vector) if size > 1]
    return math.prod(shape[: axes[0]]) if len(axes) == 1 else None


@workaround(
    "averages-merged",
    [Kind.POOL],
    lambda g: g.pool(g.pool(g.input(), "avg_android", 3, 3, "same"), "avg_android", 2, 2),
)
def separate_averages(pool: OpNode) -> bool:
    """Separate the two.

    The driver merges two average pools. It ignores the range between them, and weighs the edges
    wrongly where one is a padded `AVG_ANDROID`.
    """
    first = source_of(pool, across=is_view) if is_average_pool(pool) else None
    if not first or not is_average_pool(first):
        return False
    is_wrong = skips_padding(first) or skips_padding(pool) or first.output.quantization
    return bool(is_wrong) and separate(pool)


@workaround(
    "output-fused-away",
    _WINDOWED | SUMS | {Kind.MULTIPLY, Kind.STRIDED_SLICE},
    lambda g: g.conv(g.output(ops.Reshape((8, 10, 3, 1))(g.input(IMAGE)))),
)
def write_output_through_a_barrier(node: OpNode) -> bool:
    """Write the output through a barrier.

    The driver leaves an output of the graph unwritten, or wrong, as it fuses it into an op that
    reads it: a reshape, slice or `Pad` into a convolution or pool; a slice, convolution or
    `Multiply` into an `Add` or `Sub`; an average pool into another, or into a 1x1 convolution; a
    `Concat` into a slice or a grouped convolution; a `Transpose` into a `Multiply` by one number.
    """
    ir, lost = node.ir, dict.fromkeys(filter(None, (_lost_output(node, x) for x in node.inputs)))
    for y in lost:
        producer = ir.producer(y)
        assert producer
        with ir.before(producer):
            barrier(producer.op(*producer.inputs, out=transient_like(y, y.shape)), out=y)
        ir.erase(producer)
    return bool(lost)


def _lost_output(reader: OpNode, x: Tensor) -> Tensor | None:
    """The output that `x` is, or is a view of, if `reader` would fuse it away."""
    lost = None
    while (producer := reader.ir.producer(x)) and fits(x.shape):
        if x.spec.attr is TensorAttribute.OUTPUT and not is_copied_by_ovxlib(x):
            lost = lost or x
        if not is_view(producer):
            return lost if _takes_over(reader, producer) else None
        x = producer.input(0)
    return lost if not producer and _takes_views(reader) else None


def _takes_over(reader: OpNode, producer: OpNode) -> bool:
    if producer.kind == Kind.STRIDED_SLICE:
        return _takes_views(reader)
    if producer.kind in PADS:
        return reader.kind in _WINDOWED
    if producer.kind == Kind.PERMUTE:
        by_a_number = any(x.spec.size == 1 for x in reader.inputs)
        return reader.kind == Kind.MULTIPLY and by_a_number
    if reader.kind in SUMS:
        return producer.kind in (*_WINDOWED, Kind.MULTIPLY)
    if producer.kind == Kind.CONCAT:
        return reader.kind in (Kind.GROUPED_CONV2D, Kind.STRIDED_SLICE)
    merges = is_average_pool(reader) or is_pointwise_convolution(reader)
    return is_average_pool(producer) and merges


def _takes_views(node: OpNode) -> bool:
    return node.kind in _WINDOWED or node.kind in SUMS
