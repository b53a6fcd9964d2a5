"""A LeakyRelu or a Prelu within a convolution: negative sums get a multiplier of their own."""

from typing import NamedTuple

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec, is_per_channel
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic import conv
from vx.sim._arithmetic.requantize import outgrows_float32, range_in_steps, round_cut
from vx.sim._registry import Step, rule
from vx.sim._values import step_limits


class Slopes(NamedTuple):
    values: Array
    """float32: one, or one for each channel."""
    clamp: TensorSpec
    """What the convolution would have written."""


@rule("CONV2D", engine="NN", when=lambda node, _: "slopes" in node.params)
def convolution_with_slopes(node: Node, target: Target) -> Step:
    x, w, y = node.input(0).spec, node.input(1).spec, node.output.spec
    slopes = node.params["slopes"].values.astype(np.float64)
    if w.quantization and (is_per_channel(w) or slopes.size > 1):
        products = x.scale * np.array(w.quantization.scales)
        up, down = products / y.scale, products * slopes / y.scale
    else:
        up = conv.multipliers(node, target)
        down = up * slopes
    up, down = (np.float32(m).astype(np.float64).reshape(-1, 1, 1) for m in (up, down))
    clamps = not is_per_channel(w)
    least, most = range_in_steps(node.params["slopes"].clamp, y) if clamps else (-np.inf, np.inf)
    floor = least * slopes.reshape(-1, 1, 1) if clamps else 0
    accumulate = conv.plan(node, target)

    def step(*inputs: Array) -> Array:
        acc = np.asarray(accumulate(*inputs))
        scaled = acc * up
        product = np.where(acc < 0, acc * down, scaled)
        clamped = np.where(scaled < least, floor, np.where(scaled > most, most, product))
        result = round_cut(clamped, outgrows_float32(product))
        return result.clip(*step_limits(y)).astype(np.float32)

    return step
