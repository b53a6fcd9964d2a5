"""The arithmetic of Softmax and LayerNormalization, whose bits depend on the order of a sum."""

import math

from vx._core.program import Node
from vx._core.types import DataType
from vx._npu.arithmetic.table import SH, row
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import is_native_integer

_LONGEST_LINE = 4096


def _has_measured_lines(op: Node) -> bool:
    """Whether the input is computed, and is shaped as in some probe."""
    x = op.input(0)
    length = x.spec.shape[op.params["axis"]]
    return x.data is None and x.spec.rank <= 4 and 2 <= length <= _LONGEST_LINE


@row(SH, Kind.SOFTMAX)
def softmax(job: Job, target: Target) -> object:
    return is_measured_softmax(job.op)


def is_measured_softmax(op: Node) -> bool:
    x, y = op.input(0).spec, op.output.spec
    is_quantized = is_native_integer(op.output) and 1e-5 <= y.scale <= 0.1
    return (
        is_native_integer(op.input(0))
        and (is_quantized or y.datatype is DataType.FLOAT32)
        and 1e-5 <= x.scale * op.params["beta"] <= 100
        and _has_measured_lines(op)
    )


@row(SH, Kind.LAYER_NORM)
def layer_normalization(job: Job, target: Target) -> object:
    """A quantized one is this too, since vx runs it between conversions."""
    op = job.op
    datatypes = {value.spec.datatype for value in (*op.inputs, op.output) if value}
    axis = op.params["axis"]
    is_innermost = math.prod(op.output.spec.shape[:axis]) == 1
    in_a_shader = axis == (1 if target.has_stream_processor else 0)
    return (
        datatypes == {DataType.FLOAT32} and is_innermost and in_a_shader and _has_measured_lines(op)
    )
