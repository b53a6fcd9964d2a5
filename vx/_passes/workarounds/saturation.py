"""Fusions that skip a tensor whose range would have cut the values.

The driver rounds a fused job once, to its last output. Every other runtime saturates at each
tensor on the way, and quantized models rely on that: a range from 0 to 6 stands for a Relu6.
"""

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import is_per_channel
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._npu.chips import WITH_ADDER
from vx._npu.kinds import ROUNDING, SLOPED, SUMS, WEIGHTED, Kind
from vx._npu.predicates import (
    all_asymmetric_8bit,
    is_average_pool,
    is_batch_norm,
    is_foldable,
    is_mean,
    is_view,
    real_range,
    sign_of,
)
from vx._passes.workarounds.barriers import separate
from vx._passes.workarounds.editing import (
    is_fused_across,
    is_private,
    layer_folded_into,
    real_values,
    runs_as_convolution,
    source_of,
)
from vx._passes.workarounds.example import IMAGE, RECTIFIED, WIDE, Example
from vx._passes.workarounds.registry import workaround

_FAR = 1e30  # stands in for a layer's reach, and stays finite in a product


def _narrow_layer(g: Example) -> Tensor:
    layer = g.conv(g.input(IMAGE), out=Quantization.asymmetric(0.01, 128))
    return ops.Add()(layer, g.constant([[[[bias]] for bias in (-8, -3, 2, 6)]]), out=WIDE)


@workaround(
    "saturation-lost-in-folding", [Kind.ADD, Kind.MULTIPLY], _narrow_layer, is_simulated=True
)
def separate_constant(node: OpNode) -> bool:
    """Separate the two, where that range can change the result. In int16, always.

    The driver folds the `Add` of a constant, or a `Multiply` by one number, into the layer before
    it, and merges a `Multiply` and an `Add` by channel. It ignores the range between the two.
    """
    source = source_of(node, across=is_view)
    if source is None or not source.output.quantization:
        return False
    if not (layer_folded_into(node) or is_batch_norm(source, node)):
        return False
    layer = (
        source_of(source, across=is_view)
        if is_foldable(source) or is_batch_norm(source, node)
        else None
    )
    is_second = layer is not None and layer.kind in WEIGHTED  # which would skip two ranges
    is_needed = is_second or not all_asymmetric_8bit(node) or _saturation_shows(source, node)
    return is_needed and separate(node)


@workaround(
    "saturation-lost-in-fusion",
    ROUNDING | {Kind.LEAKY_RELU},
    lambda g: ops.DataConvert()(g.conv(g.input(), (3, 3), out=RECTIFIED), out=WIDE),
    is_simulated=True,
)
def separate_wider_range(node: OpNode) -> bool:
    """Separate the two, where that range can change the result.

    The driver takes a `Relu` or a `DataConvert` into the layer, sum or average before it, as the
    newer cores take a `LeakyRelu` into a per-channel layer. It ignores the range between the two.
    """
    x, is_dequantizing = node.input(0), node.output.datatype is DataType.FLOAT32
    source = source_of(node, across=is_fused_across)
    if source is None or not x.quantization or is_view(node) or not is_private(node.ir, x):
        return False
    if (is_dequantizing and node.kind == Kind.DATACONVERT) or not _would_fuse(node):
        return False
    return _saturation_shows(source, node) and separate(node, [x])


def _narrow_relu_in_a_sum(g: Example) -> Tensor:
    branch = ops.Relu()(g.conv(g.input(IMAGE)), out=Quantization.asymmetric(0.005, 0))
    return ops.Add()(branch, g.input((10, 8, 4, 1)), out=Quantization.asymmetric(0.1, 100))


@workaround(
    "saturation-lost-in-adder", SUMS, _narrow_relu_in_a_sum, chips=WITH_ADDER, is_simulated=True
)
def separate_rectified_terms(node: OpNode) -> bool:
    """Separate the sum from the Relu, where its range can change the sum.

    The driver takes a convolution, a `Relu` and a sum into one job, and ignores the Relu's range.
    """

    def is_narrowed(x: Tensor) -> bool:
        relu = node.ir.producer(x)
        layer = source_of(relu) if relu and relu.kind == Kind.RELU else None
        if layer is None or layer.kind != Kind.CONV2D or not is_private(node.ir, x):
            return False
        return real_range(layer.output.spec)[1] - real_range(x.spec)[1] > node.output.spec.scale

    return bool(node.output.quantization) and separate(node, filter(is_narrowed, node.inputs))


def _would_fuse(node: OpNode) -> bool:
    def is_fused(other: OpNode) -> bool:
        return is_fused_across(other) or is_foldable(other) or other.kind in ROUNDING | SLOPED

    anchor = source_of(node, across=is_fused)
    if anchor is None:
        return False
    if node.kind == Kind.LEAKY_RELU:
        is_layer = anchor.kind in WEIGHTED and is_per_channel(anchor.input(1).spec)
        return is_layer and options_of(node.ir).target.slopes_on_core is not False
    return runs_as_convolution(anchor) or anchor.kind in (*WEIGHTED, Kind.MATRIXMUL)


def _saturation_shows(source: OpNode, reader: OpNode) -> bool:
    """Whether the range of `source`'s result can change `reader`'s by more than a step."""
    reach, y = _reach(source), reader.output.spec
    results = [
        _ends_of_result(reader, ends).clip(*real_range(y))
        for ends in (reach, reach.clip(*real_range(source.output.spec)))
    ]
    step = y.scale if y.quantization else source.output.spec.scale
    return bool(np.abs(np.subtract(*results)).max() > step)


def _reach(node: OpNode) -> Array:
    """The least and the greatest real result, before that saturates."""
    first = _span(node.input(0))
    if node.kind in SUMS:
        return np.asarray(first + np.sort(sign_of(node) * _span(node.input(1))))
    if node.kind == Kind.MULTIPLY:
        products = np.outer(first, _span(node.input(1))) * node.params["scale"]
        return np.array([products.min(), products.max()])
    if node.kind in (*ROUNDING, Kind.LEAKY_RELU):
        source = source_of(node, across=is_fused_across)
        is_fused = is_private(node.ir, node.input(0)) and _would_fuse(node)
        return _ends_of_result(node, _reach(source) if source and is_fused else first)
    return first if is_average_pool(node) or is_mean(node) else np.array([-_FAR, _FAR])


def _span(x: Tensor) -> Array:
    if x.is_const_tensor:
        real = real_values(x)
        return np.array([real.min(), real.max()], np.float64)
    return np.array(real_range(x.spec)).clip(-_FAR, _FAR)


def _ends_of_result(node: OpNode, ends: Array) -> Array:
    """What the node makes of two values: with a constant operand, once for each of its values."""
    if node.kind in (Kind.RELU, Kind.LEAKY_RELU):
        return np.where(ends > 0, ends, ends * node.params.get("leaky_ratio", 0))
    if node.kind == Kind.DATACONVERT:
        return ends
    constant = real_values(next(x for x in node.inputs if x.is_const_tensor)).reshape(-1, 1)
    is_sum = node.kind == Kind.ADD
    return np.asarray(ends + constant if is_sum else ends * constant * node.params["scale"])
