"""Drop the ranges of a quantized source that the samples show to be idle."""

import math

import numpy as np

from vx import ops
from vx._analysis.models import reference_context
from vx._core.ir import IR, OpNode
from vx._core.types import Array
from vx._quantize.execute import Batches, walk

_SAMPLES = 16
_IDLE = 1e-4  # of a tensor's energy: less than rounding to 8 bits takes


def drop_idle_clips(ir: IR, feeds: Batches) -> None:
    """Drop the bounds that cut next to nothing, as those of most ranges in a quantized source do.

    Conv2d ─ Clip(0, 23.4) ─ Add ─ Clip(-31.2, 40.8)     becomes     Conv2d ─ Relu ─ Add
    """
    if not any(isinstance(node.op, ops.Clip) for node in ir.nodes):
        return
    feeds = {x: batch[:_SAMPLES] for x, batch in feeds.items()}
    needed = {
        node: _needed_bounds(node.op, live[node.input(0)])
        for node, live in walk(ir, feeds, reference_context())
        if isinstance(node.op, ops.Clip) and node.origin.op != "Clip"  # not the model's own
    }
    for node, bounds in needed.items():
        _replace_clip(node, *bounds)


def _needed_bounds(clip: ops.Clip, batch: Array) -> tuple[float, float]:
    def energy(values: Array) -> float:
        return float(np.vdot(values, values))

    limit = _IDLE * energy(batch.clip(clip.min, clip.max))
    below, above = batch[batch < clip.min] - clip.min, batch[batch > clip.max] - clip.max
    is_relu6 = clip.min == 0 and abs(clip.max - 6) <= 6 / 255
    return (
        clip.min if energy(below) > limit or (clip.min == 0 and below.size) else -math.inf,
        clip.max if energy(above) > limit or is_relu6 else math.inf,
    )


def _replace_clip(node: OpNode, low: float, high: float) -> None:
    ir = node.ir
    if (low, high) == (-math.inf, math.inf):
        ir.replace_all_uses(node.output, node.input(0))
    else:
        with ir.before(node):
            clamp = ops.Relu() if (low, high) == (0, math.inf) else ops.Clip(low, high)
            clamp(node.input(0), out=node.output)
    ir.erase(node)
