"""Legalize the forms of layers and of products of matrices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.ir import NodeOf
from vx._core.spec import is_per_channel
from vx._core.types import Array
from vx._passes.legalize.registry import legalizes
from vx._passes.legalize.retyping import through_float32
from vx.ops._deconv import is_depthwise
from vx.ops._retyping import reshaped
from vx.ops._shape import reshaped_result
from vx.ops._weighted import rearrange_weights
from vx.ops._window import require_addressable


@legalizes(ops.Conv3d)
def convolve_in_full(node: NodeOf[ops.Conv3d]) -> bool:
    """ovxlib has neither a dilated nor a depthwise form."""
    op, (x, kernel, *bias) = node.op, node.inputs
    if not op.multiplier and max(op.dilation) <= 1:
        return False

    def in_full(steps: Array) -> Array:
        if op.multiplier:
            steps = block_diagonal(steps.swapaxes(0, 1), groups=x.shape[3])
        return dilated(steps, op.dilation)

    full = rearrange_weights(kernel, in_full, 4, "for a dilated or depthwise Conv3d")
    replace(op, dilation=(1, 1, 1), multiplier=0)(x, full, *bias, out=node.output)
    return True


@legalizes(ops.DeConv2d)
def spread_in_full(node: NodeOf[ops.DeConv2d]) -> bool:
    """ovxlib has one group, or one for each channel."""
    op, (x, kernel, *bias) = node.op, node.inputs
    if op.group == 1 or is_depthwise(op, kernel.spec):
        return False

    def in_full(steps: Array) -> Array:
        return block_diagonal(steps.swapaxes(0, 1), op.group).swapaxes(0, 1)

    full = rearrange_weights(kernel, in_full, 3, "for these groups")
    replace(op, group=1)(x, full, *bias, out=node.output)
    return True


@legalizes(ops.GroupedConv2d)
def convolve_one_group(node: NodeOf[ops.GroupedConv2d]) -> bool:
    op = node.op
    if op.group_number > 1:
        return False
    ops.Conv2d(op.padding, op.strides, op.dilation, pad=op.pad)(*node.inputs, out=node.output)
    return True


@legalizes(ops.FullyConnected)
def flatten_rows(node: NodeOf[ops.FullyConnected]) -> bool:
    """At other ranks the driver's idea of the batch depends on whether the kernel is constant."""
    (x, kernel, *bias), y = node.inputs, node.output
    features, channels = kernel.shape
    rows = x.spec.size // features
    if (x.shape, node.op.axis, y.spec.rank) == ((features, rows), 0, 2):
        return False
    with reshaped_result(y, (channels, rows)) as flat:
        ops.FullyConnected()(ops.Reshape((features, rows))(x), kernel, *bias, out=flat)
    return True


@legalizes(ops.Matmul)
def multiply_as_taken(node: NodeOf[ops.Matmul]) -> bool:
    (a, b), y, (swap_a, swap_b) = node.inputs, node.output, node.op.swaps
    as_layer = b.spec.rank == 2 and (b.is_const_tensor or is_per_channel(b.spec))
    as_layer &= all(x.datatype.is_float or x.datatype.bits <= 16 for x in (a, b))
    if swap_a and (swap_b or as_layer):  # ovxlib transposes one input at most
        turned = ops.Transpose((1, 0, *range(2, a.spec.rank)))(a)
        ops.Matmul(transpose_b=swap_b)(turned, b, out=y)
    elif as_layer:  # which runs on the convolution core, and not in a shader
        kernel = rearrange_weights(b, lambda w: w if swap_b else w.T, 1, "for these scales")
        ops.FullyConnected()(a, kernel, out=y)
    elif a.datatype is not b.datatype or a.datatype.bits < 8:  # ovxlib refuses most of these
        through_float32(node, also={a.datatype})
    elif {a.spec.rank, b.spec.rank} == {3, 4}:  # and these when quantized
        node.op(*(reshaped(x, (*x.shape, 1)[:4]) for x in (a, b)), out=y)
    else:
        require_addressable("K or N", a.shape[swap_a], y.shape[0] if b.spec.rank > 1 else 1)
        return False
    return True


def block_diagonal(kernel: Array, groups: int) -> Array:
    """Spread an array (Oc, Ic / groups, ...) over (Oc, Ic, ...), with zeros between groups."""
    channels, depth, *window = kernel.shape
    dense = np.zeros((groups, channels // groups, groups, depth, *window), kernel.dtype)
    each = np.arange(groups)
    dense[each, :, each] = kernel.reshape(groups, -1, depth, *window)
    return dense.reshape(channels, groups * depth, *window)


def dilated(kernel: Array, dilation: Sequence[int]) -> Array:
    """Put zeros between the taps of an array (Oc, Ic, ...)."""
    gaps = [1, 1, *(max(gap, 1) for gap in reversed(dilation))]
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel.shape, gaps, strict=True)]
    spread = np.zeros(spans, kernel.dtype)
    spread[tuple(slice(None, None, gap) for gap in gaps)] = kernel
    return spread
