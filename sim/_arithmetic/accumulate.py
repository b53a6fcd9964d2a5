"""Sums of products over channel-last images, exact whenever the operands are steps."""

from typing import Any

import numpy as np

from vx._core.types import Array
from vx.sim._arithmetic.requantize import CoreRequantizer
from vx.sim._native import ffi, floats, loops
from vx.sim._windows import Geometry


def exact_dtype(weights: Array, x_limits: tuple[int, int]) -> type[np.floating[Any]]:
    """float32 if no partial sum can leave its 24 bits, for weights of one row per output."""
    rows = weights.reshape(len(weights), -1)
    up, down = np.maximum(rows, 0).sum(1, np.float64), np.maximum(-rows, 0).sum(1, np.float64)
    below, above = -x_limits[0], x_limits[1]
    worst = np.maximum(up * above + down * below, up * below + down * above).max()
    return np.float32 if worst <= 1 << 24 else np.float64


class Dense:
    """A convolution as one matrix product. `weights` is (Oc, Ic, H, W)."""

    def __init__(self, weights: Array, geometry: Geometry) -> None:
        self._geometry = geometry
        self._matrix = np.ascontiguousarray(weights.transpose(2, 3, 1, 0)).reshape(-1, len(weights))
        self._is_pointwise = max(*geometry.ksize, *geometry.stride) == 1 and not any(geometry.pad)

    def __call__(self, x: Array, requantize: CoreRequantizer | None = None) -> Array:
        patches = x if self._is_pointwise else self._geometry.windows(x)
        acc = patches.reshape(-1, len(self._matrix)) @ self._matrix
        acc = acc.reshape(*patches.shape[:3], -1)
        return requantize(acc) if requantize else acc


class Depthwise:
    """A convolution of each channel on its own. `weights` is (Oc, H, W)."""

    def __init__(self, weights: Array, geometry: Geometry, multiplier: int, steps: bool) -> None:
        self._geometry, self._multiplier = geometry, multiplier
        self._weights = np.ascontiguousarray(weights.transpose(1, 2, 0))
        # Sums of steps are exact in any order. Sums of floats are not, so they stay with NumPy.
        self._loops: Any = loops() if steps and weights.dtype == np.float32 else None

    def __call__(self, x: Array, requantize: CoreRequantizer | None = None) -> Array:
        if self._multiplier > 1:
            x = x.repeat(self._multiplier, axis=-1)
        if self._loops and (requantize is None or requantize.native):
            return self._in_c(np.ascontiguousarray(x), requantize)
        acc: Array = np.einsum(
            "nhwjic,jic->nhwc", self._geometry.windows(x), self._weights, order="C"
        )
        return requantize(acc) if requantize else acc

    def _in_c(self, x: Array, requantize: CoreRequantizer | None) -> Array:
        g, (batch, height, width, depth) = self._geometry, x.shape
        across, down = (
            ffi.new(
                "axis *", [n, g.output(a, n), g.ksize[a], g.stride[a], g.dilation[a], g.pad[2 * a]]
            )
            for a, n in enumerate((width, height))
        )
        y = np.empty((batch, down.output, across.output, depth), np.float32)
        how = requantize.native if requantize else ffi.NULL
        for image, result in zip(x, y, strict=True):
            self._loops.vx_depthwise(
                floats(image), floats(self._weights), floats(result), depth, across, down, how
            )
        return y
