"""The spread of a tensor's values, and the encodings that suit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vx._core.quantization import Quantization, finest_int16
from vx._core.spec import TensorSpec
from vx._core.traits import Range
from vx._core.types import Array, DataType

# A value's bin is the top of its float32 bits, so the bins need no range in advance.
_DROPPED_BITS = 18
_BINS = 1 << 32 - _DROPPED_BITS
_SHRINKAGES = 2 ** -(np.arange(33) / 8)
_LEAST_SCALE = 1e-9
# Rounding errors cancel in the next layer's sums. Those of saturation all have one sign, and fall
# on the strongest features.
_SATURATION_WEIGHT = 10


@dataclass(frozen=True)
class Histogram:
    values: Array
    counts: Array
    low: float
    high: float

    @classmethod
    def of(cls, batch: Array) -> Self:
        counts = np.zeros(_BINS, np.int64)
        for sample in batch.reshape(len(batch), -1):
            counts += np.bincount(sample.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)
        bins = np.flatnonzero(counts).astype(np.uint32)
        middles = ((bins << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).view(np.float32)
        low, high = float(batch.min()), float(batch.max())
        return cls(np.nan_to_num(middles).clip(low, high), counts[bins], low, high)

    def clipped(self, low: float, high: float) -> Self:
        ends = np.clip([self.low, self.high], low, high).tolist()
        return type(self)(self.values.clip(low, high), self.counts, *ends)

    @property
    def range(self) -> Range:
        return min(self.low, 0), max(self.high, 0)


def union(ranges: Sequence[Range]) -> Range:
    """The least range that holds them all, and zero."""
    return min(0, 0, *(low for low, _ in ranges)), max(0, 0, *(high for _, high in ranges))


def best_range(histograms: Sequence[Histogram]) -> Range:
    """The 8-bit range with the least squared error, from rounding and, weighted, saturation."""
    if not histograms:
        return 0, 0
    values = np.concatenate([each.values for each in histograms]).astype(np.float64)
    counts = np.concatenate([each.counts for each in histograms])
    counts = np.where(np.abs(values) < 1e-30, 0, counts)  # zero is always exact
    least, most = union([each.range for each in histograms])
    lows, highs = least * _SHRINKAGES, most * _SHRINKAGES
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
    above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
    rounding = ((highs - lows[:, None]) / 255) ** 2 / 12 * counts.sum()
    row, column = np.unravel_index(
        np.argmin(_SATURATION_WEIGHT * (below[:, None] + above) + rounding), rounding.shape
    )
    return float(lows[row]), float(highs[column])


def asymmetric(datatype: DataType, low: float, high: float) -> TensorSpec:
    """The 8-bit encoding of a range that holds zero."""
    scale = max((high - low) / 255, _LEAST_SCALE) if high > low else 1 / 255
    zero_point = datatype.limits[0] + round(-low / scale)
    return TensorSpec(datatype, quantization=Quantization.asymmetric(scale, zero_point))


def fixed_point(low: float, high: float) -> TensorSpec:
    """The finest int16 encoding that holds the range."""
    return TensorSpec(DataType.INT16, quantization=finest_int16(max(-low, high)))
