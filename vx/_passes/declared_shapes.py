"""Bring a result to the shape that its tensor was declared with. See `Operation.accepts_shape`."""

import math
from dataclasses import replace

from vx import ops
from vx._core.ir import IR, OpNode
from vx._passes.rewriter import apply_rewrites


def fit_shapes(ir: IR) -> None:
    """Add a Reshape, or a Slice, where an output is declared with another shape than it gets.

    x ─ ReduceSum ─ y (3, 1)     becomes     x ─ ReduceSum ─ (3,) ─ Reshape ─ y (3, 1)
    """
    apply_rewrites(ir, [fit_declared_shape])


def fit_declared_shape(node: OpNode) -> bool:
    # ovxlib has no rank 0, so () and (1,) are the same.
    misfits = {
        y: replace(y.spec.as_transient_spec(), shape=shape)
        for y, shape in zip(node.outputs, node.shapes, strict=True)
        if not y.is_placeholder and (y.shape or (1,)) != (shape or (1,))
    }
    if not misfits:
        return False
    results = node.op.apply(*node.inputs, out=[misfits.get(y, y) for y in node.outputs])
    for result, y in zip(results, node.outputs, strict=True):
        if result is y:
            continue
        if math.prod(y.shape) == result.spec.size:
            ops.Reshape(y.shape)(result, out=y)
        else:
            ops.Slice(y.spec.rank, [0] * y.spec.rank, y.shape)(result, out=y)
    return True
