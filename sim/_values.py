"""How the simulator represents a tensor between kernels.

An integer tensor is *centred*: `stored - zero_point`. So real zero is 0, and a sum of products is
an accumulator. Up to 16 bits it is float32, which is exact for them and suits BLAS; wider integers
are int64. Floats are float32, and booleans are bool.

Arrays have the tensor's `array_shape` but any order in memory. A convolution leaves its result
channel-last, NumPy's elementwise functions keep that order, and the next convolution finds it.
"""

from typing import Any

import numpy as np

from vx._core.spec import TensorSpec, broadcast_quantization
from vx._core.types import Array


def working_dtype(spec: TensorSpec) -> np.dtype[Any]:
    if spec.datatype.is_integer and spec.datatype.bits > 16:
        return np.dtype(np.int64)
    return np.dtype(np.bool_ if spec.dtype == np.bool_ else np.float32)


def subtract_zero_point(stored: Array, spec: TensorSpec) -> Array:
    centred = stored.astype(working_dtype(spec))
    if spec.quantization and any(spec.quantization.zero_points):
        centred -= broadcast_quantization(spec)[1].astype(centred.dtype)
    return centred


def add_zero_point(centred: Array, spec: TensorSpec) -> Array:
    if spec.quantization and any(spec.quantization.zero_points):
        centred = centred + broadcast_quantization(spec)[1].astype(centred.dtype)
    return centred.astype(spec.dtype, order="C")


def to_real(centred: Array, spec: TensorSpec) -> Array:
    """What a kernel sees: float32 for floats and quantized data, int64 for plain integers."""
    if spec.quantization:
        real = np.asarray(centred * broadcast_quantization(spec)[0].astype(np.float32))
        real += 0  # rounding leaves -0, which no integer has
        return real
    return centred.astype(np.int64, copy=False) if spec.datatype.is_integer else centred


def from_real(real: Array, spec: TensorSpec) -> Array:
    """Round a kernel's result to `spec`: ties go to even, and the range saturates."""
    if not spec.datatype.is_integer:
        return real.astype(spec.dtype, copy=False).astype(working_dtype(spec), copy=False)
    least, most = spec.datatype.limits
    if real.dtype.kind in "iub" and not spec.quantization:
        whole = np.minimum(np.maximum(real.astype(np.int64), least), most)  # quicker than clip
        return np.asarray(whole, working_dtype(spec))
    scales, zero_points = broadcast_quantization(spec)
    exact = np.float32 if working_dtype(spec) == real.dtype == np.float32 else np.float64
    centred = np.rint(np.divide(real, scales, dtype=exact))
    # fmax and fmin turn NaN into a limit, where clip would let it through.
    np.fmax(centred, np.asarray(least - zero_points, exact), out=centred)
    np.fmin(centred, np.asarray(min(most, 2**63 - 1024) - zero_points, exact), out=centred)
    return np.asarray(centred, working_dtype(spec))
