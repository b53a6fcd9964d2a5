"""Bring moves and arithmetic down to 4 axes, past which older runtimes abort."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from vx import ops
from vx._core.ir import IR, NodeOf, OpNode
from vx._core.tensor import Tensor
from vx._passes.rewriter import apply_rewrites, first_match
from vx.ops._retyping import reshaped
from vx.ops._slice import ranges_of

_MOST_AXES = 4


def limit_ranks(ir: IR) -> None:
    arithmetic = (ops.Add, ops.Div, ops.Maximum, ops.Minimum, ops.Multiply, ops.Pow, ops.Sub)
    rewrite = first_match(
        [
            ((ops.Transpose,), _transpose_by_swaps),
            ((ops.StridedSlice, ops.Pad, ops.PadV2), _an_axis_at_a_time),
            (arithmetic, _merge_broadcast_axes),
        ]
    )
    apply_rewrites(ir, [rewrite], nodes=[n for n in ir.nodes if n.output.spec.rank > _MOST_AXES])


def _transpose_by_swaps(node: NodeOf[ops.Transpose]) -> bool:
    """Each swap brings the next run of axes into its place."""
    x, sizes = node.input(0), node.input(0).shape
    wanted = [axis for axis in node.op.perm if sizes[axis] > 1]
    order = sorted(wanted)
    for done, axis in enumerate(wanted):
        if (start := order.index(axis)) == done:
            continue
        end = start + 1
        while end < len(order) and order[end] == wanted[done + end - start]:
            end += 1
        blocks = order[:done], order[done:start], order[start:end], order[end:]
        view = ops.Reshape([math.prod(sizes[each] for each in block) for block in blocks])(x)
        x = ops.Transpose((0, 2, 1, 3))(view)
        order = [*blocks[0], *blocks[2], *blocks[1], *blocks[3]]
    ops.Reshape(node.output.shape)(x, out=node.output)
    return True


def _an_axis_at_a_time(node: NodeOf[ops.StridedSlice | ops.Pad | ops.PadV2]) -> bool:
    op, x, y = node.op, node.input(0), node.output
    shape, picks = list(x.shape), ranges_of(op, x.spec) if isinstance(op, ops.StridedSlice) else ()
    for axis, size in enumerate(y.shape):
        view = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        if isinstance(op, ops.StridedSlice):
            if (pick := picks[axis]) != range(shape[axis]):
                bounds = (0, pick.start, 0), (view[0], pick.stop, view[2]), (1, pick.step, 1)
                x = ops.StridedSlice(*bounds, end_mask=2 * (pick.stop < 0))(reshaped(x, view))
        elif size != shape[axis]:
            front, back = (0, op.front_size[axis], 0), (0, op.back_size[axis], 0)
            x = replace(op, front_size=front, back_size=back)(reshaped(x, view))
        shape[axis] = size
    ops.Reshape(y.shape)(x, out=y)
    return True


def _merge_broadcast_axes(node: OpNode) -> bool:
    """Neighbouring axes merge if each operand has both or neither. Else both are spread out."""
    y = node.output
    axes = [axis for axis, size in enumerate(y.shape) if size > 1]

    def size(x: Tensor, run: Sequence[int]) -> int:
        return math.prod(x.shape[axis] for axis in run if axis < x.spec.rank)

    runs = [
        list(run) for _, run in groupby(axes, lambda a: [size(x, [a]) > 1 for x in node.inputs])
    ]
    inputs = [reshaped(x, tuple(size(x, run) for run in runs) or (1,)) for x in node.inputs]
    if len(runs) > _MOST_AXES:
        full = [size(y, run) for run in runs]
        inputs = [ops.Reshape((-1,))(_spread(x, full)) for x in inputs]
    result = node.op(*inputs, out=replace(y.spec.as_transient_spec(), shape=()))
    ops.Reshape(y.shape)(result, out=y)
    return True


def _spread(x: Tensor, shape: Sequence[int]) -> Tensor:
    for axis, size in enumerate(shape):
        x = ops.Concat(axis)(*[x] * size) if x.shape[axis] < size else x
    return x
