"""From an exact accumulator to the output's steps."""

from typing import Any

import numpy as np
import numpy.typing as npt

from vx._core.spec import TensorSpec
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._native import ffi, floats, loops
from vx.sim._values import held_dtype, step_limits

_BLOCK = 1 << 14  # elements; their float64 copy stays in cache


def core_multiplier(x_scale: float, w_scale: float, y_scale: float, target: Target) -> Array:
    """`sx * sw / sy` as the convolution core has it: float32, cut to the chip's width."""
    multiplier = np.array([np.float32(x_scale) * np.float32(w_scale) / np.float32(y_scale)])
    mask = np.uint32(0xFFFFFFFF << 24 - target.multiplier_bits & 0xFFFFFFFF)
    return (multiplier.view(np.uint32) & mask).view(np.float32)


class CoreRequantizer:
    """`rint((acc + bias) * multiplier)` with an exact product, as on the convolution core."""

    def __init__(
        self, bias: npt.ArrayLike, multiplier: Array, y: TensorSpec, relu: bool = False
    ) -> None:
        least, self._most = step_limits(y)
        self._least = max(least, 0) if relu else least
        self._dtype = held_dtype(y)
        self._loops = loops() if self._dtype == np.float32 else None
        per_channel = np.array(np.broadcast_arrays(bias, multiplier), np.float64)
        # Whole periods of the channels, long enough for the loops to run at full width.
        span = 256 if self._loops else _BLOCK
        self._bias, self._multiplier = np.tile(per_channel, -(-span // per_channel.shape[1]))
        self.native: Any = None
        """The same, for the C loops."""
        if self._loops:
            tables = [ffi.from_buffer("double[]", t) for t in (self._bias, self._multiplier)]
            self.native = ffi.new(
                "requantizer *", [*tables, len(self._bias), self._least, self._most]
            )

    def __call__(self, acc: Array) -> Array:
        """Requantize a contiguous, channel-last array, in place where its type allows."""
        if self._loops and acc.dtype == np.float32:
            self._loops.vx_requantize(floats(acc), acc.size, self.native)
            return acc
        flat, period = acc.reshape(-1), len(self._bias)
        for start in range(0, flat.size, period):
            block = flat[start : start + period]
            wide = block.astype(np.float64)
            wide += self._bias[: block.size]
            wide *= self._multiplier[: block.size]
            block[:] = np.rint(wide, out=wide)
        np.clip(flat, self._least, self._most, out=flat)
        return flat.reshape(acc.shape).astype(self._dtype, copy=False)


def shader_round(scaled: Array, y: TensorSpec, relu: bool = False) -> Array:
    """A shader adds the zero point in float32, which drops low bits, and only then rounds.

    ovxlib turns int8 tensors into uint8, so their zero point is 128 higher there.
    """
    offset = np.float32(y.zero_point + (128 if y.datatype.limits == (-128, 127) else 0))
    least, most = step_limits(y)
    scaled += offset
    np.rint(scaled, out=scaled)
    scaled -= offset
    return np.clip(scaled, max(least, 0) if relu else least, most, out=scaled)
