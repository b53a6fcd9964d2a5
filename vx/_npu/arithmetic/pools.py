"""The arithmetic of pools and means."""

from vx._core.program import Node
from vx._npu import windows
from vx._npu.arithmetic.table import NN, SH, row
from vx._npu.chips import Target
from vx._npu.jobs import Job, Stage
from vx._npu.kinds import Kind
from vx._npu.predicates import (
    all_asymmetric_8bit,
    all_fixed_point,
    is_asymmetric_8bit,
    is_average_pool,
    is_fixed_int16,
    is_max_pool,
    is_mean,
    keeps_grid,
    skips_padding,
)

_LONGEST_EXACT_SUM = 2**9  # of int16 values, in float32


def _is_8bit_average(op: Node) -> bool:
    return (is_average_pool(op) or is_mean(op)) and all_asymmetric_8bit(op)


@row(NN, Kind.POOL, Kind.REDUCE, fuses=Stage.RELU)
def average_as_convolution(job: Job, target: Target) -> object:
    return _is_8bit_average(job.op) and windows.average_suits_core(job.op, target)


@row(NN, Kind.POOL, Kind.REDUCE, fuses=Stage.RELU, approximate=True)
def rectified_average_to_another_type(job: Job, target: Target) -> object:
    op = job.op
    is_average = (is_average_pool(op) or is_mean(op)) and is_asymmetric_8bit(op.input(0))
    return job.epilogue.relu and is_average and windows.average_suits_core(op, target)


@row(SH, Kind.POOL, Kind.REDUCE)
def mean_in_a_shader(job: Job, target: Target) -> object:
    return _is_8bit_average(job.op) and windows.is_shader_mean(job.op)


@row(SH, Kind.POOL)
def global_average_in_a_shader(job: Job, target: Target) -> object:
    return _is_8bit_average(job.op) and windows.is_global(job.op)


@row(SH, Kind.POOL)
def average_in_a_shader(job: Job, target: Target) -> object:
    return _is_8bit_average(job.op) and not skips_padding(job.op)


@row(SH, Kind.POOL)
def average_without_padding(job: Job, target: Target) -> object:
    return _is_8bit_average(job.op)


@row(None, Kind.POOL)
def fixed_point_average(job: Job, target: Target) -> object:
    op = job.op
    on_core = all_fixed_point(op) and (target.int16_on_core or not is_fixed_int16(op.output))
    return on_core and is_average_pool(op) and windows.average_suits_core(op, target)


@row(None, Kind.POOL)
def max_pool(job: Job, target: Target) -> object:
    return is_max_pool(job.op) and keeps_grid(job.op)


@row(None, Kind.REDUCE)
def widened_mean(job: Job, target: Target) -> object:
    """A stream processor adds in an order of its own, which shows only in a long sum."""
    op = job.op
    is_short = op.input(0).spec.size // op.output.spec.size <= _LONGEST_EXACT_SUM
    is_measured = job.is_widened and is_mean(op) and sorted(op.params["axis"]) in ([0], [0, 1])
    return is_measured and (is_short or not target.has_stream_processor)
