"""Rewrite float layers into equal forms that give the tensor processor less to copy."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._backend import options_of
from vx._core.ir import IR, OpNode
from vx._passes.optimize.editing import note_rearranged, stretch_of
from vx._passes.optimize.strided_stem import fold_stride_into_stem
from vx._passes.rewriter import apply_rewrites
from vx.ops._enums import PadMode, PadType, ResizeType


def spare_copies(ir: IR) -> None:
    """Join tensors whole, and fold pads and temperatures."""
    apply_rewrites(ir, [_join_whole, _fold_pad, _fold_temperature])


def spare_reshuffles(ir: IR) -> None:
    """Reorder the work round a stride or an enlargement. The newer cores need neither."""
    if not options_of(ir).target.adds_on_core:
        apply_rewrites(ir, [fold_stride_into_stem, _upsample_late])


def _join_whole(node: OpNode) -> bool:
    """Join a tensor and not its parts, which the driver would copy.

    x ─ Split ═ a, b ─ Concat(a, b, c)     becomes     Concat(x, c)
    """
    if not isinstance(node.op, ops.Concat):
        return False
    axis, inputs = node.op.axis % node.output.spec.rank, node.inputs
    for start, first in enumerate(inputs):
        whole, reached = stretch_of(first, axis)[0], 0
        for end, part in enumerate(inputs[start:], start + 1):
            if whole is first or stretch_of(part, axis) != (whole, reached):
                break
            reached += part.shape[axis]
            if reached == whole.shape[axis] and len(inputs) > end - start:
                node.op(*inputs[:start], whole, *inputs[end:], out=node.output)
                return True
    return False


def _fold_pad(node: OpNode) -> bool:
    """Let a convolution pad for itself."""
    if not isinstance(node.op, ops.Conv2d):
        return False
    pad = node.ir.producer(node.input(0))
    if not pad or not isinstance(pad.op, ops.Pad | ops.PadV2):
        return False
    front, back = pad.op.front_size, pad.op.back_size
    if pad.op.const_val or pad.op.mode is not PadMode.CONSTANT or any((*front[2:], *back[2:])):
        return False
    total = np.add(node.params["pad"], (front[0], back[0], front[1], back[1])).tolist()
    if max(total) >= min(node.params["ksize"]):
        return False
    op = replace(node.op, padding=PadType.AUTO, pad=total)
    op(pad.input(0), *node.inputs[1:], out=node.output)
    return True


def _fold_temperature(node: OpNode) -> bool:
    """Let a Softmax scale its own input, as attention does with a Multiply."""
    product = node.sole_source
    if not (product and isinstance(node.op, ops.Softmax) and product.op == ops.Multiply()):
        return False
    x, factor = sorted(product.inputs, key=lambda tensor: tensor.is_const_tensor)
    if not factor.is_const_tensor or factor.spec.size > 1 or x.shape != node.output.shape:
        return False
    beta = node.op.beta * node.ir.data(factor).item()
    if not 0 < beta < math.inf:
        return False
    replace(node.op, beta=beta)(x, out=node.output)
    return True


def _upsample_late(layer: OpNode) -> bool:
    """Convolve a coarse map before it is enlarged, so that fewer channels are copied.

    Concat(Resize(a), b) ─ Conv2d(1x1)     becomes     Add(Resize(Conv2d(a)), Conv2d(b))
    """
    join = layer.sole_source
    if not (join and isinstance(layer.op, ops.Conv2d) and join.op == ops.Concat(2)):
        return False
    ir, (_, kernel, *bias), params = layer.ir, layer.inputs, layer.params
    is_pointwise = max(*params["ksize"], *params["stride"]) == 1 and not any(params["pad"])
    is_pointwise &= not layer.op.multiplier
    resize = join.sole_source if len(join.inputs) == 2 else None
    if not (resize and isinstance(resize.op, ops.Resize) and kernel.is_const_tensor):
        return False
    coarse, fine = resize.input(0), join.input(1)
    narrows = layer.output.shape[2] < coarse.shape[2] and coarse.spec.size < resize.output.spec.size
    if resize.op.type is not ResizeType.NEAREST_NEIGHBOR or not (is_pointwise and narrows):
        return False
    halves = np.split(ir.data(kernel), [coarse.shape[2]], axis=1)
    first, second = (ir.create_constant(half.copy(), name=kernel.name) for half in halves)
    terms = [ops.Conv2d()(coarse, first), ops.Conv2d()(fine, second, *bias)]
    terms.append(resize.op(terms[0]))
    for term, part in zip(terms, ("coarse", "fine", "enlarged"), strict=True):
        note_rearranged(term, layer, part)
    ops.Add()(terms[2], terms[1], out=layer.output)
    return True
