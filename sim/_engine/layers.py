"""Layers with weights."""

import numpy as np

from vx._core.program import Node
from vx._core.spec import broadcast_quantization
from vx._core.types import Array
from vx._npu.jobs import Job
from vx._npu.kinds import ANCHORS, Kind
from vx._npu.predicates import centred_limits, unsigned_zero_point
from vx._npu.schedule import job_alone
from vx.sim._arithmetic.conv import offset_bias
from vx.sim._engine.epilogues import (
    float_epilogue,
    integer_epilogue,
    long_epilogue,
)
from vx.sim._engine.lowering import Lowering, arithmetic_of, lowers
from vx.sim._engine.views import CHANNEL_LAST, FLOAT, SHORT, Declined, View, element_of, need
from vx.sim._engine.windows import POINTWISE, convolve, slide, windows_of
from vx.sim._kernels.conv import as_groups, as_phases
from vx.sim._values import subtract_zero_point
from vx.sim._windows import Geometry

_MOST_INT16_TAPS = {False: 1 << 15, True: 255}
"""For which the upper part of a sum fits 32 bits: in a dense layer, and in a depthwise one."""


@lowers(*ANCHORS)
def layer(lowering: Lowering, job: Job) -> View:
    if job.op.kind == Kind.CONV2D:
        return _convolution(lowering, job, lowering.image(job.op.input(0)))
    return _convolution(lowering, job, _as_pixels(lowering, job.op)).transpose(CHANNEL_LAST)


@lowers(Kind.FCL2)
def with_computed_weights(lowering: Lowering, job: Job) -> View:
    """As some converters write attention."""
    op, bias = job.op, job.op.input(2).data
    need(lowering.may_round_otherwise and job.epilogue.bias_offset is None)
    if bias is None or any(x and element_of(x.spec) != FLOAT for x in (*op.inputs, op.output)):
        raise Declined
    windows = windows_of(_as_pixels(lowering, op), POINTWISE, 0)
    out = float_epilogue(lowering, job, bias.ravel())
    weights = lowering.reshape(lowering.view(op.input(1)), (1, *op.input(1).spec.array_shape))
    return convolve(lowering, windows, weights, out).transpose(CHANNEL_LAST)


def _as_pixels(lowering: Lowering, op: Node) -> View:
    rows = lowering.view(op.input(0))
    return lowering.image(lowering.reshape(rows, (1, 1, *rows.shape)).transpose((0, 3, 1, 2)))


@lowers(Kind.GROUPED_CONV2D)
def grouped(lowering: Lowering, job: Job) -> View:
    groups, spec = as_groups(job.op, *_centred_constants(job.op)), job.op.output.spec
    x, y = (
        lowering.image(job.op.input(0)),
        View.new(spec.array_shape, element_of(spec), CHANNEL_LAST),
    )
    depth, channels = x.shape[1] // len(groups), y.shape[1] // len(groups)
    for index, node in enumerate(groups):
        part = _plain(lowering, node, x.along(1, index * depth, depth))
        lowering.copy(part, y.along(1, index * channels, channels))
    return y


@lowers(Kind.DECONVOLUTION)
def transposed(lowering: Lowering, job: Job) -> View:
    op, (step_w, step_h) = job.op, job.op.params["stride"]
    phases = _plain(lowering, as_phases(op, *_centred_constants(op)), lowering.image(op.input(0)))
    (batch, _, rows, columns), (width, height, channels, _) = phases.shape, op.output.spec.shape
    apart = lowering.reshape(phases, (batch, channels, step_h, step_w, rows, columns))
    pixels = apart.transpose((0, 4, 2, 5, 3, 1))
    y = lowering.reshape(pixels, (batch, rows * step_h, columns * step_w, channels))
    left, _, top, _ = op.params["pad"]
    return y.along(1, top, height).along(2, left, width).transpose((0, 3, 1, 2))


def _plain(lowering: Lowering, node: Node, x: View) -> View:
    return _convolution(lowering, job_alone(node, lowering.target), x)


def _centred_constants(op: Node) -> tuple[Array, Array]:
    w, b = op.input(1), op.input(2)
    if w.data is None or b.data is None:
        raise Declined
    bias = subtract_zero_point(b.data, b.spec).ravel()
    if w.spec.datatype.is_float:
        return subtract_zero_point(w.data, w.spec), bias
    need(w.spec.datatype.bits == op.input(0).spec.datatype.bits)
    need(w.spec.datatype.bits == 8 or element_of(w.spec) == SHORT)
    return np.subtract(w.data, broadcast_quantization(w.spec)[1], dtype=np.int16), bias


def _convolution(lowering: Lowering, job: Job, x: View) -> View:
    op, params = job.op, job.op.params
    need((element_of(op.output.spec) == FLOAT) == (x.dtype == FLOAT))
    weights, bias = _centred_constants(op)
    if job.requantization and job.requantization.operands:
        weights, bias = job.requantization.operands
    else:
        bias = offset_bias(job, bias)
    multiplier, geometry = params.get("multiplier"), POINTWISE
    if op.kind == Kind.CONV2D:
        geometry = Geometry(params["ksize"], params["stride"], params["pad"], params["dilation"])
    kernels = weights[0, :, None] if multiplier else weights.reshape(len(weights), x.shape[1], -1)
    kernels = kernels.reshape(len(kernels), -1, *geometry.ksize[::-1])
    need(len(bias) == len(kernels) == (multiplier or 0) * x.shape[1] or not multiplier)
    if multiplier and multiplier > 1:
        x = _repeat_channels(lowering, x, multiplier)
    if x.dtype == FLOAT:
        # A depthwise layer adds its taps in NumPy's order. BLAS has orders of its own.
        need(multiplier or lowering.may_round_otherwise)
        zero_point, out = 0, float_epilogue(lowering, job, bias)
    elif x.dtype == SHORT:
        need(kernels[0].size <= _MOST_INT16_TAPS[bool(multiplier)])
        need(arithmetic_of(job) != "int16_convolution_in_a_shader")
        zero_point, out = 0, long_epilogue(lowering, job, bias, 1 << (8 if multiplier else 16))
    else:
        need(job.requantization and int(kernels.max()) - int(kernels.min()) <= 255)
        kernels, zero_point = (
            kernels.astype(np.int16, copy=False),
            unsigned_zero_point(op.input(0).spec),
        )
        peaks = _peaks(kernels, centred_limits(op.input(0).spec))
        idle = kernels.sum((1, 2, 3), np.int64) * zero_point  # the bytes are not centred
        out = integer_epilogue(lowering, job, bias, peaks, idle)
    windows = windows_of(x, geometry, zero_point)
    if multiplier:
        return slide(lowering, windows, kernels[:, 0], out)
    return convolve(
        lowering, windows, kernels.transpose(CHANNEL_LAST).reshape(len(kernels), -1), out
    )


def _peaks(kernels: Array, limits: tuple[int, int]) -> Array:
    """The greatest magnitude of each channel's sum, and of any part of it."""
    rows = kernels.reshape(len(kernels), -1)
    sizes, totals = np.abs(rows).sum(1, np.int64), rows.sum(1, np.int64)
    (below, above), up, down = np.abs(limits), (sizes + totals) // 2, (sizes - totals) // 2
    return np.asarray(np.maximum(up * above + down * below, up * below + down * above))


def _repeat_channels(lowering: Lowering, x: View, times: int) -> View:
    batch, channels, height, width = x.shape
    pixels = lowering.reshape(x.transpose(CHANNEL_LAST), (batch, height, width, channels, 1))
    repeated = lowering.copied(pixels.broadcast((batch, height, width, channels, times)))
    joined = lowering.reshape(repeated, (batch, height, width, channels * times))
    return joined.transpose((0, 3, 1, 2))
