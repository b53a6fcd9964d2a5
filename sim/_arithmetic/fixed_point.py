"""int8 and int16 in dynamic fixed point. Scales are powers of two, so only the last step rounds."""

import math

import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._arithmetic import conv
from vx.sim._arithmetic.forms import MOVES, all_fixed_point
from vx.sim._arithmetic.pool import suits_the_core, sum_windows
from vx.sim._arithmetic.requantize import CoreRequantizer
from vx.sim._registry import Step, rule
from vx.sim._windows import channel_first

_WEIGHT_BITS = 7


@rule("CONV2D", "FCL2", engine="NN", when=lambda n, _: all_fixed_point(n) and conv.suits_core(n))
def fixed_point_convolution(node: Node, target: Target) -> Step:
    return conv.plan(node, target)


def _only_shifts(node: Node, target: Target) -> bool:
    only_picks = node.kind != "POOL" or node.params["type"] == "VX_NN_POOLING_MAX"
    return all_fixed_point(node) and only_picks


@rule(*MOVES, "RELU", "POOL", engine=None, when=_only_shifts)
def fixed_point_shift(node: Node, target: Target) -> None:
    """The kernel's result is exact in float32."""


def _is_plain_sum(node: Node, target: Target) -> bool:
    uses_adder = target.adds_on_core and node.output.spec.datatype is DataType.INT8
    a, b = node.input(0).spec, node.input(1).spec
    return all_fixed_point(node) and not uses_adder and 1 / 16 <= a.scale / b.scale <= 16


@rule("ADD", "SUBTRACT", engine=None, when=_is_plain_sum)
def fixed_point_add(node: Node, target: Target) -> None:
    """Exact as a convolution and in a shader alike."""


def _is_average_on_the_core(node: Node, target: Target) -> bool:
    return all_fixed_point(node) and "AVG" in node.params["type"] and suits_the_core(node)


@rule("POOL", engine=None, when=_is_average_on_the_core)
def fixed_point_average(node: Node, target: Target) -> Step:
    """A convolution whose weight has 7 bits, even on int16: 1/9 becomes 114/1024."""
    x, y = node.input(0).spec, node.output.spec
    fraction, exponent = math.frexp(1 / math.prod(node.params["ksize"]))
    weight = math.ldexp(round(fraction * 2**_WEIGHT_BITS), exponent - _WEIGHT_BITS)
    requantize = CoreRequantizer(0, weight * x.scale / y.scale, y)
    return lambda image: channel_first(requantize(np.ascontiguousarray(sum_windows(node, image))))
