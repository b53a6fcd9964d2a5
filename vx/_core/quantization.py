"""How stored integers stand for real numbers."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vx._core.errors import GraphError
from vx._core.types import Choice


class QuantType(Choice):
    ASYMMETRIC = "asymmetric"
    SYMMETRIC_PER_CHANNEL = "symmetric_per_channel"
    ASYMMETRIC_PER_CHANNEL = "asymmetric_per_channel"
    DYNAMIC_FIXED_POINT = "dynamic_fixed_point"


@dataclass(frozen=True, repr=False)
class Quantization:
    """`real = (stored - zero_point) * scale`. Make one with a class method.

    Scales are rounded to float32, which is what the driver keeps.
    """

    type: QuantType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    channel_dim: int | None = None
    fl: int | None = None

    def __post_init__(self) -> None:
        try:
            with np.errstate(over="ignore"):
                scales = np.asarray(self.scales, np.float32)
            zero_points = tuple(operator.index(point) for point in self.zero_points)
        except (TypeError, ValueError) as error:
            raise GraphError(f"scales must be numbers, and zero points integers: {error}") from None
        bad = scales[~(np.isfinite(scales) & (scales > 0))]
        if bad.size:
            raise GraphError(f"a scale must be a positive, finite float32, not {bad[0]}")
        if not scales.size or scales.shape != (len(zero_points),):
            raise GraphError(
                f"{scales.size} scales came with {len(zero_points)} zero points; "
                "give one of each per channel"
            )
        object.__setattr__(self, "type", QuantType(self.type))
        object.__setattr__(self, "scales", tuple(scales.tolist()))
        object.__setattr__(self, "zero_points", zero_points)

    @classmethod
    def asymmetric(cls, scale: float, zero_point: int = 0) -> Self:
        """One scale and one zero point for the whole tensor."""
        return cls(QuantType.ASYMMETRIC, (scale,), (zero_point,))

    @classmethod
    def per_channel(
        cls, channel_dim: int, scales: Sequence[float], zero_points: Sequence[int] | None = None
    ) -> Self:
        """A scale for each index along `channel_dim`, which counts from the innermost axis."""
        points = (0,) * len(scales) if zero_points is None else tuple(zero_points)
        kind = QuantType.ASYMMETRIC_PER_CHANNEL if any(points) else QuantType.SYMMETRIC_PER_CHANNEL
        return cls(kind, tuple(scales), points, channel_dim)

    @classmethod
    def fixed_point(cls, fl: int) -> Self:
        """Dynamic fixed point with `fl` fractional bits: `real = stored / 2**fl`."""
        if fl not in range(-127, 128):
            raise GraphError(f"fl must be an integer from -127 to 127, not {fl!r}")
        return cls(QuantType.DYNAMIC_FIXED_POINT, (2.0**-fl,), (0,), fl=int(fl))

    def __repr__(self) -> str:
        if self.fl is not None:
            return f"fixed_point({self.fl})"
        if self.channel_dim is not None:
            return f"per_channel({self.channel_dim}, {len(self.scales)} scales)"
        return f"asymmetric({self.scales[0]:.6g}, {self.zero_points[0]})"


def finest_int16(peak: float) -> Quantization:
    """The fixed point in which int16 holds magnitudes up to `peak` most finely."""
    return Quantization.fixed_point(min(math.floor(math.log2(32767 / (peak or 1))), 30))
