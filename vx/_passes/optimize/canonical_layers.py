"""Rewrite float ops into the equal forms that the quantizer fits, and the NPU runs fastest."""

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.traits import Trait
from vx._passes.legalize import legalize_op
from vx._passes.optimize.global_pool import global_pool_as_mean
from vx._passes.rewriter import apply_rewrites
from vx.ops._one_row import OneRow


def canonicalize(ir: IR) -> None:
    """Leave one form of each layer, of a global average, and of arithmetic with a constant.

    Conv1d, Matmul(constant), Div(constant)     become     Conv2d, FullyConnected, Multiply
    """
    rewrites = (_expand, _matmul_as_layer, global_pool_as_mean, _simplify_arithmetic, _merge_limits)
    apply_rewrites(ir, rewrites, then=rewrites)


def _expand(node: OpNode) -> bool:
    if not isinstance(node.op, OneRow | ops.EmbeddingLookup | ops.Dropout):
        return False
    node.op.expand(node.inputs, node.outputs)
    return True


def _matmul_as_layer(node: OpNode) -> bool:
    if not isinstance(node.op, ops.Matmul):
        return False
    b = node.input(1)
    is_layer = b.is_const_tensor and b.spec.rank == 2 and b.datatype.is_float
    return is_layer and legalize_op(node)


def _simplify_arithmetic(node: OpNode) -> bool:
    if len(node.inputs) != 2 or not node.output.datatype.is_float:
        return False
    (a, b), y = node.inputs, node.output
    is_two = b.is_const_tensor and b.spec.size == 1 and node.ir.data(b).item() == 2
    if (node.op == ops.Multiply() and a is b) or (node.op == ops.Pow() and is_two):
        ops.Square()(a, out=y)
    elif node.op == ops.Sub() and b.is_const_tensor:
        ops.Add()(a, -node.ir.data(b), out=y)
    elif node.op == ops.Div() and b.is_const_tensor and node.ir.data(b).all():
        ops.Multiply()(a, 1 / node.ir.data(b), out=y)
    else:
        return False
    return True


def _merge_limits(node: OpNode) -> bool:
    """Clip(0, top) beside a Minimum by channel becomes Relu ─ Minimum, which can be equalized."""
    source = node.sole_source if node.inputs else None
    if source is None or not node.output.datatype.is_float:
        return False
    clip, minimum = (source, node) if isinstance(node.op, ops.Minimum) else (node, source)
    if not (isinstance(clip.op, ops.Clip | ops.Relu6) and isinstance(minimum.op, ops.Minimum)):
        return False
    limit, (low, top) = minimum.input(1), clip.clamp_bounds or (None, 0)
    if low != 0 or not limit.is_const_tensor or limit.spec.size == 1:
        return False
    limits = node.ir.data(limit)
    if limits.min() < 0:
        return False
    ops.Minimum()(ops.Relu()(source.input(0)), np.minimum(limits, top), out=node.output)
    return True


def drop_normalized_gains(ir: IR) -> None:
    """Drop the positive gain that ONNX's front end chooses for each vector. Integers need none.

    Multiply(Select(constants)) ─ L2Normalization     becomes     L2Normalization
    """
    for node in ir.nodes:
        if not isinstance(node.op, ops.L2Normalization):
            continue
        product = node.sole_source
        if not (product and product.op == ops.Multiply()):
            continue
        x, gain = product.inputs
        choice = ir.producer(gain)
        if not (choice and isinstance(choice.op, ops.Select) and x.shape == node.output.shape):
            continue
        is_positive = all(y.is_const_tensor and ir.data(y).min() > 0 for y in choice.inputs[1:])
        if is_positive and gain.spec.rank == x.spec.rank and gain.shape[node.op.axis] == 1:
            ir.rewire(node, [x])


def fold_gates(ir: IR) -> None:
    """Bring the gain of a gate in front of its clamp, so that the layer can take in both.

    Conv2d ─ HardSigmoid     becomes     Conv2d ─ Linear ─ Clip(0, 1)
    Conv2d ─ Relu6 ─ Multiply(1/6)     becomes     Conv2d ─ Linear ─ Clip(0, 1)
    """
    apply_rewrites(ir, [_split_hard_sigmoid, _scale_before_clamp])


def _follows_a_layer(node: OpNode) -> bool:
    layer = node.sole_source
    return layer is not None and layer.has(Trait.LAYER)


def _split_hard_sigmoid(node: OpNode) -> bool:
    if not (isinstance(node.op, ops.HardSigmoid) and _follows_a_layer(node)):
        return False
    ops.Clip(0, 1)(ops.Linear(node.op.alpha, node.op.beta)(node.input(0)), out=node.output)
    return True


def _scale_before_clamp(node: OpNode) -> bool:
    if node.op != ops.Multiply():
        return False
    ir = node.ir
    x, factor = sorted(node.inputs, key=lambda tensor: tensor.is_const_tensor)
    clamp = ir.producer(x)
    if not (factor.is_const_tensor and factor.spec.size == 1 and x.shape == node.output.shape):
        return False
    if not clamp or not (bounds := clamp.clamp_bounds) or not _follows_a_layer(clamp):
        return False
    gain = ir.data(factor).item()
    if gain <= 0 or len(ir.consumers(x)) > 1 or x in ir.interface:
        return False
    low, high = np.multiply(bounds, gain)
    ops.Clip(low, high)(ops.Linear(gain, 0)(clamp.input(0)), out=node.output)
    ir.erase(clamp)
    return True
