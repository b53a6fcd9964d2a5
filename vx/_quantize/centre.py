"""Take the mean out of attention's keys and values, so that their ranges hold only what varies.

Softmax ignores what all keys share. Its weights sum to 1, so what all values share passes through,
and the next layer's bias can put it back.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vx import ops
from vx._analysis.models import reference_context
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor, computed
from vx._core.traits import Trait
from vx._core.types import Array
from vx._quantize.calibrate import Calibration
from vx._quantize.execute import Isolated
from vx._quantize.traits import adds_to_logits


class _Use(NamedTuple):
    channels: Array
    """The layer's channels that arrive there. For a later layer, one for each of its inputs."""
    is_blind: bool = False
    """Whether an offset in them changes nothing."""
    restorer: OpNode | None = None
    """A layer whose bias can make up for one."""


def centre_attention(ir: IR, calibration: Calibration) -> None:
    if not any(isinstance(node.op, ops.Matmul) for node in ir.nodes):
        return
    for layer in filter(_is_dense, ir.nodes):
        y = layer.output
        numbers = np.broadcast_to(np.arange(y.shape[0], dtype=np.float32), y.spec.array_shape)
        uses, means = list(_uses(ir, y, numbers, False)), calibration.channels[y].means.copy()
        for use in uses:
            if not (use.is_blind or use.restorer):
                means[use.channels.astype(int)] = 0
        if means.any():
            _add_to_bias(layer, -means)
            for use in uses:
                if use.restorer:
                    kernel = ir.data(use.restorer.input(1))
                    _add_to_bias(use.restorer, kernel @ means[use.channels.astype(int)])


def _is_dense(node: OpNode) -> bool:
    is_float = isinstance(node.op, ops.FullyConnected) and node.output.datatype.is_float
    return is_float and computed(node.inputs) == [node.input(0)]


def _uses(
    ir: IR, x: Tensor, channels: Array, is_attended: bool, is_scaled: bool = False
) -> Iterator[_Use]:
    """Follow the numbers of the channels through moves, and through one product with weights."""
    if x in ir.interface:
        yield _Use(channels)
    for node in ir.consumers(x):
        is_alone = computed(node.inputs) == [x]
        if is_alone and node.has(Trait.SELECTS) and len(node.inputs) == 1:
            for y, moved in Isolated([node], reference_context())({x: channels[None]}, 1).items():
                yield from _uses(ir, y, moved[0], is_attended, is_scaled)
        elif is_alone and _scales(node) and node.output.shape == x.shape:
            yield from _uses(ir, node.output, channels, is_attended, True)
        elif is_attended and not is_scaled and _is_dense(node):
            rows = channels.reshape(-1, node.input(1).shape[0])
            yield _Use(rows[0], restorer=node) if (rows == rows[0]).all() else _Use(channels)
        elif not is_attended and (b := _second_operand(node, x, channels)) is not None:
            if _is_softmax(ir.producer(node.input(0))) and (b == b[..., :1, :]).all():
                mixed = np.broadcast_to(b[..., :1, :], node.output.spec.array_shape)
                yield from _uses(ir, node.output, mixed, True, is_scaled)
            else:
                yield _Use(b, is_blind=_are_logits(ir, node.output) and (b == b[..., :1]).all())
        else:
            yield _Use(channels)


def _second_operand(node: OpNode, x: Tensor, channels: Array) -> Array | None:
    """`channels` as (..., K, N), if the node is `a @ x`."""
    op = node.op
    if not isinstance(op, ops.Matmul) or node.input(0) is x or op.transpose_a or op.adjoint_a:
        return None
    if min(each.spec.rank for each in node.inputs) < 2:
        return None
    return channels.swapaxes(-1, -2) if op.transpose_b or op.adjoint_b else channels


def _scales(node: OpNode) -> bool:
    has_number = any(x.is_const_tensor and x.spec.size == 1 for x in node.inputs)
    return isinstance(node.op, ops.Multiply) and has_number


def _is_softmax(node: OpNode | None) -> bool:
    return node is not None and isinstance(node.op, ops.Softmax) and node.params["axis"] == 0


def _are_logits(ir: IR, x: Tensor) -> bool:
    """Whether only a Softmax over its rows reads it, perhaps scaled and masked."""
    return x not in ir.interface and all(
        _is_softmax(node)
        or ((_scales(node) or adds_to_logits(node)) and _are_logits(ir, node.output))
        for node in ir.consumers(x)
    )


def _add_to_bias(layer: OpNode, offsets: Array) -> None:
    ir, (x, kernel, *given) = layer.ir, layer.inputs
    bias = offsets + sum(ir.data(each).ravel() for each in given if each.is_const_tensor)
    ir.rewire(layer, [x, kernel, ir.create_constant(bias.astype(np.float32))])
