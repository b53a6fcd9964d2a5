"""Ops that the driver merges into one, losing a range or a crop."""

from collections.abc import Iterator

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.spec import is_per_channel
from vx._core.tensor import Tensor
from vx._npu.kinds import Kind
from vx._npu.predicates import (
    all_fixed_point,
    all_native_integers,
    centred_limits,
    is_average_pool,
    is_pointwise_convolution,
    is_view,
    real_range,
    skips_padding,
)
from vx._passes.workarounds.barriers import separate
from vx._passes.workarounds.editing import (
    is_private,
    layer_folded_into,
    source_of,
)
from vx._passes.workarounds.example import FINE, IMAGE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import PoolType


def _scaled_per_channel(g: Example) -> Tensor:
    return ops.Multiply()(g.conv_per_channel(g.input(IMAGE)), g.constant([0.6]), out=FINE)


@workaround(
    "multiply-into-per-channel-weights",
    [Kind.MULTIPLY],
    _scaled_per_channel,
    chips=("t527", "a733", "v853"),
)
def separate_multiply(node: OpNode) -> bool:
    """Separate the layer and the Multiply.

    The driver folds a `Multiply` by one number into per-channel weights, and gets them wrong.
    """
    layer = layer_folded_into(node)
    return layer is not None and is_per_channel(layer.input(1).spec) and separate(node)


def _clipped_silu(g: Example) -> Tensor:
    x = g.input(IMAGE)
    return ops.Multiply()(x, ops.Sigmoid()(x, out=Quantization.asymmetric(0.003, 0)), out=FINE)


@workaround("swish-ignores-gate-range", [Kind.MULTIPLY], _clipped_silu, is_simulated=True)
def keep_clipped_gate(node: OpNode) -> bool:
    """Separate the Multiply from the Sigmoid.

    The driver makes one Swish of `x * sigmoid(x)`, and ignores a range that clips the Sigmoid.
    """
    return any(
        _clipping_error(x, gate, node.output) > 1 and separate(node, [gate])
        for x, gate in _swish_operands(node)
    )


def _excitation(g: Example) -> Tensor:
    mean = ops.ReduceMean([0, 1], keep_dims=True)(g.conv(g.input((4, 4, 64, 1))), out=FINE)
    x = ops.Conv2d()(mean, g.weights(1, 1, 4, 64), out=Quantization.asymmetric(0.02, 128))
    gate = ops.Sigmoid()(x, out=Quantization.asymmetric(1 / 256, 0))
    return ops.Multiply()(x, gate, out=Quantization.asymmetric(0.004, 80))


@workaround("swish-left-apart", [Kind.MULTIPLY], _excitation, symptom="bits")
def write_the_swish(node: OpNode) -> bool:
    """Write it as one Swish.

    The driver makes one Swish of `x * sigmoid(x)` at most places but not at all, by an order of its
    own.
    """
    if node.params["scale"] != 1:
        return False
    for x, gate in _swish_operands(node):
        if is_private(node.ir, gate) and (sigmoid := node.ir.producer(gate)):
            ops.Swish()(x, out=node.output)
            node.ir.erase(sigmoid)  # so that it no longer counts as a reader of `x`
            return True
    return False


def _swish_operands(node: OpNode) -> Iterator[tuple[Tensor, Tensor]]:
    """The `x` and the `sigmoid(x)` of a quantized Multiply, if those are its operands."""
    is_quantized = all_native_integers(node) or all_fixed_point(node)
    for x, gate in (node.inputs, node.inputs[::-1]) if is_quantized else ():
        sigmoid = node.ir.producer(gate)
        if sigmoid and sigmoid.kind == Kind.SIGMOID and sigmoid.input(0) is x:
            yield x, gate


def _clipping_error(x: Tensor, gate: Tensor, y: Tensor) -> float:
    """The most by which the gate's range changes the product, in steps of that."""
    real = np.linspace(*real_range(x.spec), 256)
    exact = 0.5 + 0.5 * np.tanh(real / 2)
    products = real * np.array([exact, exact.clip(*real_range(gate.spec))]) / y.spec.scale
    return float(np.ptp(products.clip(*centred_limits(y.spec)), axis=0).max())


def _inception_pool(g: Example) -> Tensor:
    pool = ops.Pool2d(PoolType.AVG, ksize=(3, 3), pad=(1,) * 4)
    return g.conv(pool(g.input(IMAGE), out=Quantization.asymmetric(0.01, 128)), out=FINE)


@workaround("average-merged-into-convolution", [Kind.CONV2D], _inception_pool)
def separate_average(conv: OpNode) -> bool:
    """Separate the two.

    The driver makes one convolution of a 3x3 average pool and a 1x1 convolution, which neither
    rounds nor saturates between them, and overlooks a reshape there.
    """
    pool = source_of(conv, across=is_view) if is_pointwise_convolution(conv) else None
    if pool is None or not is_average_pool(pool):
        return False
    is_plain = max(conv.params["stride"]) == 1 and not skips_padding(pool)
    skips_rounding = is_plain and tuple(pool.params["ksize"]) == (3, 3) and pool.output.quantization
    is_reshaped = pool.output.shape != conv.input(0).shape
    return bool(skips_rounding or is_reshaped) and separate(conv)


def _cropped_rows(g: Example) -> Tensor:
    return g.conv(ops.Slice(4, (0,) * 4, (8, 5, 8, 1))(g.input((8, 12, 8, 1))))


@workaround("rows-cropped-into-convolution", [Kind.CONV2D], _cropped_rows)
def separate_cropped_rows(conv: OpNode) -> bool:
    """Separate the two.

    The driver takes a slice of rows into a 1x1 convolution, and for some numbers of rows reads
    the wrong ones.
    """
    crop = source_of(conv, across=is_view) if is_pointwise_convolution(conv) else None
    if crop is None or crop.kind != Kind.STRIDED_SLICE or crop.output.spec.rank < 2:
        return False
    return crop.input(0).shape[1] != crop.output.shape[1] and separate(conv)
