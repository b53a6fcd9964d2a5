"""The arithmetic of sums, products and extremes."""

from vx._core.program import Node
from vx._npu.arithmetic.table import NN, SH, row
from vx._npu.chips import Target
from vx._npu.jobs import Job, Stage
from vx._npu.kinds import SUMS, Kind
from vx._npu.predicates import (
    all_asymmetric_8bit,
    all_fixed_point,
    all_native_integers,
    constants,
    is_asymmetric_8bit,
    is_fixed_int16,
    is_native_integer,
)

_GREATEST_EXTREME_GAIN = 128  # from 256 on, the shader's shifted zero point can overflow


@row(NN, *SUMS, fuses=Stage.RESIDUAL)
def add_on_the_core(job: Job, target: Target) -> object:
    return job.epilogue.residual


@row(NN, *SUMS, fuses=Stage.RELU)
def add_as_convolution(job: Job, target: Target) -> object:
    return job.as_convolution and job.op.output.spec.datatype.is_integer


@row(None, *SUMS)
def int16_add(job: Job, target: Target) -> object:
    """The driver takes the core or a shader. Both sums are exact, so the bits are the same."""
    is_int16 = is_fixed_int16(*job.op.inputs, job.op.output) and target.int16_on_core
    return is_int16 and fixed_point_add(job, target)


@row(SH, *SUMS)
def add_in_a_shader(job: Job, target: Target) -> object:
    return all_native_integers(job.op)


@row(None, *SUMS)
def fixed_point_add(job: Job, target: Target) -> object:
    ratio = job.op.input(0).spec.scale / job.op.input(1).spec.scale
    return all_fixed_point(job.op) and not target.adds_on_core and 1 / 16 <= ratio <= 16


@row(None, Kind.MULTIPLY, fuses=Stage.BIAS_OFFSET)
def batch_norm(job: Job, target: Target) -> object:
    is_merged = job.epilogue.bias_offset is not None and job.op.params["scale"] == 1
    return is_merged and all_asymmetric_8bit(job.op) and job.op.output.spec.shape[3] == 1


@row(None, Kind.BATCH_NORM)
def batch_norm_of_statistics(job: Job, target: Target) -> object:
    x, *statistics = job.op.inputs
    are_given = all(s and s.data is not None and s.data.dtype == "float32" for s in statistics)
    is_alike = is_asymmetric_8bit(x, job.op.output) or is_fixed_int16(x, job.op.output)
    return are_given and is_alike and job.op.output.spec.shape[3:] == (1,)


@row(SH, Kind.MULTIPLY)
def multiply(job: Job, target: Target) -> object:
    op = job.op
    return (
        is_asymmetric_8bit(*op.inputs) and is_native_integer(op.output) and op.params["scale"] == 1
    )


@row(SH, Kind.MULTIPLY)
def int16_multiply(job: Job, target: Target) -> object:
    return is_fixed_int16(*job.op.inputs, job.op.output) and job.op.params["scale"] == 1


@row(SH, Kind.MULTIPLY, approximate=True)
def scaled_multiply(job: Job, target: Target) -> object:
    return all_asymmetric_8bit(job.op)


@row(SH, Kind.MAXIMUM, Kind.MINIMUM)
def extreme(job: Job, target: Target) -> object:
    op, most = job.op, _GREATEST_EXTREME_GAIN
    gains = [op.input(index).spec.scale / op.output.spec.scale for index in (0, 1)]
    is_measured = op.output.spec.rank <= 4 and all(1 / most <= gain <= most for gain in gains)
    return all_asymmetric_8bit(op) and is_measured and len(constants(op.inputs)) < 2


@row(SH, Kind.PRELU)
def prelu(job: Job, target: Target) -> object:
    return has_channel_slopes(job.op)


def has_channel_slopes(op: Node) -> bool:
    """Whether an 8-bit Prelu has one constant slope for each channel."""
    x, alpha = op.input(0), op.input(1)
    by_channel = x.spec.rank == 4 and alpha.spec.shape == (1, 1, x.spec.shape[2], 1)
    return by_channel and alpha.data is not None and all_asymmetric_8bit(op)
