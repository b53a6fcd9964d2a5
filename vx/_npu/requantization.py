"""The multipliers that take an integer accumulator to a job's output."""

import math
from dataclasses import replace

import numpy as np

from vx._core.program import Node
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.curves import round_away
from vx._npu.jobs import Engine, Float16Scaling, Job, Requantization
from vx._npu.kinds import ANCHORS, Kind
from vx._npu.per_channel import Route, merge_scales, reach_of, route_of
from vx._npu.predicates import is_asymmetric_8bit, unsigned_zero_point
from vx._npu.ranges import LEAST_REACH
from vx._npu.windows import window_of

AVERAGE_WEIGHT = 255
"""Every tap of the convolution that the driver makes of an average."""
FLOAT16_SHIFT = np.float32(2**-16)
"""What the core multiplies sums by, so that any int32 fits a float16."""
_FLOAT32_BITS = 24
_FLOAT16 = np.finfo(np.float16)


def find_requantization(job: Job, target: Target) -> Requantization | None:
    """The requantization of a job that runs as an integer convolution, else None."""
    op = job.op
    if op.kind in ANCHORS:
        is_integer = op.input(0).spec.datatype.is_integer and op.output.spec.datatype.is_integer
        if not is_integer:
            return None
        found = _of_layer(job, target)
        return replace(found, engine=Engine.STREAM) if job.feeds_stream else found
    if job.as_convolution:
        return _on_core(op, sum_weight_scale(op), target)
    if job.engine is Engine.CORE and op.kind in (Kind.POOL, Kind.REDUCE):
        count = math.prod(window_of(op)[0])
        return _on_core(op, np.float32(1 / count) / np.float32(AVERAGE_WEIGHT), target)
    return None


def sum_weight_scale(op: Node) -> np.float32:
    """The scale of the two weights with which a sum runs as a convolution."""
    ratio = np.float32(op.input(1).spec.scale) / np.float32(op.input(0).spec.scale)
    span = np.float32(1) + ratio if op.kind == Kind.SUBTRACT else max(ratio, np.float32(1))
    return span / np.float32(255)


def to_float16(values: Array) -> Array:
    """Round as the NPU does, which has no infinity and no subnormals. The result is float32."""
    rounded = values.clip(-_FLOAT16.max, _FLOAT16.max).astype(np.float16)
    return np.where(np.abs(rounded) < _FLOAT16.tiny, np.float32(0), rounded.astype(np.float32))


def _of_layer(job: Job, target: Target) -> Requantization:
    """`sx * sw / sy`, as the engine that runs the layer computes it."""
    layer, route = job.op, route_of(job.op, target)
    x, w, y = layer.input(0).spec, layer.input(1).spec, layer.output.spec
    if not (w.quantization and route):
        return _on_core(layer, np.float32(w.scale), target)
    w_scales = np.array(w.quantization.scales)
    if route is Route.NATIVE:
        return Requantization(Engine.CORE, np.asarray(x.scale * w_scales / y.scale, np.float32))
    steps = np.float32(x.scale) * w_scales.astype(np.float32)
    if route is Route.MERGED:
        return _with_merged_scales(job, steps, target)
    if route is Route.FLOAT16 and is_asymmetric_8bit(layer.output):
        return _through_float16(job, steps)
    return Requantization(Engine.SHADER, steps / np.float32(y.scale))


def _with_merged_scales(job: Job, steps: Array, target: Target) -> Requantization:
    scale, weights = merge_scales(job.op.input(1))
    bias = _real_bias(job, steps) / (np.float32(job.op.input(0).spec.scale) * scale)
    # The half is added in float32, so from 2^23 on an odd bias grows by one.
    rounded = round_away(bias).astype(np.float64)
    return replace(_on_core(job.op, scale, target), operands=(weights, rounded))


def _through_float16(job: Job, steps: Array) -> Requantization:
    x_scale, y = np.float32(job.op.input(0).spec.scale), job.op.output.spec
    inverse = np.float32(1) / np.float32(y.scale)
    reach = reach_of(job.op.input(1), steps)
    gains = np.where(reach < LEAST_REACH, np.float32(0), steps / FLOAT16_SHIFT * inverse)
    offsets = _real_bias(job, steps) * inverse + np.float32(unsigned_zero_point(y))
    # The driver cancels the input's scale through the weights', which can leave one place less.
    multiplier = np.array([x_scale * (FLOAT16_SHIFT / x_scale)])
    scaling = Float16Scaling(to_float16(gains), to_float16(offsets))
    return Requantization(Engine.CORE, multiplier, scaling=scaling)


def _real_bias(job: Job, steps: Array) -> Array:
    """The bias and its offset, given the real value of one step of each channel's sums."""
    bias, offset = job.op.input(2).data, job.epilogue.bias_offset
    assert bias is not None
    total = bias.ravel() if offset is None else bias.ravel() + np.rint(offset / steps)
    return np.asarray(total.astype(np.float32) * steps)


def _on_core(op: Node, w_scale: np.float32, target: Target) -> Requantization:
    """`sx * sw / sy` in float32, cut to the width of the chip's multiplier."""
    x, y = op.input(0).spec, op.output.spec
    multiplier: Array = np.array([np.float32(x.scale) * w_scale / np.float32(y.scale)])
    dropped = _FLOAT32_BITS - (target.multiplier_bits or _FLOAT32_BITS)
    mask = np.uint32(0xFFFFFFFF << dropped & 0xFFFFFFFF)
    return Requantization(Engine.CORE, (multiplier.view(np.uint32) & mask).view(np.float32))
