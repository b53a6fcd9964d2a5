"""Trade a curve after a layer for a clamp, which the layer's own range provides for nothing.

Conv2d ─ Swish     becomes     Conv2d, with a gain and an offset for each channel, and a floor

The later layers are fitted to the true float model, and so win part of the loss back.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from vx import ops
from vx._context import Context
from vx._core.ir import IR, OpNode
from vx._core.tensor import computed
from vx._core.types import Array
from vx._npu.predicates import real_range
from vx._quantize.encodings import Encodings
from vx._quantize.execute import Batches, walk
from vx._quantize.precision import Precision

_CURVES = (ops.Swish, ops.HardSwish, ops.Gelu, ops.Mish)
_SAMPLES, _POINTS, _ROUNDS = 8, 4096, 8
_RIDGE = 1e-3


class Clamp(NamedTuple):
    """`max(gains * x + offsets, floor)`, with a gain and an offset for each channel."""

    gains: Array
    offsets: Array
    floor: float

    def line(self, x: Array) -> Array:
        """For images, whose channels are the third axis from the end."""
        return np.asarray(x * self.gains[:, None, None] + self.offsets[:, None, None], np.float32)

    def __call__(self, x: Array) -> Array:
        return np.maximum(self.line(x), np.float32(self.floor))


Clamps: TypeAlias = Mapping[OpNode, Clamp]
"""By the curve that each replaces."""


def list_curves(ir: IR, encodings: Encodings) -> list[OpNode]:
    """Those that follow a convolution and write 8 bits."""

    def is_tradable(node: OpNode) -> bool:
        layer = node.sole_source if isinstance(node.op, _CURVES) else None
        if not (layer and isinstance(layer.op, ops.Conv2d | ops.GroupedConv2d)):
            return False
        edges = (encodings.precisions[each] for each in (layer, node, node.output))
        return not computed(layer.inputs[1:]) and set(edges) == {Precision.BYTE}

    return [node for node in ir.nodes if is_tradable(node) and node.output not in ir.interface]


def fit_clamps(
    ir: IR, curves: Collection[OpNode], feeds: Batches, encodings: Encodings, context: Context
) -> Clamps:
    """The floor is the end of the result's range, or zero, since a Relu costs nothing either."""
    found, rng = {}, np.random.default_rng(0)
    some = {x: batch[:: max(len(batch) // _SAMPLES, 1)] for x, batch in feeds.items()}
    for node, live in walk(ir, some, context) if curves else ():
        if node in curves:
            x, y = (np.moveaxis(live[t], -3, 0).reshape(t.shape[2], -1) for t in node.tensors)
            picks = rng.choice(x.shape[1], _POINTS)
            floors = (real_range(encodings.of(node.output))[0], 0.0)
            fits = (_fit(x[:, picks].astype(np.float64), y[:, picks], floor) for floor in floors)
            found[node] = min(fits, key=lambda fit: fit[0])[1]
    return found


def _fit(x: Array, y: Array, floor: float) -> tuple[float, Clamp]:
    """Least squares on the points above the floor, again and again as those change."""
    gains, offsets = np.ones((len(x), 1)), np.full((len(x), 1), floor / 2)
    for _ in range(_ROUNDS):
        weights = (gains * x + offsets > floor) + _RIDGE * (x > 0) + 1e-12
        weights /= weights.sum(1, keepdims=True)
        mean_x, mean_y = ((weights * each).sum(1, keepdims=True) for each in (x, y))
        spread = (weights * (x - mean_x) ** 2).sum(1, keepdims=True)
        shared = (weights * (x - mean_x) * (y - mean_y)).sum(1, keepdims=True)
        gains = ((shared + _RIDGE / 2) / (spread + _RIDGE)).clip(0.1, 1.2)
        offsets = mean_y - gains * mean_x
    errors = np.maximum(gains * x + offsets, floor) - y
    return float(errors.var(1).sum()), Clamp(gains.ravel(), offsets.ravel(), floor)
