"""The arithmetic of activations."""

import math

from vx._core.program import Node
from vx._npu.arithmetic.table import SH, TP, row
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import CURVES, SAMPLED_CURVES, Kind
from vx._npu.predicates import all_asymmetric_8bit, all_fixed_point, is_fixed_int16
from vx._npu.ranges import TABLE_STEP
from vx._npu.tensor_processor import has_certain_table, suits_tensor_processor

_FINEST_INT16 = 2.0**-15  # a finer one goes to a shader


@row(TP, *CURVES)
def curve_from_a_table(job: Job, target: Target) -> object:
    is_faint = all_asymmetric_8bit(job.op) and job.op.output.spec.scale < 2 * TABLE_STEP
    return not is_faint and _is_tabulated(job.op, target) and has_certain_table(job.op, target)


@row(TP, Kind.GELU)
def gelu_from_a_table(job: Job, target: Target) -> object:
    return _is_tabulated(job.op, target) and has_certain_table(job.op, target)


@row(TP, *SAMPLED_CURVES)
def curve_from_two_tables(job: Job, target: Target) -> object:
    return _is_tabulated(job.op, target) and has_certain_table(job.op, target)


@row(TP, *CURVES, Kind.GELU, *SAMPLED_CURVES, approximate=True)
def curve_with_a_doubtful_knot(job: Job, target: Target) -> object:
    return _is_tabulated(job.op, target)


def _is_tabulated(op: Node, target: Target) -> bool:
    """Whether a curve gets a table."""
    x, y = op.input(0), op.output
    if target.has_stream_processor or not suits_tensor_processor(op) or is_plain_clip(op):
        return False
    if any(is_fixed_int16(edge) and edge.spec.scale < _FINEST_INT16 for edge in (x, y)):
        return False
    if is_fixed_int16(x):
        return op.kind not in SAMPLED_CURVES
    if all_asymmetric_8bit(op) and y.spec.scale < TABLE_STEP:
        return False
    # With finer steps, it shows that a knot below 2^-14 is lost.
    has_measured_scales = all(1e-3 <= edge.spec.scale <= 10 for edge in (x, y))
    return op.kind in CURVES or (x.data is None and has_measured_scales)


def is_plain_clip(op: Node) -> bool:
    """Whether it is a Clip with no maximum, of which ovxlib makes a Relu or a copy."""
    is_open = op.kind == Kind.CLIP and op.params["max"] == math.inf
    return is_open and op.params["min"] in (0, -math.inf)


@row(TP, Kind.RELU, Kind.LEAKY_RELU)
def rectifier_from_a_table(job: Job, target: Target) -> object:
    is_shift = job.op.kind == Kind.RELU and all_fixed_point(job.op)
    return suits_tensor_processor(job.op) and not is_shift


@row(SH, *SAMPLED_CURVES, Kind.PRELU)
def widened_line(job: Job, target: Target) -> object:
    return job.is_widened and job.op.output.spec.rank <= 4
