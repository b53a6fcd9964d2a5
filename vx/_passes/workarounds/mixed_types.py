"""Faults of int16, and of ops that lead to it from 8 bits, or back."""

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import NodeOf, OpNode
from vx._core.quantization import Quantization, finest_int16
from vx._core.spec import TensorSpec, is_per_channel, same_encoding
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._npu.chips import WITH_SHORT_MULTIPLIER, WITH_TENSOR_PROCESSOR, WITHOUT_ADDER
from vx._npu.predicates import is_asymmetric_8bit, is_fixed_int16
from vx._passes.legalize.layer_types import has_16_bit_zero_point, layer_in_float32, real_bias
from vx._passes.legalize.retyping import converted, through_float32, through_int16
from vx._passes.workarounds.editing import real_values
from vx._passes.workarounds.example import FINE, FIXED, IMAGE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._along_axis import AlongAxis
from vx.ops._enums import PoolType
from vx.ops._normalization import PerChannel
from vx.ops._pointwise import Pointwise
from vx.ops._reduce import Reduce
from vx.ops._retyping import FLOAT32

_COMPUTING = (
    Pointwise,
    AlongAxis,
    PerChannel,
    Reduce,
    ops.Moments,
    ops.Pad,
    ops.PadV2,
    ops.Pool2d,
    ops.Resize,
    ops.Matmul,
)
_BYTES = TensorSpec(DataType.UINT8, quantization=FINE)
_INT16 = TensorSpec(DataType.INT16, quantization=Quantization.fixed_point(10))


@workaround(
    "int16-zero-point",
    _COMPUTING,
    lambda g: ops.Swish()(
        g.input(IMAGE, "int16", Quantization.asymmetric(1 / 4000, 3000)),
        out=Quantization.asymmetric(1 / 7000, -30000),
    ),
)
def widen_op_with_zero_point(node: OpNode) -> bool:
    """Compute in float32.

    The driver crashes, or keeps only 8 bits of it, where an op computes on int16 with a zero point.
    """
    return has_16_bit_zero_point(*node.tensors) and through_float32(node)


@workaround(
    "int16-rescaled-to-zero-point",
    [ops.DataConvert],
    lambda g: ops.DataConvert()(
        g.input(IMAGE, "int16", Quantization.asymmetric(2.5e-5)),
        out=Quantization.asymmetric(5.3e-5, -22727),
    ),
)
def rescale_through_float32(node: OpNode) -> bool:
    """Convert to float32 first.

    The driver crashes, or is wrong, as it rescales int16 to int16 with a zero point.
    """
    op, x, y = node.op, node.input(0), node.output
    is_rescale = x.datatype is DataType.INT16 and not same_encoding(x.spec, y.spec)
    if not (is_rescale and has_16_bit_zero_point(y)):
        return False
    op(op(x, out=FLOAT32), out=y)
    return True


def _int16_layer(g: Example) -> Tensor:
    stored = g.rng.integers(-9999, 9999, (4, 3, 1, 1), np.int16)
    kernel = g.graph.create_constant(stored, Quantization.fixed_point(15))
    return ops.Conv2d()(g.input(IMAGE, "int16", FIXED), kernel, out=_BYTES)


@workaround("int16-layer-writes-bytes", [Trait.LAYER], _int16_layer, chips=WITH_SHORT_MULTIPLIER)
def narrow_after_layer(node: OpNode) -> bool:
    """Write int16, then convert.

    The driver crashes on an int16 layer that writes 8 bits, or runs it on the CPU.
    """
    return _write_int16_first(node)


@workaround(
    "int16-rectifier-writes-bytes",
    (ops.Relu, ops.LeakyRelu),
    lambda g: ops.Relu()(g.input(IMAGE, "int16", FIXED), out=_BYTES),
    chips=WITH_TENSOR_PROCESSOR,
)
def narrow_after_rectifier(node: OpNode) -> bool:
    """Write int16, then convert.

    The driver gets a `Relu` or `LeakyRelu` from int16 to 8 bits wrong.
    """
    return _write_int16_first(node)


@workaround(
    "int16-product-writes-bytes",
    [ops.Multiply],
    lambda g: ops.Multiply()(*(g.input(IMAGE, "int16", FIXED) for _ in "ab"), out=_BYTES),
    chips=WITH_TENSOR_PROCESSOR,
    symptom="binary",
)
def narrow_after_product(node: OpNode) -> bool:
    """Write int16, then convert.

    The driver runs a `Multiply` from int16 to 8 bits on the CPU.
    """
    return _write_int16_first(node)


def _write_int16_first(node: OpNode) -> bool:
    is_narrowing = is_fixed_int16(node.input(0)) and is_asymmetric_8bit(node.output)
    return is_narrowing and through_int16(node.op, node.inputs, node.output)


@workaround(
    "byte-layer-writes-int16",
    [Trait.LAYER],
    lambda g: g.conv(g.input(IMAGE), out=_INT16),
    chips=("a311d",),
    symptom="binary",
)
def widen_before_layer(node: OpNode) -> bool:
    """Run the layer in int16.

    The driver runs an 8-bit layer that writes int16 on the CPU.
    """
    (x, kernel, *_), y = node.inputs, node.output
    if not (is_asymmetric_8bit(x) and is_fixed_int16(y)):
        return False
    if not all(each.is_const_tensor or each.is_placeholder for each in node.inputs[1:]):
        return layer_in_float32(node)
    peak = float(np.abs(real_values(kernel)).max())
    wide = converted(kernel, TensorSpec(DataType.INT16, quantization=finest_int16(peak)))
    return through_int16(node.op, [x, wide, *real_bias(node.inputs)], y)


@workaround(
    "per-channel-layer-writes-int16",
    [Trait.LAYER],
    lambda g: g.conv_per_channel(g.input(IMAGE), out=_INT16),
    chips=WITHOUT_ADDER,
    shown_on="stm32mp25",
    symptom="binary",
)
def widen_before_per_channel_layer(node: OpNode) -> bool:
    """Run the layer in int16.

    The driver runs a per-channel layer that writes int16 on the CPU, or through float16.
    """
    return is_per_channel(node.input(1).spec) and widen_before_layer(node)


@workaround(
    "int16-average",
    [ops.Pool2d],
    lambda g: ops.Pool2d(PoolType.AVG, ksize=(3, 3))(
        g.input(IMAGE, "int16", Quantization.asymmetric(1.5e-4))
    ),
    shown_on="a311d",
)
def widen_average(node: NodeOf[ops.Pool2d]) -> bool:
    """Compute in float32.

    The driver crashes, or is wrong, on an average from 8 bits to int16 or back. On a311d, s905d3
    and stm32mp25 it is also wrong on int16 with a free scale.
    """
    x, y = node.input(0), node.output
    if (
        node.op.type is PoolType.MAX
        or not (x.quantization and y.quantization)
        or is_fixed_int16(x, y)
    ):
        return False
    widths = {x.datatype.bits, y.datatype.bits}
    is_short = options_of(x.graph).target.multiplier_bits != 24
    return (widths == {8, 16} or (widths == {16} and is_short)) and through_float32(node)


@workaround(
    "padded-int16-average",
    [ops.Pool2d],
    lambda g: ops.Pool2d(PoolType.AVG, ksize=(2, 2), stride=(2, 2), pad=(1, 1, 1, 1))(
        g.input(IMAGE, "int16", FIXED)
    ),
    chips=("s905d3",),
)
def widen_padded_average(node: NodeOf[ops.Pool2d]) -> bool:
    """Compute in float32.

    The driver is wrong on an int16 average of 2 with padding.
    """
    is_int16 = node.input(0).quantization and node.input(0).datatype is DataType.INT16
    is_padded_pair = max(node.params["ksize"]) == 2 and any(node.params["pad"])
    is_average = node.op.type is not PoolType.MAX
    return bool(is_int16 and is_padded_pair and is_average) and through_float32(node)


def _int16_scores(g: Example) -> Tensor:
    queries, keys = (g.input((16, 8, 1), "int16", FIXED) for _ in "qk")
    return ops.Matmul(transpose_b=True)(queries, keys, out=Quantization.fixed_point(9))


@workaround("int16-matmul-transposed", [ops.Matmul], _int16_scores, chips=WITH_TENSOR_PROCESSOR)
def transpose_int16_operands(node: NodeOf[ops.Matmul]) -> bool:
    """Transpose with ops of their own.

    The driver rounds coarsely, and wraps, in an int16 `Matmul` that transposes an operand.
    """
    swaps = node.op.transpose_a != node.op.adjoint_a, node.op.transpose_b != node.op.adjoint_b
    if not (
        any(swaps) and is_fixed_int16(*node.inputs) and min(x.spec.rank for x in node.inputs) > 1
    ):
        return False
    a, b = (
        ops.Transpose((1, 0, *range(2, x.spec.rank)))(x) if swap else x
        for x, swap in zip(node.inputs, swaps, strict=True)
    )
    ops.Matmul()(a, b, out=node.output)
    return True
