"""The arithmetic of layers with weights."""

from vx._core.program import Node
from vx._npu import windows
from vx._npu.arithmetic.table import NN, SH, row
from vx._npu.chips import Target
from vx._npu.jobs import Job, Stage
from vx._npu.kinds import ANCHORS, Kind
from vx._npu.per_channel import Route, has_certain_route, route_of
from vx._npu.predicates import (
    all_fixed_point,
    is_asymmetric_8bit,
    is_fixed_int16,
    is_native_integer,
)

_LAYER_STAGES = Stage.BIAS_OFFSET | Stage.RELU


@row(NN, *ANCHORS, fuses=_LAYER_STAGES)
def convolution(job: Job, target: Target) -> object:
    return windows.is_per_tensor_on_core(job.op)


@row(NN, *ANCHORS, fuses=_LAYER_STAGES)
def per_channel_on_the_core(job: Job, target: Target) -> object:
    is_usual = windows.is_per_channel_8bit(job.op) and windows.suits_core(job.op)
    return target.per_channel_on_core and is_usual


@row(SH, *ANCHORS, fuses=_LAYER_STAGES)
def per_channel_in_a_shader(job: Job, target: Target) -> object:
    return _takes(Route.SHADER, job.op, target)


@row(NN, *ANCHORS, fuses=_LAYER_STAGES)
def per_channel_with_merged_scales(job: Job, target: Target) -> object:
    return _takes(Route.MERGED, job.op, target) and windows.suits_core(job.op)


@row(NN, *ANCHORS, fuses=Stage.BIAS_OFFSET)
def per_channel_through_float16(job: Job, target: Target) -> object:
    return _takes(Route.FLOAT16, job.op, target) and windows.suits_core(job.op)


@row(SH, Kind.CONV2D, fuses=Stage.RELU)
def int16_convolution_in_a_shader(job: Job, target: Target) -> object:
    op = job.op
    is_int16 = is_fixed_int16(op.input(0), op.input(1), op.output)
    return is_int16 and not target.int16_on_core and windows.suits_core(op)


@row(NN, *ANCHORS, fuses=_LAYER_STAGES)
def fixed_point_convolution(job: Job, target: Target) -> object:
    op = job.op
    if is_fixed_int16(op.input(0), op.input(1)):
        return target.int16_on_core and is_native_integer(op.output) and windows.suits_core(op)
    return all_fixed_point(op) and windows.suits_core(op)


@row(NN, Kind.CONV2D, fuses=_LAYER_STAGES | Stage.RESIDUAL)
def convolution_and_add(job: Job, target: Target) -> object:
    y = job.op.output
    return job.epilogue.residual and (
        y.spec.datatype.bits == 8 or (target.has_stream_processor and is_fixed_int16(y))
    )


@row(NN, Kind.CONV2D, fuses=Stage.BIAS_OFFSET | Stage.SLOPES)
def convolution_with_slopes(job: Job, target: Target) -> object:
    return job.epilogue.slopes and is_asymmetric_8bit(job.op.output)


@row(None, Kind.DECONVOLUTION)
def transposed_convolution(job: Job, target: Target) -> object:
    op = job.op
    is_per_channel = windows.is_per_channel_8bit(op) and has_certain_route(op, target)
    is_usual = windows.is_per_tensor_on_core(op) or is_per_channel
    return is_usual and op.params["group"] == 1 and tuple(op.params["stride"]) in ((1, 1), (2, 2))


def _takes(route: Route, op: Node, target: Target) -> bool:
    is_usual = windows.is_per_channel_8bit(op)
    return is_usual and route_of(op, target) is route and has_certain_route(op, target)
