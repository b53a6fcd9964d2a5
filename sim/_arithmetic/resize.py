"""Quantized resizing."""

import math

from vx._core.program import Node
from vx._core.targets import Target
from vx.sim._arithmetic.forms import all_bytes, keeps_steps
from vx.sim._arithmetic.requantize import ShaderRequantizer, scale_of
from vx.sim._kernels.resize import resize
from vx.sim._registry import Step, rule
from vx.sim._windows import channel_first, channel_last

_GREATEST_FACTOR = 16


def _is_nearest(node: Node) -> bool:
    return bool(node.params["type"] == "VSI_NN_INTERPOLATION_NEAREST_NEIGHBOR")


def _is_sound(node: Node, target: Target) -> bool:
    """On a batch, one of the driver's bilinear shaders gives wrong pixels."""
    return all_bytes(node, target) and (_is_nearest(node) or node.input(0).spec.shape[3] == 1)


def _has_short_weights(node: Node, target: Target) -> bool:
    """Whether each side grows by a power of two, so that no shader has to round a weight."""
    inset = int(node.params["align_corners"])
    sides = zip(node.input(0).spec.shape[:2], node.params["size"], strict=True)
    factors = [(after - inset) / (before - inset) for before, after in sides if before > 1]
    short = all(1 <= f <= _GREATEST_FACTOR and math.log2(f).is_integer() for f in factors)
    return short and _is_sound(node, target) and keeps_steps(node, target)


@rule("RESIZE", engine=None, when=lambda node, chip: _is_nearest(node) and keeps_steps(node, chip))
def nearest(node: Node, target: Target) -> None:
    """Stored values are picked, as the kernel picks them."""


@rule("RESIZE", engine="SH", when=_has_short_weights)
def bilinear_by_powers_of_two(node: Node, target: Target) -> Step:
    return resample(node, target)


@rule("RESIZE", engine=None, when=_is_sound, approximate=True)
def resample(node: Node, target: Target) -> Step:
    """Several shaders do this, some with weights of fewer bits, which are not reproduced."""
    y = node.output.spec
    gain = scale_of(node.input(0).spec) / scale_of(y)
    requantize = ShaderRequantizer(0, gain, y)
    return lambda x: channel_first(requantize(channel_last(resize(x, **node.params))))
