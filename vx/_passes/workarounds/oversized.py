"""Faults of one op that computes on a shape which the driver's shaders cannot address."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx._passes.legalize.along_axis import as_images
from vx._passes.legalize.refolding import MAX_AXES, factors, fits, in_shapes
from vx._passes.workarounds.example import BATCH, LONG, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._along_axis import AlongAxis
from vx.ops._checks import resolve_axes, resolve_axis
from vx.ops._normalization import PerChannel
from vx.ops._pointwise import Pointwise
from vx.ops._reduce import Reduce

Role = TypeVar("Role", bound=Hashable)

_FIVE_AXES = (2, 3, 2, 3, 2)


@workaround(
    "oversized-pointwise",
    [Pointwise],
    lambda g: ops.Maximum()(g.input(_FIVE_AXES, "float32"), g.input((2, 1, 2, 1, 2), "float32")),
)
def fold_pointwise(node: NodeOf[Pointwise]) -> bool:
    """Refold the tensors.

    The driver leaves the output of an elementwise op unwritten above 4 axes, or on an axis above
    65,535.

        x ─ Clip ─ y     becomes     x ─ Reshape ─ Clip ─ Reshape ─ y
    """
    op, y = node.op, node.output
    if fits(y.shape):
        return False
    # An axis's role is the set of node.inputs that are not broadcast along it.
    roles = [
        frozenset(x for x in node.inputs if axis < x.spec.rank and x.shape[axis] > 1)
        for axis in range(y.spec.rank)
    ]
    axes = _fold(y.shape, roles)
    if len(axes) > MAX_AXES:
        op(*(x if x.shape == y.shape else ops.Broadcast(y.shape)(x) for x in node.inputs), out=y)
        return True
    shapes = [tuple(size if x in role else 1 for size, role in axes) or (1,) for x in node.inputs]
    return in_shapes(op, node.inputs, shapes, [y])


@workaround(
    "oversized-lines",
    [AlongAxis],
    lambda g: ops.LRN(3, 1.0, 0.5, 1.0, 1)(g.input(_FIVE_AXES, "float32")),
)
def fold_lines(node: NodeOf[AlongAxis]) -> bool:
    """Refold the axes on either side.

    The driver fails, or leaves the output unwritten, in an op along one axis of a tensor that has
    over 4 axes, or one above 65,535.
    """
    op, (x, *others) = node.op, node.inputs
    if fits(x.shape):
        return False
    axis = resolve_axis(op.axis, x.spec.rank)
    inner = factors(math.prod(x.shape[:axis])) if axis else ()
    shape = (*inner, x.shape[axis], *factors(math.prod(x.shape[axis + 1 :])))
    shapes = [shape, *(other.shape for other in others)]
    moved = replace(op, axis=len(inner))  # type: ignore[call-arg]
    return shape != x.shape and in_shapes(moved, node.inputs, shapes, node.outputs)


def _long_instance_norm(g: Example) -> Tensor:
    vector = np.array([1, 2], np.float32)
    return ops.InstanceNormalization()(g.input((LONG, 2, 2, 1), "float16"), vector, vector)


@workaround("oversized-normalization", [PerChannel], _long_instance_norm)
def fold_channels(node: OpNode) -> bool:
    """Refold each channel.

    The driver leaves the output of a `BatchNorm` or `InstanceNormalization` unwritten above 4 axes,
    or on an axis above 65,535.
    """
    return not fits(node.input(0).shape) and as_images(node)


@workaround(
    "moments-axes-apart", [ops.Moments], lambda g: ops.Moments([1, 3])(g.input(BATCH, "float32"))[1]
)
def transpose_moments(node: NodeOf[ops.Moments]) -> bool:
    """Transpose the reduced axes to be innermost.

    The driver can crash on `Moments` over axes that are not neighbours.
    """
    op, x = node.op, node.input(0)
    axes = resolve_axes(op.axes, x.spec.rank)
    apart = axes[-1] - axes[0] >= len(axes)
    return apart and _fold_reduction(op, x, op.axes, node.outputs, transpose=True)


@workaround(
    "oversized-reduction",
    (Reduce, ops.Moments),
    lambda g: ops.ReduceSum([0])(g.input((LONG, 2), "float32")),
)
def fold_reduction(node: NodeOf[Reduce | ops.Moments]) -> bool:
    """Refold the tensor, after a transposition if that leaves too many axes.

    The driver crashes, or leaves the output unwritten, in a reduction above 4 axes or on an axis
    above 65,535.
    """
    op, x = node.op, node.input(0)
    axes = op.axes if isinstance(op, ops.Moments) else op.axis
    return not fits(x.shape) and _fold_reduction(op, x, axes, node.outputs)


@workaround(
    "long-outer-extreme",
    (ops.ReduceMax, ops.ReduceMin),
    lambda g: ops.ReduceMax([1])(g.input((2, 33_000), "float32")),
)
def transpose_long_lines(node: NodeOf[Reduce]) -> bool:
    """Transpose the reduced axes to be innermost.

    The driver is wrong, or hangs, in a 32-bit `ReduceMax` or `ReduceMin` over more than 32,767
    values that are not innermost.
    """
    op, x, y = node.op, node.input(0), node.output
    inner = math.prod(x.shape[: resolve_axes(op.axis, x.spec.rank)[0]])
    is_long = x.datatype.bits == 32 and x.spec.size // y.spec.size >= 2**15
    return is_long and inner > 1 and _fold_reduction(op, x, op.axis, node.outputs, transpose=True)


def _fold_reduction(
    op: Reduce | ops.Moments,
    x: Tensor,
    axes: Sequence[int],
    outputs: Sequence[Tensor],
    transpose: bool = False,
) -> bool:
    """Reduce `x` in a shape that fits. `transpose` moves `axes` innermost even if it need not."""
    reduced = [axis in resolve_axes(axes, x.spec.rank) for axis in range(x.spec.rank)]
    if transpose or len(_fold(x.shape, reduced)) > MAX_AXES:
        x = ops.Transpose(sorted(range(x.spec.rank), key=lambda axis: not reduced[axis]))(x)
        reduced.sort(reverse=True)
    folded = _fold(x.shape, reduced)
    if not any(role for _, role in folded):
        folded = [(1, True), *folded]
    moved = type(op)([axis for axis, (_, role) in enumerate(folded) if role], True)
    return in_shapes(moved, [x], [tuple(size for size, _ in folded)], outputs)


def _fold(shape: Shape, roles: Sequence[Role]) -> list[tuple[int, Role]]:
    """Merge neighbouring axes that have the same role, and split what is then too long."""
    axes = [(size, role) for size, role in zip(shape, roles, strict=True) if size > 1]
    return [
        (size, role)
        for role, run in itertools.groupby(axes, key=lambda axis: axis[1])
        for size in factors(math.prod(size for size, _ in run))
    ]
