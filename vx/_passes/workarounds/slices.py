"""Faults of one slice."""

from collections.abc import Mapping
from typing import Any

from vx import ops
from vx._core.ir import NodeOf
from vx._passes.workarounds.example import BATCH
from vx._passes.workarounds.registry import workaround
from vx.ops._shape import reshaped_result


@workaround(
    "strided-slice-of-batch",
    [ops.StridedSlice],
    lambda g: ops.StridedSlice((0, 0, 0, 0), BATCH, (2, 1, 1, 1))(g.input()),
    chips=("a733",),
)
def stride_over_planes(node: NodeOf[ops.StridedSlice]) -> bool:
    """Fold the batch into the channels.

    The driver misplaces the images of a batch in a `StridedSlice` that skips columns or rows.

        StridedSlice     becomes     (outer axes) ─ Reshape ─ StridedSlice ─ Reshape
    """
    x, y = node.input(0), node.output
    params: Mapping[str, Any] = node.op.nn_param(x.spec)
    begin, end, stride = (list(params[f"{name}_dims"]) for name in ("begin", "end", "stride"))
    if max(stride[:2]) == 1 or max(x.shape[3:], default=1) == 1:
        return False
    if x.shape[2:] != y.shape[2:]:
        outer = [0, 0, *begin[2:]], [*x.shape[:2], *end[2:]], [1, 1, *stride[2:]]
        x = ops.StridedSlice(*outer)(x)
    planes = ops.Reshape((*x.shape[:2], -1, 1))(x)
    inner = [*begin[:2], 0, 0], [*end[:2], *planes.shape[2:]], [*stride[:2], 1, 1]
    with reshaped_result(y, (*y.shape[:2], *planes.shape[2:])) as result:
        ops.StridedSlice(*inner)(planes, out=result)
    return True
