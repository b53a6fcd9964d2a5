"""The arithmetic of a product of two computed matrices. With a constant one, it is a layer."""

import math

from vx._core.program import Node
from vx._npu.arithmetic.table import NN, SH, row
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import all_asymmetric_8bit, centred_limits, constants, is_fixed_int16

_LONGEST_SIDE = 1024
_TALLEST_STACK = 16
_LEAST_GAIN = 2**-16


def _has_measured_shapes(op: Node) -> bool:
    a, b = op.input(0).spec, op.input(1).spec
    return (
        not constants(op.inputs)
        and a.rank <= 4
        and a.shape[2:] == b.shape[2:]
        and math.prod(a.shape[2:]) <= _TALLEST_STACK
        and max(*a.shape[:2], *b.shape[:2]) <= _LONGEST_SIDE
    )


def _is_measured(op: Node) -> bool:
    a, b, y = op.input(0).spec, op.input(1).spec, op.output.spec
    if not (all_asymmetric_8bit(op) and _has_measured_shapes(op)):
        return False
    peak_a, peak_b = (max(map(abs, centred_limits(x))) for x in (a, b))
    fits_float32 = a.shape[op.params["transpose"][0]] * peak_a * peak_b <= 2**24
    return fits_float32 and _LEAST_GAIN <= a.scale * b.scale / y.scale <= 1


def _is_measured_int16(op: Node) -> bool:
    return is_fixed_int16(*op.inputs, op.output) and _has_measured_shapes(op)


@row(NN, Kind.MATRIXMUL)
def matmul_on_the_core(job: Job, target: Target) -> object:
    """One job, which takes in a DataConvert as a convolution does."""
    return stacked_matmul(job, target) and math.prod(job.op.output.spec.shape[2:]) == 1


@row(None, Kind.MATRIXMUL)
def stacked_matmul(job: Job, target: Target) -> object:
    """A shader and the core take turns, a matrix at a time, and nothing is fused.

    The cores that have an adder are also those that take computed weights.
    """
    return target.adds_on_core and _is_measured(job.op)


@row(SH, Kind.MATRIXMUL)
def matmul_in_a_shader(job: Job, target: Target) -> object:
    """With `b` transposed, the driver is wrong on sums of 4, 12, 20 and so on."""
    op = job.op
    swap_a, swap_b = op.params["transpose"]
    return _is_measured(op) and not swap_a and not (swap_b and op.input(0).spec.shape[0] % 8 == 4)


@row(SH, Kind.MATRIXMUL, approximate=True)
def matmul_of_a_transpose(job: Job, target: Target) -> object:
    """This shader shortens its multiplier in a way that is not known."""
    return job.op.params["transpose"][0] and _is_measured(job.op)


@row(None, Kind.MATRIXMUL)
def int16_matmul_in_one_sum(job: Job, target: Target) -> object:
    return target.has_stream_processor and _is_measured_int16(job.op)


@row(SH, Kind.MATRIXMUL)
def int16_matmul_in_a_shader(job: Job, target: Target) -> object:
    return _is_measured_int16(job.op) and not any(job.op.params["transpose"])
