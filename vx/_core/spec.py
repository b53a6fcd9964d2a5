"""What a tensor is, apart from its contents."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from vx._core.errors import GraphError
from vx._core.limits import MAX_RANK, MAX_TENSOR_BYTES
from vx._core.quantization import Quantization
from vx._core.types import Array, DataType, Perm, Shape, TensorAttribute


@dataclass(frozen=True, init=False)
class TensorSpec:
    """Element type, shape (innermost axis first), role and quantization.

    On a transient tensor, an empty shape or a size of 0 means "infer it".
    On any other, an empty shape is a scalar.
    """

    datatype: DataType
    shape: Shape
    attr: TensorAttribute
    quantization: Quantization | None

    def __init__(
        self,
        datatype: DataType | str,
        shape: Sequence[int] = (),
        attr: TensorAttribute | str = TensorAttribute.TRANSIENT,
        quantization: Quantization | None = None,
    ) -> None:
        try:
            sizes = tuple(operator.index(size) for size in shape)
        except TypeError:
            raise GraphError(f"a shape is a sequence of integers, not {shape!r}") from None
        object.__setattr__(self, "datatype", DataType(datatype))
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "attr", TensorAttribute(attr))
        object.__setattr__(self, "quantization", quantization)
        self._check_shape()
        if quantization is not None:
            self._check_quantization(quantization)

    def _check_shape(self) -> None:
        if self.rank > MAX_RANK:
            raise GraphError(f"shape {self.shape} has more than {MAX_RANK} axes; merge some")
        if min(self.shape, default=1) < (0 if self.attr is TensorAttribute.TRANSIENT else 1):
            raise GraphError(f"shape {self.shape} has a size below 1; shapes must be static")
        if self.size * self.dtype.itemsize > MAX_TENSOR_BYTES:
            raise GraphError(f"shape {self.shape} is past the limit of 2 GiB a tensor; split it")

    def _check_quantization(self, quantization: Quantization) -> None:
        if not isinstance(quantization, Quantization):
            raise GraphError(f"quantization must be a vx.Quantization, not {quantization!r}")
        if not self.datatype.is_integer:
            raise GraphError(f"{self.datatype.value} cannot be quantized; use an integer type")
        least, most = self.datatype.limits
        for point in quantization.zero_points:
            if not least <= point <= most:
                raise GraphError(
                    f"zero point {point} does not fit {self.datatype.value}; "
                    f"use one from {least} to {most}"
                )
        axis, count = quantization.channel_dim, len(quantization.scales)
        if axis is None or not (self.shape and self.size):
            return
        if axis not in range(self.rank) or self.shape[axis] != count:
            raise GraphError(
                f"{count} scales do not fit axis {axis} of shape {self.shape}; "
                "channel_dim counts from the innermost axis"
            )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays that hold this tensor."""
        return self.datatype.dtype

    @property
    def array_shape(self) -> tuple[int, ...]:
        """The shape of the arrays that hold this tensor: `shape` reversed."""
        return self.shape[::-1]

    @property
    def scale(self) -> float:
        """The first scale, or 1 without quantization."""
        return self.quantization.scales[0] if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        """The first zero point, or 0 without quantization."""
        return self.quantization.zero_points[0] if self.quantization else 0

    def as_transient_spec(self) -> "TensorSpec":
        return replace(self, attr=TensorAttribute.TRANSIENT)

    def quantize(self, real: npt.ArrayLike) -> Array:
        """The stored values nearest to `real`: ties go to even, and the range saturates."""
        if not self.datatype.is_integer:
            return np.asarray(real, self.dtype)
        scales, zero_points = broadcast_quantization(self)
        steps = np.rint(np.asarray(real, np.float64) / scales) + zero_points
        return np.asarray(np.clip(steps, *self.datatype.limits), self.dtype)

    def dequantize(self, stored: npt.ArrayLike) -> Array:
        """The real values that `stored` stands for, as float32."""
        scales, zero_points = broadcast_quantization(self)
        return np.asarray((np.asarray(stored, np.float64) - zero_points) * scales, np.float32)

    def __str__(self) -> str:
        text = f"{self.datatype.value} {self.shape}"
        return f"{text} {self.quantization}" if self.quantization else text


def is_per_channel(spec: TensorSpec) -> bool:
    return spec.quantization is not None and spec.quantization.channel_dim is not None


def same_encoding(a: TensorSpec, b: TensorSpec) -> bool:
    """Whether equal stored values mean equal real values."""
    return (a.datatype, a.quantization) == (b.datatype, b.quantization)


def broadcast_quantization(spec: TensorSpec) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor's array."""
    quantization = spec.quantization
    if quantization is None or quantization.channel_dim is None:
        return np.asarray(spec.scale), np.asarray(spec.zero_point)
    shape = (-1,) + (1,) * quantization.channel_dim
    return np.reshape(quantization.scales, shape), np.reshape(quantization.zero_points, shape)


def transpose_spec(spec: TensorSpec, perm: Perm) -> TensorSpec:
    if spec.rank != len(perm):
        raise GraphError(f"shape {spec.shape} has {spec.rank} axes but its layout has {len(perm)}")
    quantization = spec.quantization
    if quantization and quantization.channel_dim is not None:
        quantization = replace(quantization, channel_dim=perm.index(quantization.channel_dim))
    return replace(spec, shape=tuple(spec.shape[axis] for axis in perm), quantization=quantization)


def transpose_array(array: Array, perm: Sequence[int]) -> Array:
    """Apply an innermost-first `perm` to a NumPy array."""
    return array.transpose([~axis for axis in reversed(perm)])
