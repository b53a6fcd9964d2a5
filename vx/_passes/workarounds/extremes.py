"""Faults of one op at scales that the chip's number formats do not reach.

Trained models have such scales in branches that have died.
"""

from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.quantization import Quantization
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType
from vx._npu.chips import WITH_TENSOR_PROCESSOR, WITHOUT_ADDER
from vx._npu.predicates import is_asymmetric_8bit, real_range, unsigned_zero_point
from vx._npu.ranges import LEAST_GAIN, LEAST_MATMUL_SCALE, MULTIPLIERS, fits_a_table
from vx._passes.legalize.retyping import through_float32
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FINE, IMAGE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._enums import PoolType

_UNBOUNDED = (ops.Swish, ops.HardSwish, ops.Gelu)
_DEAD = Quantization.asymmetric(5e-6, 124)
_VANISHED = Quantization.asymmetric(4e-33, 159)
_HUGE = Quantization.asymmetric(1e28, 100)


def _dead_layer(g: Example) -> Tensor:
    return g.conv(g.input(IMAGE), out=_HUGE)


@workaround(
    "multiplier-out-of-range",
    [Trait.LAYER],
    _dead_layer,
    chips=WITHOUT_ADDER,
)
def clamp_multiplier(node: OpNode) -> bool:
    """Relabel the weights with a scale in range. Every result is zero, or saturates, either way.

    The driver gets a layer wrong whose multiplier, `sx * sw / sy`, is below 2^-45 or above 2^19.
    """
    op, (x, kernel, *biases), y = node.op, node.inputs, node.output
    if not (is_asymmetric_8bit(x, y) and kernel.quantization and kernel.is_const_tensor):
        return False
    scales, (least, most) = np.array(kernel.quantization.scales), MULTIPLIERS
    multipliers = scales * x.spec.scale / y.spec.scale
    is_in_range = least <= multipliers.min() <= multipliers.max() <= most
    if is_in_range or not all(bias.is_const_tensor for bias in biases):
        return False
    # Well inside, since a fused op may change the output's scale.
    outside = (multipliers < least) | (multipliers > most)
    inside = multipliers.clip(least * 2**5, most / 2**5) * y.spec.scale / x.spec.scale
    relabelled = replace(kernel.quantization, scales=tuple(np.where(outside, inside, scales)))
    weights = x.graph.create_tensor(
        replace(kernel.spec, quantization=relabelled), kernel.copy_data_from_tensor()
    )
    # A plain bias counts in the new steps.
    op(x, weights, *(bias.copy_data_from_tensor() for bias in biases), out=y)
    return True


@workaround(
    "average-multiplier-out-of-range",
    (ops.Pool2d, ops.ReduceMean),
    lambda g: ops.Pool2d(PoolType.AVG, ksize=(2, 2))(g.input(IMAGE), out=_HUGE),
    chips=WITHOUT_ADDER,
)
def average_in_float32(node: OpNode) -> bool:
    """Compute in float32.

    The driver runs an average as a convolution, with the same limits on its multiplier.
    """
    x, y = node.input(0), node.output
    if not is_asymmetric_8bit(x, y) or getattr(node.op, "type", None) is PoolType.MAX:
        return False
    gain, (least, most) = x.spec.scale / y.spec.scale, MULTIPLIERS
    # The core's window has up to 2^8 taps, each with a weight of nearly 2^8.
    return not least * 2**16 <= gain <= most * 2**8 and through_float32(node)


def _floor_of_dead_branch(g: Example) -> Tensor:
    x = g.input(IMAGE, quantization=Quantization.asymmetric(8e-15, 46))
    zero = g.constant([0], Quantization.asymmetric(1 / 255, 0))
    return ops.Maximum()(x, zero, out=Quantization.asymmetric(7e-15, 0))


@workaround(
    "extreme-gain-out-of-range", (ops.Maximum, ops.Minimum), _floor_of_dead_branch, shown_on="t527"
)
def widen_extreme(node: OpNode) -> bool:
    """Compute in float32.

    The driver can overflow in a `Maximum` or `Minimum` whose input's scale is 256 times its
    output's, or more.
    """
    y = node.output
    is_coarse = (
        is_asymmetric_8bit(*node.inputs, y)
        and max(x.spec.scale for x in node.inputs) >= 256 * y.spec.scale
    )
    return is_coarse and through_float32(node)


@workaround(
    "vanishing-input",
    (ops.Relu, ops.LeakyRelu, ops.DataConvert, ops.Concat),
    lambda g: ops.LeakyRelu(0.1)(g.input(IMAGE, quantization=_VANISHED), out=FINE),
)
def read_zeros(node: OpNode) -> bool:
    """Read constant zeros in that input's place, since all its values round to zero.

    The driver gets a rectifier or a rescale wrong whose input's scale is far below 2^-60 of its
    output's.
    """
    y = node.output
    if not (
        is_asymmetric_8bit(*node.inputs) and (y.quantization or y.datatype is DataType.FLOAT16)
    ):
        return False
    vanishing = {x for x in node.inputs if x.spec.scale / y.spec.scale < LEAST_GAIN}
    if not vanishing:
        return False

    def zeros(x: Tensor) -> Tensor:
        spec = transient_like(y, x.shape)
        return x.graph.create_tensor(spec, spec.quantize(np.zeros(spec.array_shape)))

    node.op(*(zeros(x) if x in vanishing else x for x in node.inputs), out=y)
    return True


def _faint_operand(g: Example) -> Tensor:
    faint = g.input(IMAGE, quantization=Quantization.asymmetric(1e-4, 128))
    return ops.Maximum()(g.input(IMAGE), faint, out=Quantization.asymmetric(0.2, 230))


@workaround("extreme-of-faint-operand", (ops.Maximum, ops.Minimum), _faint_operand)
def compare_in_float32(node: OpNode) -> bool:
    """Compute in float32.

    The driver overflows in a `Maximum` or `Minimum` when an input's scale is under 1/256 of the
    output's.
    """
    y = node.output
    if not is_asymmetric_8bit(*node.inputs, y) or not unsigned_zero_point(y.spec):
        return False
    is_faint = min(x.spec.scale for x in node.inputs) < y.spec.scale / 256
    return is_faint and through_float32(node)


@workaround(
    "table-out-of-range",
    (*_UNBOUNDED, ops.Relu1, ops.Relu6, ops.Sigmoid, ops.Tanh, ops.HardSigmoid, ops.Clip),
    lambda g: ops.Relu6()(g.input(IMAGE, quantization=_DEAD)),
    chips=WITH_TENSOR_PROCESSOR,
)
def avoid_the_table(node: OpNode) -> bool:
    """Use a Relu for a Relu6 that cannot reach 6, and compute the others in float32.

    The driver gets an activation wrong whose output's scale is below 2^-14, or whose results pass
    100,000: its table does not hold such numbers.
    """
    op, x, y = node.op, node.input(0), node.output
    if not is_asymmetric_8bit(x, y):
        return False
    if fits_a_table(x.spec, y.spec, is_bounded=not isinstance(op, _UNBOUNDED)):
        return False
    if isinstance(op, ops.Relu6) and min(real_range(x.spec)[1], real_range(y.spec)[1]) <= 6:
        ops.Relu()(x, out=y)
        return True
    return through_float32(node)


def _faint_product(g: Example) -> Tensor:
    a, b = (g.input((16, 16), quantization=_DEAD) for _ in range(2))
    return ops.Matmul()(a, b, out=Quantization.asymmetric(9e-9, 128))


@workaround("matmul-faint-scales", [ops.Matmul], _faint_product, chips=WITHOUT_ADDER)
def multiply_in_float32(node: OpNode) -> bool:
    """Compute in float32.

    The driver gets a `Matmul` wrong that has a scale of 1e-8 or less.
    """
    scales = [x.spec.scale for x in node.tensors if is_asymmetric_8bit(x)]
    return min(scales, default=1) <= LEAST_MATMUL_SCALE and through_float32(node)
