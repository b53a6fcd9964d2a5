"""Spare the driver the reshuffle between a network's first two layers, if both have a stride."""

import numpy as np

from vx import ops
from vx._core.ir import OpNode
from vx._core.tensor import Tensor, computed
from vx._passes.optimize.editing import like, note_rearranged
from vx.ops._pointwise import Unary

_MOST_DEPTH = 4  # the first layer gets four times the MACs
_LONGEST_SIDE = 7


def fold_stride_into_stem(second: OpNode) -> bool:
    """Let a network's first layer write its pixels as the driver would sort them for the second.

    Before a convolution with a stride of 2, the driver copies each 2x2 pixels into 4 channels.

    Conv2d(stride 2) ─ Swish ─ Conv2d(stride 2)     becomes
    Conv2d(stride 4, 4 times the channels) ─ Swish ─ Conv2d(stride 1)
    """
    first, activations = second.sole_source, list[OpNode]()
    while first and isinstance(first.op, Unary):
        activations.insert(0, first)
        first = first.sole_source
    if not (first and _halves(first) and _halves(second)):
        return False
    if first.input(0).shape[2] > _MOST_DEPTH or any(n % 2 for n in first.output.shape[:2]):
        return False
    x = _write_sorted(first)
    for node in activations:
        with node.ir.before(node):
            x = node.op(x)
        note_rearranged(x, node)
    return _read_sorted(second, x)


def _halves(node: OpNode) -> bool:
    """Whether it is an ordinary convolution with a stride of 2."""
    if not isinstance(node.op, ops.Conv2d) or node.op.multiplier or max(node.op.dilation) > 1:
        return False
    is_constant = not computed(node.inputs[1:])
    is_small = max(node.params["ksize"]) <= _LONGEST_SIDE
    return is_constant and is_small and tuple(node.op.stride) == (2, 2)


def _write_sorted(layer: OpNode) -> Tensor:
    ir, (x, kernel, *bias) = layer.ir, layer.inputs
    bias = [b for b in bias if not b.is_placeholder]
    phases = [((0, 0), (0, 0), (i, 2 - i), (j, 2 - j)) for i in (0, 2) for j in (0, 2)]
    weights = np.concatenate([np.pad(ir.data(kernel), phase) for phase in phases])
    constants = [like(kernel, weights), *(like(b, np.tile(ir.data(b).ravel(), 4)) for b in bias)]
    with ir.before(layer):
        y = ops.Conv2d(stride=(4, 4), pad=layer.params["pad"])(x, *constants)
    note_rearranged(y, layer)
    return y


def _read_sorted(layer: OpNode, x: Tensor) -> bool:
    _, kernel, *bias = layer.inputs
    befores, sizes = np.array(layer.params["pad"][::2]), np.array(kernel.shape[:2])
    shifts = befores % 2
    taps, fronts = (shifts + sizes + 1) // 2, (befores + 1) // 2
    backs = layer.output.shape[:2] + taps - 1 - fronts - x.shape[:2]
    if backs.min() < 0:
        return False
    around = zip(shifts[::-1], (2 * taps - shifts - sizes)[::-1], strict=True)
    weights = np.pad(layer.ir.data(kernel), [(0, 0), (0, 0), *around])
    weights = weights.reshape(len(weights), -1, taps[1], 2, taps[0], 2).transpose(0, 3, 5, 1, 2, 4)
    constant = like(kernel, weights.reshape(len(weights), -1, taps[1], taps[0]))
    pad = np.stack([fronts, backs], 1).ravel().tolist()
    ops.Conv2d(pad=pad)(x, constant, *bias, out=layer.output)
    return True
