"""Quantizing and dequantizing at a model's float32 ends."""

import numpy as np

from vx._core.program import Node, Value
from vx._core.targets import Target
from vx._core.types import DataType
from vx.sim._arithmetic.forms import are_bytes
from vx.sim._arithmetic.requantize import scale_of, shader_round
from vx.sim._registry import Step, rule


def _pairs(real: Value, quantized: Value) -> bool:
    return real.spec.datatype is DataType.FLOAT32 and are_bytes([quantized])


@rule("DATACONVERT", engine="SH", when=lambda node, _: _pairs(node.input(0), node.output))
def quantize(node: Node, target: Target) -> Step:
    y = node.output.spec
    inverse = np.float32(1) / scale_of(y)
    # fmax turns NaN into the least value, as the other conversions do.
    return lambda real: shader_round(np.fmax(real * inverse, np.float32(-np.inf)), y)


@rule("DATACONVERT", engine="SH", when=lambda node, _: _pairs(node.output, node.input(0)))
def dequantize(node: Node, target: Target) -> Step:
    scale = scale_of(node.input(0).spec)
    return lambda steps: steps * scale
