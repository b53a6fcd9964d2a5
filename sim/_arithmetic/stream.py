"""Chips with a stream processor. It computes in float32, and adds the zero point after rounding."""

from collections.abc import Callable

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.curves import (
    DOUBLE,
    MIXED,
    SHORT_BITS,
    SINGLE,
    as_entry,
    double,
    evaluate,
    knot_bits,
    knots_around,
    shorten,
    single,
)
from vx._npu.jobs import Job
from vx._npu.kinds import SUMS, Kind
from vx._npu.predicates import centred_limits, sign_of
from vx._npu.tensor_processor import every_value
from vx.sim._arithmetic.normalization import in_groups, sum_in_turn
from vx.sim._arithmetic.requantize import scale_of, zero_point_of
from vx.sim._arithmetic.tables import look_up
from vx.sim._registry import Compute, exact_kernel

_ONE = np.float32(1)
_LANES = 16
_RECIPROCAL_BITS = 13


def _rounded(steps: Array, y: TensorSpec) -> Array:
    return np.asarray(np.rint(steps).clip(*centred_limits(y)), np.float32)


def _interpolate(entry: Callable[[Array], Array], x: Array, bits: int) -> Array:
    """Look `x` up in a table with so many bits for its knots, and the rest for their exponent."""
    least = 2.0**-7 if bits > 5 else 2.0**-15
    near, far, place = knots_around(x, bits)
    is_small = np.abs(x) < least
    at_zero = entry(double([-least, least])).mean() if is_small.any() else 0
    first = np.where(is_small, at_zero, entry(near))
    last = entry(np.where(is_small, np.copysign(least, x), far))
    rise = single((last - first) * np.where(is_small, np.abs(x) / least, place))
    return np.asarray(first + rise, np.float32)


def _scales(op: Node) -> tuple[np.float32, np.float32, np.float32]:
    return scale_of(op.input(0).spec), scale_of(op.input(1).spec), scale_of(op.output.spec)


# Functions of one tensor.


@exact_kernel("curve_of_every_byte")
def curve_of_every_byte(job: Job, target: Target) -> Compute:
    op, x, y = job.op, job.op.input(0).spec, job.op.output.spec
    has_exponential = op.kind == Kind.SIGMOID or op.params.get("type") == "VSI_NN_SWISH"
    real = evaluate(op, every_value(x) * x.scale, SINGLE if has_exponential else DOUBLE)
    return look_up(x, _rounded(shorten(single(real / y.scale), SHORT_BITS + 1, np.trunc), y))


@exact_kernel("curve_on_the_core")
def curve_on_the_core(job: Job, target: Target) -> Compute:
    op, x, y = job.op, job.op.input(0).spec, job.op.output.spec
    bits = 6 if x.datatype.bits == 8 else knot_bits(op)
    if op.kind == Kind.SIGMOID and x.scale <= 2**-15:
        bits -= 1

    def entry(knots: Array) -> Array:
        return as_entry(evaluate(op, knots * x.scale, MIXED) / y.scale)

    return look_up(x, _rounded(_interpolate(entry, every_value(x), bits), y))


@exact_kernel("clamped_line")
def clamped_line(job: Job, target: Target) -> Compute:
    op, params, y = job.op, job.op.params, job.op.output.spec
    gain = scale_of(op.input(0).spec) * np.float32(params.get("alpha", 1)) / scale_of(y)
    reals = params.get("beta", 0), params.get("min", 0), params.get("max", 1)
    offset, least, most = np.array(reals, np.float32) / scale_of(y)
    return lambda x: _rounded((x * gain + offset).clip(least, most), y)


@exact_kernel("prelu_on_the_core")
def prelu_on_the_core(job: Job, target: Target) -> Compute:
    x, alpha, y = job.op.input(0).spec, job.op.input(1), job.op.output.spec
    assert alpha.data is not None
    slopes = double(alpha.spec.dequantize(alpha.data))
    up, down = single(x.scale / y.scale), single(x.scale * slopes / y.scale)
    return lambda x, _: _rounded(x * np.where(x < 0, down, up), y)


@exact_kernel("dequantize_on_the_core")
def dequantize_on_the_core(job: Job, target: Target) -> Compute:
    """A product that float32 cannot hold goes to its even neighbour, whichever is nearer."""
    x = job.op.input(0).spec

    def to_even(exact: Array) -> Array:
        cut = np.trunc(exact)
        return np.asarray(cut + np.sign(exact) * (cut != exact) * (cut % 2))

    return look_up(x, shorten(every_value(x) * x.scale, 24, to_even))


# Functions of two.


@exact_kernel("multiply_on_the_core")
def multiply_on_the_core(job: Job, target: Target) -> Compute:
    (sa, sb, sy), y = _scales(job.op), job.op.output.spec
    least, most = np.array(centred_limits(job.op.input(0).spec), np.float32) * sa * sb / sy
    gain = sa * sb / sy
    return lambda a, b: _rounded((a * gain).clip(least, most) * b, y)


@exact_kernel("stream_pair")
def stream_pair(job: Job, target: Target) -> Compute:
    """The second operand comes in as it is stored, and its zero point is taken off later."""
    op, (sa, sb, sy), y = job.op, _scales(job.op), job.op.output.spec
    if op.kind == Kind.MULTIPLY:
        return lambda a, b: _rounded(a * (sa * sb / sy) * b, y)
    first, second = sa / sy, sb / sy * np.float32(sign_of(op))
    zero_point = zero_point_of(op.input(1).spec)
    offset = zero_point * second
    if op.kind in SUMS:
        return lambda a, b: _rounded(a * first + (b + zero_point) * second - offset, y)
    pick = np.maximum if op.kind == Kind.MAXIMUM else np.minimum
    return lambda a, b: _rounded(pick(a * first, (b + zero_point) * second - offset), y)


@exact_kernel("stream_with_a_number")
def stream_with_a_number(job: Job, target: Target) -> Compute:
    op, (sa, sb, sy), y = job.op, _scales(job.op), job.op.output.spec
    sb, is_first = np.float32(sb * sign_of(op)), op.input(0).data is not None
    scale, number_scale = (sb, sa) if is_first else (sa, sb)

    def compute(a: Array, b: Array) -> Array:
        x, number = (b, a * number_scale) if is_first else (a, b * number_scale)
        if op.kind == Kind.MULTIPLY:
            return _rounded(x * (scale * number / sy), y)
        return _rounded(x * (scale / sy) + number / sy, y)

    return compute


@exact_kernel("stream_broadcast")
def stream_broadcast(job: Job, target: Target) -> Compute:
    op, (sa, sb, sy), y = job.op, _scales(job.op), job.op.output.spec
    if op.kind in SUMS:
        first, second = sa * (_ONE / sy), np.float32(sb * (_ONE / sy) * sign_of(op))
        return lambda a, b: _rounded(a * first + b * second, y)
    if op.input(0).spec.size < y.size:
        return lambda a, b: _rounded(a * (sa * (sb / sy)) * b, y)
    return lambda a, b: _rounded(b * (sb * (sa / sy)) * a, y)


# Functions along an axis.


@exact_kernel("stream_mean")
def stream_mean(job: Job, target: Target) -> Compute:
    x, y = job.op.input(0).spec, job.op.output.spec
    axes = tuple(~axis for axis in job.op.params.get("axis", (0, 1)))
    gain = scale_of(x) * (_ONE / np.float32(x.size // y.size)) / scale_of(y)

    def compute(centred: Array) -> Array:
        total = centred.sum(axes, np.float64, keepdims=True).astype(np.float32)
        return _rounded(total * gain, y).reshape(y.array_shape)

    return compute


@exact_kernel("stream_softmax")
def stream_softmax(job: Job, target: Target) -> Compute:
    op, y, axis = job.op, job.op.output.spec, job.op.params["axis"]
    gain = scale_of(op.input(0).spec) * np.float32(op.params["beta"])
    is_innermost = axis == 0 or (axis == 1 and y.shape[0] == 1)

    def compute(x: Array) -> Array:
        lines = np.ascontiguousarray(np.moveaxis(x, ~axis, 0)) * gain
        gaps = shorten(lines.max(0) - lines, SHORT_BITS, np.trunc)
        powers = _interpolate(lambda knots: as_entry(np.exp(-knots)), gaps, 6)
        factor = _reciprocal(sum_in_turn(_sums_of_lanes(powers) if is_innermost else powers))
        if y.quantization:
            return np.moveaxis(_rounded(powers * (factor * (_ONE / scale_of(y))), y), 0, ~axis)
        return np.moveaxis(powers * factor, 0, ~axis)

    return compute


def _reciprocal(x: Array) -> Array:
    x = shorten(x, SHORT_BITS, np.trunc)
    return _interpolate(lambda knots: shorten(1 / knots, _RECIPROCAL_BITS), x, 5)


def _sums_of_lanes(terms: Array) -> Array:
    """Sum each sixteen along the first axis, in pairs of neighbours."""
    lanes = in_groups(terms, _LANES)
    while lanes.shape[1] > 1:
        lanes = lanes[:, 0::2] + lanes[:, 1::2]
    return lanes[:, 0]
