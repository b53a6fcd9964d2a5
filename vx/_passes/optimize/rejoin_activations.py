"""Rejoin the activations that an exporter wrote as several ops.

Exporters split them in many ways, so they are known by their values and not by a pattern.
"""

from typing import NamedTuple

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.operation import Operation
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._core.types import Array
from vx._passes.simplify.fold_constants import fold
from vx.ops._pointwise import Binary, Unary

_ACTIVATIONS = (ops.Swish(), ops.HardSwish(), ops.Gelu(False), ops.Gelu(True), ops.Mish())
_GRID = np.concatenate([np.linspace(-8, 8, 129), [-40, -20, 20, 40]]).astype(np.float32)
_TOLERANCE = 0.005  # room for constants that were once quantized


class _Curve(NamedTuple):
    """A tensor that is a function of `root` alone, with its values on the grid."""

    root: Tensor
    values: Array


def rejoin_activations(ir: IR) -> None:
    """Replace elementwise ops that add up to a known activation. The pieces are left behind.

    x ─┬─ Add(3) ─ Relu6 ─ Multiply ─ Div(6)     becomes     x ─ HardSwish
       └───────────────────┘
    """
    known: dict[Operation, Array] = {}
    curves: dict[Tensor, _Curve] = {}
    for node in ir.nodes:
        if (curve := _extend(node, curves)) is None:
            continue
        known = known or {op: _evaluate(ir, op, [_GRID]) for op in _ACTIVATIONS}
        gaps = {op: np.abs(curve.values - y) / np.maximum(np.abs(y), 1) for op, y in known.items()}
        best = min(gaps, key=lambda op: gaps[op].max())
        if gaps[best].max() < _TOLERANCE:
            with ir.before(node):
                best(curve.root, out=node.output)
            ir.erase(node)
        elif len(ir.consumers(node.output)) == 1:  # each activation starts at a fork
            curves[node.output] = curve


def _extend(node: OpNode, curves: dict[Tensor, _Curve]) -> _Curve | None:
    """The node's result as a curve, if its inputs are curves of one root, or single numbers."""
    is_piece = isinstance(node.op, Unary | Binary) and not node.has(Trait.STEPPED)
    if not is_piece or not node.output.datatype.is_float:
        return None
    found = {x: curves.get(x) or _Curve(x, _GRID) for x in computed(node.inputs)}
    roots = {curve.root for curve in found.values()}
    if len(roots) != 1 or any(x.spec.size > 1 for x in node.inputs if x not in found):
        return None
    (root,) = roots
    if root.shape != node.output.shape or len(node.ir.consumers(root)) < 2:
        return None
    operands = [found[x].values if x in found else node.ir.data(x).ravel() for x in node.inputs]
    return _Curve(root, _evaluate(node.ir, node.op, operands))


def _evaluate(ir: IR, op: Operation, operands: list[Array]) -> Array:
    scratch = IR(ir.context)
    y = op(*map(scratch.create_constant, operands))
    fold(scratch, scratch.nodes, [y])
    return np.nan_to_num(scratch.data(y), nan=1e9, posinf=1e9, neginf=-1e9)
