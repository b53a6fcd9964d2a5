"""Legalization: bring every node to a form that ovxlib takes. Unlike a workaround, it is always on.

It is complete without the workarounds, so that switching one off changes no graph's meaning.
"""

from vx._core.errors import UnsupportedError
from vx._core.ir import IR, OpNode
from vx._core.operation import CompositeOp, DirectMapOp, HostOp
from vx._passes.declared_shapes import fit_declared_shape
from vx._passes.legalize import (
    along_axis,
    conversions,
    indexing,
    layer_types,
    layers,
    moves,
    pointwise,
    recurrent,
    sampling,
)
from vx._passes.legalize.registry import RULES
from vx._passes.rewriter import apply_rewrites, first_match

# The first match wins. A gather is a move, and must first be one in a single type.
_MODULES = (
    moves,
    indexing,
    conversions,
    pointwise,
    along_axis,
    layers,
    layer_types,
    sampling,
    recurrent,
)
legalize_op = first_match([rule for module in _MODULES for rule in RULES[module.__name__]])


def expand(ir: IR) -> None:
    """Expand each `CompositeOp`, and let a user's own `DirectMapOp` rewrite itself.

    x ─ Conv1d ─ y     becomes     x ─ Reshape ─ Conv2d ─ Reshape ─ y
    """
    apply_rewrites(ir, [_expand], then=[fit_declared_shape, _expand])


def legalize(ir: IR) -> None:
    """Rewrite each node until no rule matches.

    x ─ Conv2d ─ y     becomes     x ─ Conv2d(with a bias) ─ y
    """
    apply_rewrites(ir, [legalize_op], then=LEGALIZATIONS)


def _expand(node: OpNode) -> bool:
    op = node.op
    if op.native_form():
        name = type(op).__name__
        raise UnsupportedError(f"it expands into {name}, which must be in the NPU's layout")
    if isinstance(op, HostOp):
        return False
    start = node.ir.checkpoint()
    if isinstance(op, CompositeOp):
        op.expand(node.inputs, node.outputs)
    elif not isinstance(op, DirectMapOp):
        raise UnsupportedError("derive it from vx.DirectMapOp or vx.CompositeOp")
    elif not op.rewrite(node.inputs, node.outputs):
        return False
    written = {y for new in node.ir.built_since(start) for y in new.outputs}
    for y in node.outputs:
        if not (y.is_placeholder or y in written):
            raise UnsupportedError(f"its expansion leaves {y} unwritten; pass that as out=")
    return True


LEGALIZATIONS = (fit_declared_shape, _expand, legalize_op)
