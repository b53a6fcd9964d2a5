"""Faults of one Concat."""

from collections.abc import Callable, Sequence

import numpy as np

from vx import ops
from vx._core.ir import NodeOf
from vx._core.tensor import Tensor
from vx._core.types import DataType, Shape
from vx._passes.legalize.gathering import Adjoin, Alias, in_chunks, take
from vx._passes.legalize.refolding import MAX_AXES, is_oversized
from vx._passes.legalize.retyping import converted
from vx._passes.workarounds.example import LONG, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._checks import fold_around
from vx.ops._retyping import FLOAT32
from vx.ops._shape import reshaped_result


def _joined(axis: int, shape: Shape, datatype: str) -> Callable[[Example], Tensor]:
    return lambda g: ops.Concat(axis)(g.input(shape, datatype), g.input(shape, datatype))


@workaround("int32-concat", [ops.Concat], _joined(0, (5, 3), "int32"))
def join_int32(node: NodeOf[ops.Concat]) -> bool:
    """Gather, which is exact.

    The driver rounds int32 to float32 in a `Concat`.
    """
    return node.output.datatype is DataType.INT32 and _join_by_gather(
        node.op, node.inputs, node.output
    )


@workaround("long-concat", [ops.Concat], _joined(0, (LONG, 2), "float32"))
def join_long(node: NodeOf[ops.Concat]) -> bool:
    """Gather, unless the join is along the outermost axis.

    The driver leaves the output of a `Concat` unwritten on an axis above 65,535.
    """
    op, y = node.op, node.output
    is_outermost = op.axis % y.spec.rank == y.spec.rank - 1
    return is_oversized(y) and not is_outermost and _join_by_gather(op, node.inputs, y)


def _join_by_gather(op: ops.Concat, inputs: Sequence[Tensor], y: Tensor) -> bool:
    """Lay the inputs' rows end to end, then pick them in the output's order."""
    inputs, axis = [converted(x, y.spec) for x in inputs], op.axis % y.spec.rank
    if y.datatype.bits < 32:  # narrower rows are not laid down right on a long axis
        ops.DataConvert()(ops.Concat(axis)(*(converted(x, FLOAT32) for x in inputs)), out=y)
        return True
    width, _, outer = fold_around(y.shape, axis)
    parts, order, filled = [], [], 0
    for x in inputs:
        count = x.shape[axis] * outer
        # A part of a single row would be copied through float32, so that row goes in twice.
        rows = np.arange(max(count, 2)) % count
        matrix = Alias((width, count))(x)
        parts += [take(matrix, 1, chunk) for chunk in in_chunks(rows)]
        order.append(filled + np.arange(count).reshape(outer, -1))
        filled += len(rows)
    joined = Alias((*y.shape[:axis], filled))(Adjoin()(*parts))
    take(joined, axis, np.hstack(order).reshape(y.shape[axis:][::-1]), y)
    return True


@workaround("concat-many-axes", [ops.Concat], _joined(1, (2, 3, 2, 3, 2, 2), "uint8"))
def join_on_three_axes(node: NodeOf[ops.Concat]) -> bool:
    """Merge the axes on either side.

    The driver leaves the output of a `Concat` unwritten above 4 axes.
    """
    y = node.output
    if y.spec.rank <= MAX_AXES:
        return False
    axis = node.op.axis % y.spec.rank
    with reshaped_result(y, fold_around(y.shape, axis)) as result:
        ops.Concat(1)(
            *(ops.Reshape(fold_around(x.shape, axis))(x) for x in node.inputs), out=result
        )
    return True
