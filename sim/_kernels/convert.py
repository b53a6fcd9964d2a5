"""Conversions work on stored values, which a kernel does not see, so they are planners."""

from dataclasses import replace

import numpy as np

from vx._core.program import Node
from vx._core.spec import TensorSpec, broadcast_quantization, same_encoding
from vx._core.targets import Target
from vx._core.types import Array, DataType
from vx.sim._registry import Step, planner
from vx.sim._values import from_real, hold, store, to_real


@planner("DATACONVERT")
def data_convert(node: Node, target: Target) -> Step:
    x, y = node.input(0).spec, node.output.spec
    if same_encoding(x, y):
        return lambda held: held
    if y.quantization is None:
        return lambda held: _saturate(to_real(held, x), y)
    scales, zero_points = broadcast_quantization(y)
    exact = np.float32 if y.datatype.bits <= 16 else np.float64

    def quantize(held: Array) -> Array:
        # Adding the zero point first decides which way a tie goes.
        stored = np.divide(to_real(held, x), scales, dtype=exact) + zero_points.astype(exact)
        return _hold_stored(stored, y)

    return quantize


@planner("CAST")
def cast(node: Node, target: Target) -> Step:
    x, y = node.input(0).spec, node.output.spec

    def step(held: Array) -> Array:
        stored = store(held, x)
        truncates = x.datatype.is_float and y.datatype.is_integer
        return _hold_stored(np.trunc(stored) if truncates else stored, y)

    return step


def _hold_stored(stored: Array, spec: TensorSpec) -> Array:
    return hold(_saturate(stored, replace(spec, quantization=None)), spec)


def _saturate(real: Array, spec: TensorSpec) -> Array:
    if spec.datatype is DataType.FLOAT16 and real.dtype.kind in "iu":
        real = np.clip(real.astype(np.float64), -65504, 65504)  # only floats overflow to infinity
    return from_real(real, spec)
