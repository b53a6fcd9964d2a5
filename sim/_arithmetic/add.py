"""Quantized addition."""

import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic.requantize import CoreRequantizer, core_multiplier, shader_round
from vx.sim._registry import Step, planner
from vx.sim._values import all_quantized


@planner("ADD")
def plan(node: Node, target: Target) -> Step | None:
    if not all_quantized(node, bits=8):
        return None
    a, b = node.input(0), node.input(1)
    if a.is_transient and b.is_transient and a.spec.shape == b.spec.shape:
        return _on_the_core(node, target)
    y = node.output.spec
    a_gain, b_gain = (np.float32(x.spec.scale) / np.float32(y.scale) for x in (a, b))
    return lambda a, b: shader_round(a * a_gain + b * b_gain, y)


def _on_the_core(node: Node, target: Target) -> Step:
    """The driver makes it a 1x1 convolution over both inputs, read with the first's zero point."""
    a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
    ratio = np.float32(b.scale) / np.float32(a.scale)
    w_scale = max(ratio, np.float32(1)) / np.float32(255)
    a_weight, b_weight = np.rint(np.float32(1) / w_scale), np.rint(ratio / w_scale)
    gap = a.zero_point - b.zero_point
    bias = np.rint(np.float32(gap) * ratio / w_scale) - gap * b_weight
    requantize = CoreRequantizer(bias, core_multiplier(a.scale, float(w_scale), y.scale, target), y)

    def step(a: Array, b: Array) -> Array:
        acc: Array = a * a_weight
        acc += b * b_weight
        requantize(acc.ravel("K"))  # in place, whatever the order in memory
        return acc

    return step
