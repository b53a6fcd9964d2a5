"""Sliding windows over channel-last images."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vx._core.types import Array
from vx.sim._registry import Sizes

_FEW_TAPS = 4


def channel_last(x: Array) -> Array:
    return x.transpose(0, 2, 3, 1)


def channel_first(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2)


@dataclass(frozen=True)
class Geometry:
    """A 2-D window in ovxlib's terms: lists are (W, H), and `pad` (left, right, top, bottom)."""

    ksize: Sizes
    stride: Sizes
    pad: Sizes
    dilation: Sizes = (1, 1)

    def output(self, axis: int, size: int) -> int:
        room = size + sum(self.pad[2 * axis : 2 * axis + 2]) - self._span(axis)
        return room // self.stride[axis] + 1

    def windows(self, x: Array, fill: float = 0) -> Array:
        """View (N, H, W, C) as (N, output H, output W, kernel H, kernel W, C)."""
        if any(self.pad):
            left, right, top, bottom = self.pad
            batch, height, width, depth = x.shape
            padded = np.full(
                (batch, top + height + bottom, left + width + right, depth), fill, x.dtype
            )
            padded[:, top : top + height, left : left + width] = x
            x = padded
        view = sliding_window_view(x, (self._span(1), self._span(0)), axis=(1, 2))  # type: ignore[call-overload, unused-ignore]
        (step_w, step_h), (gap_w, gap_h) = self.stride, self.dilation
        taps: Array = view[:, ::step_h, ::step_w, :, ::gap_h, ::gap_w]
        return taps.transpose(0, 1, 2, 4, 5, 3)

    def reduce(self, combine: np.ufunc, x: Array, fill: float = 0) -> Array:
        """Combine the values in each window of (N, H, W, C)."""
        windows = self.windows(x, fill)
        for _ in range(2):  # rows first, which are long in memory
            if windows.shape[3] > _FEW_TAPS:
                windows = combine.reduce(windows, 3)
            else:  # NumPy is slow to reduce a short axis
                windows = functools.reduce(combine, np.moveaxis(windows, 3, 0))
        return windows

    def _span(self, axis: int) -> int:
        return (self.ksize[axis] - 1) * self.dilation[axis] + 1
