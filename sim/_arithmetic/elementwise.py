"""Quantized Add, Sub, Multiply, Prelu, Minimum and Maximum."""

from collections.abc import Callable

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.curves import shorten
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import centred_limits, same_grid, sign_of
from vx._npu.requantization import sum_weight_scale
from vx.sim._arithmetic.requantize import (
    cut_to_16_bits,
    requantizer_for,
    round_stored,
    scale_of,
    shader_round,
    zero_point_of,
)
from vx.sim._registry import Compute, exact_kernel


def convolution_terms(op: Node) -> tuple[np.float32, np.float32, np.float32]:
    """The two weights and the bias of a sum that reads both inputs with the first's zero point."""
    a, b, sign = op.input(0).spec, op.input(1).spec, np.float32(sign_of(op))
    ratio, w_scale = sign * (scale_of(b) / scale_of(a)), sum_weight_scale(op)
    a_weight, b_weight = np.rint(np.float32(1) / w_scale), np.rint(ratio / w_scale)
    gap = zero_point_of(a) - zero_point_of(b)
    bias = np.rint(sign * gap * scale_of(b) / (scale_of(a) * w_scale)) - gap * b_weight
    return a_weight, b_weight, bias


@exact_kernel("add_as_convolution")
def add_as_convolution(job: Job, target: Target) -> Compute:
    a_weight, b_weight, bias = convolution_terms(job.op)
    requantize = requantizer_for(job, bias)

    def compute(a: Array, b: Array) -> Array:
        acc: Array = a * a_weight
        acc += b * b_weight
        requantize(acc.ravel("K"))  # in place, whatever the order in memory
        return acc

    return compute


def sum_gains(op: Node) -> tuple[np.float32, np.float32]:
    inverse = np.float32(1) / scale_of(op.output.spec)
    a_gain, b_gain = (scale_of(op.input(index).spec) * inverse for index in (0, 1))
    return a_gain, b_gain * np.float32(sign_of(op))


@exact_kernel("add_in_a_shader", "int16_add")
def add_in_a_shader(job: Job, target: Target) -> Compute:
    (a_gain, b_gain), y = sum_gains(job.op), job.op.output.spec
    return lambda a, b: round_stored(a * a_gain + zero_point_of(y) + b * b_gain, y)


def product_terms(op: Node) -> tuple[np.float32, np.float32, np.float32]:
    """A bias, a gain and an offset. The shader leaves the zero points' product to the last."""
    a, b, y = op.input(0).spec, op.input(1).spec, op.output.spec
    gain = scale_of(a) * scale_of(b) * (np.float32(1) / scale_of(y))
    gain *= np.float32(op.params["scale"])
    za, zb = zero_point_of(a), zero_point_of(b)
    return -za * zb, gain, za * gain * zb + zero_point_of(y)


@exact_kernel("multiply", "scaled_multiply")
def multiply(job: Job, target: Target) -> Compute:
    bias, gain, offset = product_terms(job.op)
    return lambda a, b: round_stored((a * b + bias) * gain + offset, job.op.output.spec)


@exact_kernel("batch_norm")
def batch_norm(job: Job, target: Target) -> Compute:
    op, offsets = job.op, job.epilogue.bias_offset
    place = int(op.input(0).data is not None)
    factors = op.input(1 - place)
    assert factors.data is not None
    assert offsets is not None
    return _by_channel(op, place, factors.spec.dequantize(factors.data), offsets, target)


@exact_kernel("batch_norm_of_statistics")
def batch_norm_of_statistics(job: Job, target: Target) -> Compute:
    op = job.op
    mean, variance, gamma, beta = (
        np.asarray(op.input(i).data).reshape(-1, 1, 1) for i in range(1, 5)
    )
    factors = gamma / np.sqrt(variance + np.float32(op.params["eps"]))
    return _by_channel(op, 0, factors, beta - mean * factors, target)


def _by_channel(op: Node, place: int, factors: Array, offsets: Array, target: Target) -> Compute:
    """Scale and shift the input at `place`."""
    y, gains = op.output.spec, factors * scale_of(op.input(place).spec)
    if target.has_stream_processor:
        gains, offsets = gains / scale_of(y), offsets / scale_of(y)
        return lambda *inputs: np.rint(inputs[place] * gains + offsets).clip(*centred_limits(y))
    inverse = np.float32(1) / scale_of(y)
    gains, offsets = gains * inverse, offsets * inverse + zero_point_of(y)
    return lambda *inputs: round_stored(inputs[place] * gains + offsets, y)


@exact_kernel("int16_multiply")
def int16_multiply(job: Job, target: Target) -> Compute:
    """The shader's dot product gives a float32, whose ties round upwards."""
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    gain = a.scale * b.scale / y.scale

    def compute(a: Array, b: Array) -> Array:
        product = shorten(np.multiply(a, b, dtype=np.float64), 24, lambda x: np.floor(x + 0.5))
        return round_stored(np.asarray(product * gain, np.float32), y)

    return compute


@exact_kernel("prelu")
def prelu(job: Job, target: Target) -> Compute:
    alpha_scale, y = scale_of(job.op.input(1).spec), job.op.output.spec
    gain = scale_of(job.op.input(0).spec) * (np.float32(1) / scale_of(y))
    return lambda x, alpha: shader_round(x * gain * np.where(x > 0, 1, alpha * alpha_scale), y)


@exact_kernel("extreme")
def extreme(job: Job, target: Target) -> Compute:
    """Bring both inputs to the output's scale, and then pick."""
    op = job.op
    first, second = (_integer_rescaler(op.input(index).spec, op.output.spec) for index in (0, 1))
    pick = np.maximum if op.kind == Kind.MAXIMUM else np.minimum
    return lambda a, b: pick(first(a), second(b))


def _integer_rescaler(x: TensorSpec, y: TensorSpec) -> Callable[[Array], Array]:
    """Rescale with a multiplier cut to 16 bits, and round once, with the zero point added."""
    if same_grid(x, y):  # even if the gain is 1 - 2^-16
        return lambda centred: centred
    gain = cut_to_16_bits(scale_of(x) * (np.float32(1) / scale_of(y)))
    least, most = centred_limits(x)
    stored = np.arange(least, most + 1, dtype=np.float64) * gain + zero_point_of(y)
    table = round_stored(stored, y).astype(np.float32)
    return lambda centred: table.take((centred - least).astype(np.uint8))
