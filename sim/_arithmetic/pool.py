"""Quantized average pools and means."""

import math

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.requantization import AVERAGE_WEIGHT
from vx._npu.windows import window_of
from vx.sim._arithmetic.normalization import sum_in_turn
from vx.sim._arithmetic.requantize import (
    CoreRequantizer,
    requantizer_for,
    round_stored,
    scale_of,
    shader_round,
    zero_point_of,
)
from vx.sim._registry import Compute, exact_kernel
from vx.sim._values import from_real
from vx.sim._windows import Geometry, channel_first, channel_last

_FIXED_POINT_WEIGHT_BITS = 7
_FIXED_POINT_WEIGHT_FL = 12  # at most, so that a large window has fewer bits still
_ONE = np.float32(1)


def _parts(job: Job) -> tuple[TensorSpec, TensorSpec, Geometry]:
    return job.op.input(0).spec, job.op.output.spec, Geometry(*window_of(job.op))


def _sums(window: Geometry, image: Array) -> Array:
    sums: Array = window.windows(channel_last(image)).sum((3, 4), np.float64)
    return sums


@exact_kernel("average_as_convolution")
def average_as_convolution(job: Job, target: Target) -> Compute:
    (_, y, window), requantize = _parts(job), requantizer_for(job, 0)

    def compute(image: Array) -> Array:
        acc = np.ascontiguousarray(_sums(window, image) * AVERAGE_WEIGHT)
        return channel_first(requantize(acc)).reshape(y.array_shape)

    return compute


@exact_kernel("rectified_average_to_another_type")
def rectified_average_to_another_type(job: Job, target: Target) -> Compute:
    x, y, window = _parts(job)
    gain = x.scale / math.prod(window.ksize)

    def compute(image: Array) -> Array:
        real = channel_first(np.maximum(_sums(window, image) * gain, 0))
        return from_real(real.reshape(y.array_shape), y)

    return compute


@exact_kernel("fixed_point_average")
def fixed_point_average(job: Job, target: Target) -> Compute:
    """Convolve with a weight of 7 bits, even on int16: 1/9 becomes 114/1024."""
    (x, y, window), bits = _parts(job), _FIXED_POINT_WEIGHT_BITS
    fraction, exponent = math.frexp(1 / math.prod(window.ksize))
    fl = min(bits - exponent, _FIXED_POINT_WEIGHT_FL)
    weight = math.ldexp(round(math.ldexp(fraction, exponent + fl)), -fl)
    requantize = CoreRequantizer(0, weight * x.scale / y.scale, y)
    return lambda image: channel_first(requantize(np.ascontiguousarray(_sums(window, image))))


@exact_kernel("mean_in_a_shader")
def mean_in_a_shader(job: Job, target: Target) -> Compute:
    x, y = job.op.input(0).spec, job.op.output.spec
    axes = tuple(~axis for axis in job.op.params.get("axis", (0, 1)))
    zeros, (gain, offset) = np.float32(x.size // y.size) * zero_point_of(x), mean_scaling(job.op)

    def compute(centred: Array) -> Array:
        stored = centred.sum(axes, np.float64, keepdims=True).astype(np.float32) + zeros
        return round_stored(stored * gain + offset, y).reshape(y.array_shape)

    return compute


@exact_kernel("widened_mean")
def widened_mean(job: Job, target: Target) -> Compute:
    y = job.op.output.spec
    share = _ONE / np.float32(job.op.input(0).spec.size // y.size)
    return lambda x: (sum_in_turn(x.reshape(y.size, -1).T) * share).reshape(y.array_shape)


def mean_scaling(op: Node) -> tuple[np.float32, np.float32]:
    """The gain and the offset with which a shader scales a sum of unsigned bytes."""
    x, y = op.input(0).spec, op.output.spec
    count = np.float32(x.size // y.size)
    offset = zero_point_of(y) - _per_element(count * zero_point_of(x) * scale_of(x), count, y)
    return _per_element(scale_of(x), count, y), offset


def _per_element(real: np.float32, count: np.float32, y: TensorSpec) -> np.float32:
    return real * (_ONE / count) / scale_of(y)


@exact_kernel("global_average_in_a_shader")
def global_average_in_a_shader(job: Job, target: Target) -> Compute:
    x, y, _ = _parts(job)
    count = np.float32(math.prod(x.shape[:2]))
    zeros = count * zero_point_of(x)
    gain = np.float32(1 / (y.scale * float(count)))

    def compute(image: Array) -> Array:
        stored = image.sum((2, 3), np.float64, keepdims=True).astype(np.float32) + zeros
        return shader_round((stored * scale_of(x) - zeros * scale_of(x)) * gain, y)

    return compute


@exact_kernel("average_in_a_shader")
def average_in_a_shader(job: Job, target: Target) -> Compute:
    x, y, window = _parts(job)
    gain = scale_of(x) / (np.float32(math.prod(window.ksize)) * scale_of(y))
    return lambda x: channel_first(shader_round(_sums(window, x).astype(np.float32) * gain, y))


@exact_kernel("average_without_padding")
def average_without_padding(job: Job, target: Target) -> Compute:
    x, y, window = _parts(job)
    counts = _sums(window, np.ones((1, 1, *x.array_shape[2:]))).astype(np.float32)
    gain = scale_of(x) / scale_of(y) / counts
    truncates = (*window.ksize, *window.stride) == (3, 3, 1, 1)

    def compute(image: Array) -> Array:
        stored = _sums(window, image).astype(np.float32) * gain + zero_point_of(y)
        return channel_first(round_stored(np.floor(stored) if truncates else stored, y))

    return compute
