"""The arithmetic of chips with a stream processor in place of the tensor processor.

Their convolution core takes over the rest of its work. These rows name no engine, since unlike the
core's other jobs they take no later op in.
"""

import functools
from collections.abc import Callable

from vx._core.program import Node
from vx._core.types import DataType
from vx._npu import windows
from vx._npu.arithmetic.activations import is_plain_clip
from vx._npu.arithmetic.elementwise import has_channel_slopes
from vx._npu.arithmetic.normalization import is_measured_softmax
from vx._npu.arithmetic.table import Condition, row
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import CURVES, RESCALING_MOVES, SAMPLED_CURVES, SUMS, Kind
from vx._npu.predicates import (
    all_fixed_point,
    all_native_integers,
    constants,
    is_asymmetric_8bit,
    is_average_pool,
    is_mean,
    is_native_integer,
    keeps_grid,
)


def _stream_row(*kinds: str) -> Callable[[Callable[[Node], object]], Condition]:
    """Add a row for ops on native integers, with nothing fused into them."""

    def add(applies: Callable[[Node], object]) -> Condition:
        @functools.wraps(applies)
        def condition(job: Job, target: Target) -> object:
            is_usual = target.has_stream_processor and all_native_integers(job.op)
            return is_usual and not job.as_convolution and applies(job.op)

        return row(None, *kinds)(condition)

    return add


@_stream_row(Kind.PRELU)
def prelu_on_the_core(op: Node) -> object:
    return has_channel_slopes(op)


@_stream_row(*RESCALING_MOVES)
def rescale_on_the_core(op: Node) -> object:
    return not (keeps_grid(op) or all_fixed_point(op))


@row(None, Kind.DATACONVERT)
def dequantize_on_the_core(job: Job, target: Target) -> object:
    x, y = job.op.input(0), job.op.output.spec
    return target.has_stream_processor and is_native_integer(x) and y.datatype is DataType.FLOAT32


@_stream_row(*CURVES, Kind.GELU)
def curve_of_every_byte(op: Node) -> object:
    return is_asymmetric_8bit(op.input(0))


@_stream_row(*CURVES, Kind.GELU, Kind.RELU, Kind.LEAKY_RELU)
def curve_on_the_core(op: Node) -> object:
    return True


@_stream_row(*SAMPLED_CURVES)
def clamped_line(op: Node) -> object:
    return not is_plain_clip(op)


@_stream_row(Kind.MULTIPLY)
def multiply_on_the_core(op: Node) -> object:
    a, b = op.input(0), op.input(1)
    is_pair = _has_one_shape(op) and a.spec.shape == b.spec.shape and a is not b
    return is_pair and op.params["scale"] == 1


@_stream_row(*SUMS, Kind.MAXIMUM, Kind.MINIMUM, Kind.MULTIPLY)
def stream_pair(op: Node) -> object:
    """A sum or a product comes here if the core does not take it."""
    return _has_one_shape(op) and op.params.get("scale", 1) == 1


@_stream_row(*SUMS, Kind.MULTIPLY)
def stream_with_a_number(op: Node) -> object:
    return op.params.get("scale", 1) == 1 and [x.size for x in constants(op.inputs)] == [1]


@_stream_row(*SUMS, Kind.MULTIPLY)
def stream_broadcast(op: Node) -> object:
    """One operand has the result's shape. Other ways to broadcast the second go to a shader."""
    y = (*op.output.spec.shape, 1, 1, 1)[:4]
    shapes = {(*op.input(index).spec.shape, 1, 1, 1)[:4] for index in (0, 1)}
    if op.params.get("scale", 1) != 1 or op.output.spec.rank > 4 or len(shapes - {y}) != 1:
        return False
    (small,) = shapes - {y}
    axes = {axis for axis in range(4) if small[axis] != y[axis]}
    return y in shapes and 3 not in axes and axes != {0, 2} and (axes != {1} or y[2] == 1)


@_stream_row(Kind.REDUCE, Kind.POOL)
def stream_mean(op: Node) -> object:
    x = op.input(0).spec
    if not is_asymmetric_8bit(op.input(0)):
        return False
    if op.kind == Kind.POOL:
        return is_average_pool(op) and windows.is_shader_mean(op)
    axes = sorted(op.params["axis"])
    is_line = len(axes) == 1 and _streams_along(op, axes[0]) and (x.rank, axes[0]) != (3, 0)
    return is_mean(op) and (is_line or axes == [0, 1])


@row(None, Kind.SOFTMAX)
def stream_softmax(job: Job, target: Target) -> object:
    op = job.op
    is_streamed = target.has_stream_processor and _streams_along(op, op.params["axis"])
    return is_streamed and is_measured_softmax(op)


def _streams_along(op: Node, axis: int) -> bool:
    """Whether the stream processor takes the lines along that axis. A shader takes the others."""
    width, _, channels = (*op.input(0).spec.shape, 1, 1)[:3]
    return axis in (0, 2) or (axis == 1 and 1 in (width, channels))


def _has_one_shape(op: Node) -> bool:
    shapes = {(*op.input(index).spec.shape, 1, 1, 1)[:4] for index in (0, 1)}
    return len(shapes) == 1 and op.output.spec.rank <= 4 and len(constants(op.inputs)) < 2
