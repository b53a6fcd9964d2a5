"""The driver's fusions that change results.

An anchor takes in the op that alone reads it, and rounds once, straight to that op's output. It
can take in several in turn:

    CONV2D ─ ADD(constant) ─ RELU ─ DATACONVERT     becomes     CONV2D + bias offset + relu

Where the driver may fuse in a way that is not reproduced, the jobs are marked as unmodelled.
"""

import itertools
from dataclasses import replace

import numpy as np

from vx._core.program import Node
from vx._core.spec import is_per_channel
from vx._core.types import DataType
from vx._npu.arithmetic.elementwise import has_channel_slopes
from vx._npu.chips import Target
from vx._npu.folding import fold_constant, merge_batch_norm, would_fold
from vx._npu.grouping import Grouping
from vx._npu.jobs import Engine, Job, Slopes
from vx._npu.kinds import ANCHORS, CURVES, DECOMPOSED, ROUNDING, SEE_THROUGH, SLOPED, SUMS, Kind
from vx._npu.per_channel import Route, ends_in_a_shader, route_of
from vx._npu.predicates import (
    all_asymmetric_8bit,
    all_fixed_point,
    is_batch_norm,
    is_batched_fully_connected,
    is_foldable,
    is_max_pool,
    is_native_integer,
    is_reshape,
    keeps_grid,
)
from vx._npu.sums import SumPlacer
from vx._npu.views import joins_in_place
from vx._npu.windows import spans_of, window_of


def fuse(grouping: Grouping) -> None:
    """Offer each node, in running order, to the job before it."""
    sums = SumPlacer(grouping)
    for node in grouping.program.nodes:
        source = grouping.sole_source(node)
        if _is_dilated_in_a_shader(node, grouping.target):
            grouping.mark_unmodelled(grouping.job_of(node))
        elif source and _is_widened(grouping, source, node):
            grouping.update(replace(grouping.job_of(node), is_widened=True))
        elif source and _is_unmodelled_pair(grouping, source, node):
            grouping.mark_unmodelled(source, grouping.job_of(node))
        elif source and node.kind in ROUNDING:
            _fuse_rounding(grouping, source, node)
        elif source and node.kind in SLOPED and grouping.target.slopes_on_core:
            _fuse_slopes(grouping, source, node)
        elif source and node.kind == Kind.RELU6 and _is_float32_layer(source.op, node):
            # Only for the simulator's speed: no bit changes.
            grouping.fuse(source, node, replace(source.epilogue, relu=True, ceiling=6))
        elif source and would_fold(source, node):
            fold_constant(grouping, source, node)
        elif source and is_batch_norm(source.op, node):
            merge_batch_norm(grouping, source, node)
        elif source and _streams_into_curve(source, node, grouping.target):
            grouping.update(replace(source, feeds_stream=True))
        elif node.kind == Kind.MULTIPLY and node.input(0) is node.input(1):
            grouping.mark_unmodelled(grouping.job_of(node))  # a Square, on the tensor processor
        elif node.kind == Kind.MULTIPLY:
            _doubt_gates(grouping, node)
        elif _averages(node) and _is_pair_in_a_shader(node, grouping.target):
            grouping.mark_unmodelled(grouping.job_of(node))
        elif node.kind in SUMS:
            sums.place(node)


def _is_widened(grouping: Grouping, source: Job, node: Node) -> bool:
    first, y = source.op, node.outputs[0]
    if not (y and y.is_transient and y.spec.datatype is DataType.FLOAT32):
        return False
    readers = grouping.program.consumers(y)
    ends = [first.input(0), *(reader.outputs[0] for reader in readers)]
    return {op.kind for op in (first, *readers)} == {Kind.DATACONVERT} and is_native_integer(*ends)


def _is_unmodelled_pair(grouping: Grouping, source: Job, node: Node) -> bool:
    """Whether the driver merges the two, or might, in a way that is not reproduced."""
    kind = source.op.kind
    if node.kind in ROUNDING and all_fixed_point(node):
        is_known = kind in ANCHORS and node.kind == Kind.RELU
        return not is_known and node.input(0).spec.scale != node.output.spec.scale
    if kind in DECOMPOSED:
        if node.kind in SLOPED:
            return grouping.target.slopes_on_core is not False
        return is_foldable(node) or (node.kind in ROUNDING and _requantizes(node))
    if _averages(source.op) and _averages(node):
        return True
    if kind == node.kind == Kind.DATACONVERT:
        return _may_merge_conversions(source.op, node)
    converted = len(source.nodes) > 1 and source.nodes[-1].kind == Kind.DATACONVERT
    has_rounded = converted or source.epilogue.slopes is not None
    return has_rounded and node.kind == Kind.DATACONVERT and _requantizes(node)


def _fuse_rounding(grouping: Grouping, source: Job, node: Node) -> None:
    """Let an anchor round straight to the output of a Relu or a DataConvert."""
    anchor: Job | None = source
    between = 0
    if _requantizes(node):  # otherwise it makes no difference which of them does the work
        while anchor and _is_see_through(anchor) and not _takes_rounding(grouping, anchor, node):
            anchor, between = grouping.sole_source(anchor.op), between + 1
    if not (anchor and _takes_rounding(grouping, anchor, node)):
        return
    epilogue = replace(anchor.epilogue, relu=True) if node.kind == Kind.RELU else anchor.epilogue
    if not between:
        is_doubtful = _requantizes(node) and _follows_space_to_depth(grouping, anchor.op)
        grouping.fuse(anchor, node, epilogue)
        if is_doubtful and grouping.target.adds_on_core:
            grouping.mark_unmodelled(grouping.job_of(node))
    elif between == 1 and anchor.op.kind == Kind.CONV2D and _is_known_crossing(source.op, node):
        grouping.fuse_across(anchor, source, node, epilogue)
    else:
        grouping.mark_unmodelled(anchor, grouping.job_of(node))


def _is_see_through(job: Job) -> bool:
    return job.op.kind in SEE_THROUGH and keeps_grid(job.op)


def _takes_rounding(grouping: Grouping, anchor: Job, node: Node) -> bool:
    op, epilogue = anchor.op, anchor.epilogue
    if op.kind not in ANCHORS and anchor.engine is not Engine.CORE:
        return False
    if epilogue.residual:
        is_open = grouping.target.adder_takes_relu and not epilogue.relu
        return node.kind == Kind.RELU and op.kind == Kind.CONV2D and is_open
    if is_batched_fully_connected(op):
        return False
    if node.kind == Kind.RELU:
        return not _is_activated(anchor) and not ends_in_a_shader(op, grouping.target)
    if anchor.as_convolution and not grouping.target.sum_rescales_into_concat:
        readers = grouping.program.consumers(node.output)
        return all_asymmetric_8bit(node) and not any(map(joins_in_place, readers))
    if epilogue.bias_offset is not None and route_of(op, grouping.target) is Route.FLOAT16:
        return False
    return all_asymmetric_8bit(node)


def _is_known_crossing(between: Node, node: Node) -> bool:
    """Whether the driver is known to move `node` in front of `between`."""
    if node.kind == Kind.RELU and is_max_pool(between):
        return window_of(between) == ((2, 2), (2, 2), (0, 0, 0, 0))
    return is_reshape(between)


def _fuse_slopes(grouping: Grouping, source: Job, node: Node) -> None:
    """Fuse a LeakyRelu or a Prelu into the convolution before it."""
    anchor: Job | None = source
    while anchor and anchor.op.kind in SEE_THROUGH and not _averages(anchor.op):
        anchor = grouping.sole_source(anchor.op)
    if not anchor or anchor.engine is not Engine.CORE:
        return
    op, epilogue = anchor.op, anchor.epilogue
    if epilogue.relu or epilogue.residual:
        return
    if node.kind == Kind.PRELU and _refuses_prelu(grouping, op):
        return
    slopes = _find_slopes(node)
    if anchor is source and op.kind == Kind.CONV2D and slopes and not epilogue.slopes:
        grouping.fuse(anchor, node, replace(epilogue, slopes=slopes))
    else:
        grouping.mark_unmodelled(anchor, grouping.job_of(node))


def _find_slopes(node: Node) -> Slopes | None:
    x = node.input(0).spec
    if node.kind == Kind.LEAKY_RELU:
        ratio = np.array([node.params["leaky_ratio"]], np.float32)
        return Slopes(ratio, x) if all_asymmetric_8bit(node) else None
    alpha = node.input(1)
    if alpha.data is None or not has_channel_slopes(node):
        return None
    return Slopes(alpha.spec.dequantize(alpha.data).ravel(), x)


def _doubt_gates(grouping: Grouping, node: Node) -> None:
    """The driver may merge `x * gate(x)`. Where the gate is a Sigmoid, a workaround already has."""
    for x, gate in itertools.permutations((node.input(0), node.input(1))):
        job = grouping.sole_producer(gate)
        if job and job.op.inputs == (x,) and job.op.kind in (Kind.SIGMOID, Kind.HARD_SIGMOID):
            grouping.mark_unmodelled(job, grouping.job_of(node))


def _streams_into_curve(source: Job, node: Node, target: Target) -> bool:
    is_curve = node.kind in (*CURVES, Kind.GELU) and all_asymmetric_8bit(node)
    is_plain = source.op.kind == Kind.CONV2D and not is_per_channel(source.op.input(1).spec)
    return is_curve and is_plain and target.has_stream_processor


def _requantizes(node: Node) -> bool:
    return all_asymmetric_8bit(node) and not keeps_grid(node)


def _may_merge_conversions(first: Node, second: Node) -> bool:
    """Whether both convert, and one rescales. The driver may then skip the tensor between."""
    both_convert = not keeps_grid(first) and not keeps_grid(second)
    return both_convert and (_requantizes(first) or _requantizes(second))


def _averages(op: Node) -> bool:
    """Whether it is a pool or a reduction that may run as a convolution."""
    return op.kind in (Kind.POOL, Kind.REDUCE) and "MAX" not in op.params["type"]


def _is_pair_in_a_shader(average: Node, target: Target) -> bool:
    """Whether it becomes the kernel, 2 wide and 1 high, that the 16-bit cores hand to a shader."""
    return target.multiplier_bits == 16 and window_of(average)[0] == (2, 1)


def _is_dilated_in_a_shader(node: Node, target: Target) -> bool:
    """Whether the 16-bit cores hand it to a shader, for a wide window with unequal gaps."""
    if node.kind != Kind.CONV2D or len(set(node.params["dilation"])) == 1:
        return False
    return target.multiplier_bits == 16 and max(spans_of(node)) > target.longest_pool_side


def _refuses_prelu(grouping: Grouping, op: Node) -> bool:
    """Whether the layer has per-channel weights, or a SpaceToDepth is merged into it."""
    is_merged = _follows_space_to_depth(grouping, op)
    return is_merged or (op.kind in ANCHORS and is_per_channel(op.input(1).spec))


def _follows_space_to_depth(grouping: Grouping, op: Node) -> bool:
    source = grouping.sole_source(op) if op.kind in ANCHORS else None
    return source is not None and source.op.kind == Kind.SPACE2DEPTH


def _is_float32_layer(op: Node, after: Node) -> bool:
    values = (op.input(0), op.output, after.output) if op.kind in ANCHORS else ()
    return {value.spec.datatype for value in values} == {DataType.FLOAT32}


def _is_activated(job: Job) -> bool:
    return job.epilogue.relu or job.epilogue.slopes is not None
