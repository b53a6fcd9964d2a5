"""Quantizing and dequantizing at a model's float32 ends."""

import numpy as np

from vx._core.program import Node, Value
from vx._core.targets import Target
from vx._core.types import Array, DataType
from vx.sim._arithmetic.forms import are_bytes
from vx.sim._arithmetic.requantize import scale_of, shader_round
from vx.sim._arithmetic.tensor_processor import scale_to, short_float
from vx.sim._registry import Step, rule


def _pairs(real: Value, quantized: Value) -> bool:
    return real.spec.datatype is DataType.FLOAT32 and are_bytes([quantized])


def _quantizes(node: Node, target: Target) -> bool:
    return _pairs(node.input(0), node.output)


def _dequantizes(node: Node, target: Target) -> bool:
    return _pairs(node.output, node.input(0))


def _uses_tp(node: Node, target: Target) -> bool:
    return target.converts_on_tp and node.output.spec.size > 1


def _without_nan(real: Array) -> Array:
    """NaN becomes the least value, as in the other conversions."""
    return np.asarray(np.fmax(real, np.float32(-np.inf)))


@rule("DATACONVERT", engine="TP", when=lambda n, t: _uses_tp(n, t) and _quantizes(n, t))
def quantize_on_tp(node: Node, target: Target) -> Step:
    y = node.output.spec
    return lambda real: scale_to(short_float(_without_nan(real)), 1 / y.scale, y)


@rule("DATACONVERT", engine="TP", when=lambda n, t: _uses_tp(n, t) and _dequantizes(n, t))
def dequantize_on_tp(node: Node, target: Target) -> Step:
    scale = short_float(node.input(0).spec.scale)
    return lambda steps: short_float(steps.astype(np.float64) * scale).astype(np.float32)


@rule("DATACONVERT", engine="SH", when=_quantizes)
def quantize(node: Node, target: Target) -> Step:
    y = node.output.spec
    inverse = np.float32(1) / scale_of(y)
    return lambda real: shader_round(_without_nan(real) * inverse, y)


@rule("DATACONVERT", engine="SH", when=_dequantizes)
def dequantize(node: Node, target: Target) -> Step:
    scale = scale_of(node.input(0).spec)
    return lambda steps: steps * scale
