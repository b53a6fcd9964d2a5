"""Quantized Add, Sub, Multiply and Prelu."""

import numpy as np

from vx._core.program import Node
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._arithmetic.forms import all_bytes
from vx.sim._arithmetic.requantize import (
    CoreRequantizer,
    core_multiplier,
    round_stored,
    scale_of,
    shader_round,
    unsigned_zero_point,
)
from vx.sim._registry import Step, rule


def _sign(node: Node) -> int:
    return -1 if node.kind == "SUBTRACT" else 1


@rule("ADD", "SUBTRACT", engine="NN", when=lambda node, _: "as_convolution" in node.params)
def add_as_convolution(node: Node, target: Target) -> Step:
    """A 1x1 convolution over both inputs, which are read with the first's zero point."""
    a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
    ratio = scale_of(b) / scale_of(a)
    if node.kind == "SUBTRACT":
        w_scale = (1 + ratio) / np.float32(255)
    else:
        w_scale = max(ratio, np.float32(1)) / np.float32(255)
    ratio *= _sign(node)
    a_weight, b_weight = np.rint(np.float32(1) / w_scale), np.rint(ratio / w_scale)
    gap = np.float32(unsigned_zero_point(a) - unsigned_zero_point(b))
    bias = (
        np.rint(np.float32(_sign(node)) * gap * scale_of(b) / (scale_of(a) * w_scale))
        - gap * b_weight
    )
    multiplier = core_multiplier(a.scale, float(w_scale), y.scale, target)
    requantize = CoreRequantizer(bias, multiplier, y, "relu" in node.params)

    def step(a: Array, b: Array) -> Array:
        acc: Array = a * a_weight
        acc += b * b_weight
        requantize(acc.ravel("K"))  # in place, whatever the order in memory
        return acc

    return step


def _is_left_to_a_shader(node: Node, target: Target) -> bool:
    return all_bytes(node, target) and "second_sign" not in node.params


@rule("ADD", "SUBTRACT", engine="SH", when=_is_left_to_a_shader)
def add_in_a_shader(node: Node, target: Target) -> Step:
    y = node.output.spec
    inverse, zero_point = np.float32(1) / scale_of(y), unsigned_zero_point(y)
    a_gain = scale_of(node.input(0).spec) * inverse
    b_gain = scale_of(node.input(1).spec) * inverse * np.float32(_sign(node))
    return lambda a, b: round_stored(a * a_gain + zero_point + b * b_gain, y)


@rule("MULTIPLY", engine="SH", when=lambda n, t: all_bytes(n, t) and n.params["scale"] == 1)
def multiply(node: Node, target: Target) -> Step:
    """The product of the two zero points is left out of the product, and added as a constant."""
    a, b, y = node.input(0).spec, node.input(1).spec, node.output.spec
    gain = scale_of(a) * scale_of(b) * (np.float32(1) / scale_of(y))
    gain *= np.float32(node.params["scale"])
    za, zb = unsigned_zero_point(a), unsigned_zero_point(b)
    offset = za * gain * zb + unsigned_zero_point(y)
    return lambda a, b: round_stored((a * b - za * zb) * gain + offset, y)


@rule("MULTIPLY", engine="SH", when=all_bytes, approximate=True)
def scaled_multiply(node: Node, target: Target) -> Step:
    """With a factor, the shader breaks a near tie in a way that is not known."""
    return multiply(node, target)


def has_channel_slopes(node: Node, target: Target) -> bool:
    x, alpha = node.input(0), node.input(1)
    by_channel = x.spec.rank == 4 and alpha.spec.shape == (1, 1, x.spec.shape[2], 1)
    return by_channel and alpha.data is not None and all_bytes(node, target)


@rule("PRELU", engine="SH", when=has_channel_slopes)
def prelu(node: Node, target: Target) -> Step:
    alpha_scale, y = scale_of(node.input(1).spec), node.output.spec
    gain = scale_of(node.input(0).spec) * (np.float32(1) / scale_of(y))
    return lambda x, alpha: shader_round(x * gain * np.where(x > 0, 1, alpha * alpha_scale), y)
