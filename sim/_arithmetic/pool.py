"""Quantized average pooling, which the driver turns into a depthwise convolution."""

import math

import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic.requantize import CoreRequantizer, core_multiplier
from vx.sim._registry import Step, planner
from vx.sim._values import all_quantized
from vx.sim._windows import Geometry, channel_first, channel_last

_WEIGHT = 255


@planner("POOL")
def plan(node: Node, target: Target) -> Step | None:
    kind, ksize, pad = node.params["type"], node.params["ksize"], node.params["pad"]
    uniform = kind == "VX_NN_POOLING_AVG" or (kind == "VX_NN_POOLING_AVG_ANDROID" and not any(pad))
    if not (uniform and all_quantized(node, bits=8)):
        return None
    x, y = node.input(0).spec, node.output.spec
    w_scale = np.float32(1 / math.prod(ksize)) / np.float32(_WEIGHT)
    requantize = CoreRequantizer(0, core_multiplier(x.scale, float(w_scale), y.scale, target), y)
    geometry = Geometry(ksize, node.params["stride"], pad)

    def step(image: Array) -> Array:
        sums = geometry.windows(channel_last(image)).sum((3, 4), np.float64)
        return channel_first(requantize(np.ascontiguousarray(sums * _WEIGHT)))

    return step
