"""Rejoin the layer norms that an exporter wrote as several ops, as ONNX did before opset 17."""

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import invert
from vx._passes.rewriter import apply_rewrites


def rejoin_norms(ir: IR) -> None:
    """The pieces are left behind.

    (x - mean(x)) / sqrt(variance(x) + eps) * gamma + beta     becomes     LayerNormalization
    """
    apply_rewrites(ir, [_rejoin, _absorb_affine])


def _operands(x: Tensor, cls: type[Operation]) -> tuple[Tensor, ...]:
    """Of the op that made `x`, if that is of this class. Constants come last."""
    node = x.graph.producer(x) if isinstance(x.graph, IR) else None
    is_match = node is not None and isinstance(node.op, cls)
    return tuple(sorted(node.inputs, key=lambda y: y.is_const_tensor)) if node and is_match else ()


def _rejoin(node: OpNode) -> bool:
    if node.op != ops.Div() or not node.output.datatype.is_float:
        return False
    ir, (centred, root) = node.ir, node.inputs
    match _operands(centred, ops.Sub), [_operands(y, ops.Add) for y in _operands(root, ops.Sqrt)]:
        case (x, mean), [(variance, eps)] if eps.is_const_tensor and eps.spec.size == 1:
            squares = [_operands(y, ops.Square) for y in _operands(variance, ops.ReduceMean)]
        case _:
            return False
    if _operands(mean, ops.ReduceMean) != (x,) or squares != [(centred,)]:
        return False
    if mean.shape != variance.shape or mean.spec.rank != x.spec.rank:
        return False
    axes = [at for at, size in enumerate(mean.shape) if size != x.shape[at]]
    if len(axes) != 1:
        return False
    perm = (*axes, *(at for at in range(x.spec.rank) if at != axes[0]))
    beta, gamma = (ir.create_constant(np.full(x.shape[axes[0]], n, np.float32)) for n in (0, 1))
    norm = ops.LayerNormalization(0, ir.data(eps).item())
    if axes == [0]:
        norm(x, beta, gamma, out=node.output)
    else:
        ops.Transpose(invert(perm))(norm(ops.Transpose(perm)(x), beta, gamma), out=node.output)
    return True


def _absorb_affine(node: OpNode) -> bool:
    if node.op not in (ops.Multiply(), ops.Add()):
        return False
    ir, (x, constant) = node.ir, sorted(node.inputs, key=lambda y: y.is_const_tensor)
    last = ir.producer(x) if ir.consumers(x) == [node] and x not in ir.interface else None
    moved = last.op.perm if last and isinstance(last.op, ops.Transpose) else None
    norm = last and (last.sole_source if moved else last)
    if not (last and norm and isinstance(norm.op, ops.LayerNormalization)):
        return False
    axis = list(moved).index(norm.params["axis"]) if moved else norm.params["axis"]
    is_vector = constant.shape[axis : axis + 1] == (constant.spec.size,) == (x.shape[axis],)
    if not (is_vector and all(y.is_const_tensor for y in (constant, *norm.inputs[1:]))):
        return False
    (beta, gamma), values = (ir.data(y).ravel() for y in norm.inputs[1:]), ir.data(constant).ravel()
    affine = (beta + values, gamma) if node.op == ops.Add() else (beta * values, gamma * values)
    ir.rewire(norm, [norm.input(0), *map(ir.create_constant, affine)])
    ir.erase(last)
    last.op(*last.inputs, out=node.output)
    return True
