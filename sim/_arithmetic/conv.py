"""Convolutions and fully connected layers, in any types."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from vx._core.program import Node
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.curves import shorten
from vx._npu.jobs import Job
from vx._npu.kinds import ANCHORS, Kind
from vx._npu.predicates import centred_limits
from vx.sim._arithmetic.accumulate import Dense, Depthwise, exact_dtype
from vx.sim._arithmetic.requantize import FloatBias, requantizer_for, round_stored
from vx.sim._registry import Compute, exact_kernel, fast_path
from vx.sim._values import from_real, subtract_zero_point
from vx.sim._windows import Geometry, channel_first, channel_last

_DOT_PRODUCT_WIDTH = 8

Layer: TypeAlias = Callable[[Array], Array]
_Finish: TypeAlias = Callable[[Job, Dense | Depthwise, Array], Layer]
"""Makes a layer of the sums of products and the bias."""


@fast_path(*ANCHORS)
def plan_layer(job: Job, target: Target) -> Compute:
    """Run the layer with its bias offset, Relu and ceiling. The job's requantization is exact."""
    return _plan(job, _requantized)


@exact_kernel("int16_convolution_in_a_shader")
def int16_convolution_in_a_shader(job: Job, target: Target) -> Compute:
    """Add up dot products in float32: of a kernel's row if depthwise, and else of eight taps."""
    op, params, y = job.op, job.op.params, job.op.output.spec
    geometry = Geometry(params["ksize"], params["stride"], params["pad"], params["dilation"])
    gain = np.float32(op.input(0).spec.scale * op.input(1).spec.scale / y.scale)

    weights, bias = (
        np.asarray(op.input(1).data, np.float64),
        np.asarray(op.input(2).data, np.float32).ravel(),
    )

    def dots(x: Array) -> Iterator[Array]:
        if multiplier := params["multiplier"]:
            taps = geometry.windows(channel_last(x).repeat(multiplier, -1))
            for row, kernel in enumerate(weights[0].transpose(1, 2, 0)):
                yield (taps[:, :, :, row] * kernel).sum(3)
            return
        taps = np.moveaxis(geometry.windows(channel_last(x)), -1, 3)
        taps, rows = taps.reshape(*taps.shape[:3], -1), weights.reshape(len(weights), -1)
        for start in range(0, rows.shape[1], _DOT_PRODUCT_WIDTH):
            part = slice(start, start + _DOT_PRODUCT_WIDTH)
            yield taps[..., part] @ rows[:, part].T

    def compute(x: Array, *_: Array) -> Array:
        terms = (shorten(dot, 24, np.trunc).astype(np.float32) for dot in dots(x))
        total = np.asarray(sum(terms) + bias if params["multiplier"] else sum(terms, bias))
        total = np.maximum(total, 0) if job.epilogue.relu else total
        return channel_first(round_stored(total * gain, y))

    return compute


def plan_accumulator(job: Job) -> Compute:
    """Compute only the sums and the bias, for a kernel that scales and rounds them itself."""
    return _plan(job, lambda _, accumulate, bias: lambda image: accumulate(image) + bias)


def _plan(job: Job, finish: _Finish) -> Compute:
    pack = _pack_convolution if job.op.kind == Kind.CONV2D else _pack_fully_connected
    w, b = job.op.input(1), job.op.input(2)
    if w.data is None or b.data is None:
        return lambda x, weights, bias: pack(job, finish, weights, offset_bias(job, bias))(x)
    if job.requantization and job.requantization.operands:
        weights, bias = job.requantization.operands
    else:
        weights = subtract_zero_point(w.data, w.spec)
        bias = offset_bias(job, subtract_zero_point(b.data, b.spec))
    layer = pack(job, finish, weights, bias)
    return lambda x, *_: layer(x)


def _pack_convolution(job: Job, finish: _Finish, weights: Array, bias: Array) -> Layer:
    params = job.op.params
    geometry = Geometry(params["ksize"], params["stride"], params["pad"], params["dilation"])
    accumulate = (
        Depthwise(_widen(job.op, weights[0]), geometry, params["multiplier"])
        if params["multiplier"]
        else Dense(_widen(job.op, weights), geometry)
    )
    layer = finish(job, accumulate, bias)
    return lambda x: channel_first(layer(channel_last(x)))


def _pack_fully_connected(job: Job, finish: _Finish, weights: Array, bias: Array) -> Layer:
    pointwise = Geometry((1, 1), (1, 1), (0, 0, 0, 0))
    dense = Dense(_widen(job.op, weights)[:, :, None, None], pointwise)
    layer = finish(job, dense, bias)
    return lambda x: layer(x[:, None, None]).reshape(len(x), -1)


def _widen(op: Node, weights: Array) -> Array:
    """Give the weights a type in which every partial sum is exact."""
    x = op.input(0).spec
    if x.datatype.is_float:
        return weights
    return weights.astype(exact_dtype(weights, centred_limits(x)), copy=False)


def _accumulator_scales(op: Node) -> Array:
    w = op.input(1).spec
    w_scales = w.quantization.scales if w.quantization else [1.0]
    return np.asarray(op.input(0).spec.scale * np.array(w_scales))


def offset_bias(job: Job, bias: Array) -> Array:
    offset, bias = job.epilogue.bias_offset, bias.reshape(-1)
    if offset is None:
        return bias
    return np.asarray(bias + np.rint(offset / _accumulator_scales(job.op)))


def _requantized(job: Job, accumulate: Dense | Depthwise, bias: Array) -> Layer:
    """Add the bias to the sums, and bring them to the output's type as the chip would."""
    x, y, epilogue = job.op.input(0).spec, job.op.output.spec, job.epilogue
    if job.requantization:
        requantize = requantizer_for(job, bias)
        return lambda image: accumulate(image, requantize)
    if x.datatype.is_float and y.dtype == np.float32:
        add_bias = FloatBias(bias, 1, y, epilogue.relu, epilogue.ceiling or np.inf)
        return lambda image: accumulate(image, add_bias)

    scales = _accumulator_scales(job.op).astype(np.float32)

    def in_floats(image: Array) -> Array:
        real = accumulate(image)
        real += bias
        if x.datatype.is_integer:
            real *= scales
        return from_real(np.maximum(real, 0, out=real) if epilogue.relu else real, y)

    return in_floats
