"""How the simulator holds a tensor between kernels.

An integer tensor is held as its *steps*, `stored - zero_point`, so that real zero is 0 and a
product of steps is an accumulator. Up to 16 bits the steps are float32, which holds them exactly
and suits BLAS; wider ones are int64. Floats are float32, and booleans are bool.

Arrays have the tensor's `array_shape` but any order in memory. A convolution leaves its result
channel-last, NumPy's elementwise functions keep that order, and the next convolution finds it.
"""

from typing import Any

import numpy as np

from vx._core.spec import TensorSpec, broadcast_quantization
from vx._core.types import Array


def held_dtype(spec: TensorSpec) -> np.dtype[Any]:
    if spec.datatype.is_integer and spec.datatype.bits > 16:
        return np.dtype(np.int64)
    return np.dtype(np.bool_ if spec.dtype == np.bool_ else np.float32)


def step_limits(spec: TensorSpec) -> tuple[int, int]:
    """The least and the greatest step of a tensor with one zero point."""
    least, most = spec.datatype.limits
    return least - spec.zero_point, most - spec.zero_point


def hold(stored: Array, spec: TensorSpec) -> Array:
    held = stored.astype(held_dtype(spec))
    if spec.quantization and any(spec.quantization.zero_points):
        held -= broadcast_quantization(spec)[1].astype(held.dtype)
    return held


def store(held: Array, spec: TensorSpec) -> Array:
    if spec.quantization and any(spec.quantization.zero_points):
        held = held + broadcast_quantization(spec)[1].astype(held.dtype)
    return held.astype(spec.dtype, order="C")


def to_real(held: Array, spec: TensorSpec) -> Array:
    """What a kernel sees: float32 for floats and quantized data, int64 for plain integers."""
    if spec.quantization:
        return np.asarray(held * broadcast_quantization(spec)[0].astype(np.float32))
    return held.astype(np.int64, copy=False) if spec.datatype.is_integer else held


def from_real(real: Array, spec: TensorSpec) -> Array:
    """Round a kernel's result to `spec`: ties go to even, and the range saturates."""
    if not spec.datatype.is_integer:
        return real.astype(spec.dtype, copy=False).astype(held_dtype(spec), copy=False)
    scales, zero_points = broadcast_quantization(spec)
    least, most = spec.datatype.limits
    if real.dtype.kind in "iub" and not spec.quantization:
        return np.clip(real.astype(np.int64), least, most).astype(held_dtype(spec), copy=False)
    exact = np.float32 if held_dtype(spec) == real.dtype == np.float32 else np.float64
    steps = np.rint(np.divide(real, scales, dtype=exact))
    # fmax and fmin turn NaN into a limit, where clip would let it through.
    np.fmax(steps, np.asarray(least - zero_points, exact), out=steps)
    np.fmin(steps, np.asarray(min(most, 2**63 - 1024) - zero_points, exact), out=steps)
    return np.asarray(steps, held_dtype(spec))
