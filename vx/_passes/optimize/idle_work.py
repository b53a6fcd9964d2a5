"""Remove the float ops that a neighbouring layer can do for nothing, or that do nothing."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._passes.dead_code import eliminate_dead_code
from vx._passes.optimize.editing import like, note_rearranged, stretch_of
from vx._passes.rewriter import apply_rewrites
from vx._passes.simplify.fold_affine import channel_axis
from vx.ops._enums import PadType


def drop_idle_work(ir: IR) -> None:
    """Drop guards against NaN, and fold single numbers and sums into layers."""
    apply_rewrites(ir, [_drop_nan_guard, _split_layer])
    eliminate_dead_code(ir)
    apply_rewrites(ir, [_hoist_factor, _absorb_numbers, _absorb_sum])


def _drop_nan_guard(node: OpNode) -> bool:
    """Calibration refuses a NaN, and integers hold none.

    Select(x != x, 0, x)     becomes     x
    """
    test = node.ir.producer(node.input(0)) if isinstance(node.op, ops.Select) else None
    if not (test and isinstance(test.op, ops.NotEqual) and test.input(0) is test.input(1)):
        return False
    x = node.input(2)
    if x.shape != node.output.shape or node.output in node.ir.interface:
        return False
    node.ir.replace_all_uses(node.output, x)
    return True


def _split_layer(node: OpNode) -> bool:
    """Give each part of a layer's features a layer, and so a range, of its own.

    FullyConnected ─ Reshape ─ Split ═ q, k, v     becomes     three of FullyConnected ─ Reshape
    """
    if not isinstance(node.op, ops.Split | ops.StridedSlice | ops.Slice):
        return False
    ir, whole = node.ir, node.input(0)
    layer = ir.producer(whole)
    if layer and isinstance(layer.op, ops.Reshape):
        layer = layer.sole_source
    if not (layer and isinstance(layer.op, ops.FullyConnected) and _is_plain_layer(layer)):
        return False
    axis = next((at for at, n in enumerate(node.output.shape) if n != whole.shape[at]), 0)
    parts = [stretch_of(y, axis) for y in node.outputs]
    is_only_cut = all(type(reader.op) is type(node.op) for reader in ir.consumers(whole))
    if not is_only_cut or whole in ir.interface or any(part is not whole for part, _ in parts):
        return False
    if math.prod(whole.shape[: axis + 1]) != layer.output.shape[0]:
        return False
    inner, (x, *constants) = math.prod(whole.shape[:axis]), layer.inputs
    for y, (_, start) in zip(node.outputs, parts, strict=True):
        rows = slice(start * inner, (start + y.shape[axis]) * inner)
        own = [like(c, ir.data(c)[rows]) for c in constants if not c.is_placeholder]
        with ir.before(layer):
            part = layer.op(x, *own)
        note_rearranged(part, layer, f"from {rows.start}")
        ops.Reshape(y.shape)(part, out=y)
    return True


def _hoist_factor(node: OpNode) -> bool:
    """Let the layer that a scaled tensor comes from scale it, as with attention's queries.

    FullyConnected ─ Transpose ─ Matmul ─ Multiply(0.125)     loses its Multiply
    """
    x, (gain, offset) = _as_number_op(node) or (None, (0, 0))
    ir, source = node.ir, node
    if x is None or offset or gain <= 0 or node.output in ir.interface:
        return False
    chain = [x]
    while len(ir.consumers(chain[-1])) == 1 and chain[-1] not in ir.interface:
        source = ir.producer(chain[-1]) or node
        is_move = source.has(Trait.SELECTS) and len(source.inputs) == len(source.outputs) == 1
        if not (
            is_move
            or (isinstance(source.op, ops.Matmul) and source.input(0) is not source.input(1))
        ):
            break
        chain.append(source.input(0))
    if not (_is_plain_layer(source) and source.output is chain[-1]):
        return False
    data, *constants = source.inputs
    scaled = (c if c.is_placeholder else like(c, ir.data(c) * gain) for c in constants)
    ir.rewire(source, [data, *scaled])
    ir.replace_all_uses(node.output, x)
    return True


def _absorb_numbers(layer: OpNode) -> bool:
    """Let a layer scale and offset its own input. The driver folds such a Pad into it.

    Multiply(s) ─ Add(b) ─ Conv2d(padded)     becomes     Pad(with -b / s) ─ Conv2d
    """
    if not _is_plain_layer(layer):
        return False
    ir, (x, kernel, *bias), gain, offset = layer.ir, layer.inputs, 1.0, 0.0
    while len(ir.consumers(x)) == 1 and x not in ir.interface and (reader := ir.producer(x)):
        if not (found := _as_number_op(reader)) or not found[1][0]:
            break
        x, (a, b) = found
        gain, offset = gain * a, gain * b + offset
    if x is layer.input(0):
        return False
    weights, op = ir.data(kernel), layer.op
    channels = layer.output.shape[channel_axis(layer)]
    given = sum(ir.data(b).ravel() for b in bias if b.is_const_tensor)
    offsets = given + offset * weights.reshape(channels, -1).sum(1)
    if (
        offset
        and isinstance(op, ops.Conv2d | ops.GroupedConv2d)
        and any(pad := layer.params["pad"])
    ):
        x = ops.PadV2((*pad[::2], 0, 0), (*pad[1::2], 0, 0), -offset / gain)(x)
        op = replace(op, padding=PadType.AUTO, pad=(0, 0, 0, 0))
    op(x, like(kernel, weights * gain), ir.create_constant(np.float32(offsets)), out=layer.output)
    return True


def _absorb_sum(layer: OpNode) -> bool:
    """Let a layer add two tensors if it reads one of them anyway, as in YOLO's blocks.

    Concat(x, Add(x, z)) ─ Conv2d     becomes     Concat(x, z) ─ Conv2d
    """
    join = layer.sole_source if isinstance(layer.op, ops.Conv2d) else None
    if (
        not (join and join.op == ops.Concat(2) and _is_plain_layer(layer))
        or layer.params["multiplier"]
    ):
        return False
    ir, parts, weights = layer.ir, list(join.inputs), layer.ir.data(layer.input(1)).copy()
    starts = dict(zip(parts, np.cumsum([0, *(x.shape[2] for x in parts)]).tolist(), strict=False))
    for place, part in enumerate(join.inputs):
        adder = ir.producer(part)
        if not (adder and adder.op == ops.Add() and ir.consumers(part) == [join]):
            continue
        known, other = sorted(adder.inputs, key=lambda x: x not in starts)
        is_alike = known.shape == other.shape == part.shape and not other.is_const_tensor
        if is_alike and known in parts and other not in parts and part not in ir.interface:
            to, moved = (slice(starts[x], starts[x] + part.shape[2]) for x in (known, part))
            weights[:, to] += weights[:, moved]
            parts[place] = other
    if parts == list(join.inputs) or len(starts) < len(parts):
        return False
    with ir.before(join):
        x = join.op(*parts)
    note_rearranged(x, join)
    layer.op(x, like(layer.input(1), weights), *layer.inputs[2:], out=layer.output)
    return True


def _is_plain_layer(node: OpNode) -> bool:
    is_windowed = isinstance(node.op, ops.Conv2d | ops.GroupedConv2d | ops.FullyConnected)
    return is_windowed and node.output.datatype.is_float and not computed(node.inputs[1:])


def _as_number_op(node: OpNode) -> tuple[Tensor, tuple[float, float]] | None:
    """Its operand, a gain and an offset, if it is arithmetic with one number."""
    if isinstance(node.op, ops.Linear):
        return node.input(0), (node.op.a, node.op.b)
    if node.op not in (ops.Multiply(), ops.Add()) or not node.output.datatype.is_float:
        return None
    x, number = sorted(node.inputs, key=lambda tensor: tensor.is_const_tensor)
    if not number.is_const_tensor or number.spec.size > 1 or x.shape != node.output.shape:
        return None
    value = node.ir.data(number).item()
    return x, ((value, 0) if node.op == ops.Multiply() else (1, value))
