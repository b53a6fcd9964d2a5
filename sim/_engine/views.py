"""Tensors as the engine holds them: strided views of buffers that have no address yet.

An 8-bit tensor is bytes that count from its type's least value, so int8 and uint8 are alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from vx._core.spec import TensorSpec, is_per_channel
from vx._core.types import Array, DataType, Shape

BYTE, SHORT, FLOAT, INDEX = map(np.dtype, (np.uint8, np.int16, np.float32, np.int32))
CHANNEL_LAST = (0, 2, 3, 1)
_ALIGNMENT = 64
_SLACK = 256  # as in engine.h


class Declined(Exception):
    """The engine has no kernel for this case, so NumPy runs the job."""


def need(condition: object) -> None:
    if not condition:
        raise Declined


def element_of(spec: TensorSpec) -> np.dtype[Any]:
    if spec.datatype is DataType.FLOAT32:
        return FLOAT
    if spec.datatype is DataType.INT16 and spec.quantization and not is_per_channel(spec):
        need(spec.zero_point == 0)
        return SHORT
    need(spec.datatype in (DataType.UINT8, DataType.INT8) and not is_per_channel(spec))
    return BYTE


def allocate(size: int) -> Array:
    """Aligned bytes, with room after them for a kernel's last vector."""
    memory = np.zeros(size + _ALIGNMENT + _SLACK, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :]


@dataclass(eq=False)
class Buffer:
    size: int
    memory: Array | None = None
    """A constant has its own from the start. The others get a part of the arena."""


@dataclass(frozen=True)
class View:
    """Axes are in NumPy's order. The offset and the strides are in bytes."""

    buffer: Buffer
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    offset: int = 0

    def __post_init__(self) -> None:
        reach = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        assert min(*self.strides, self.offset, min(self.shape) - 1) >= 0, self
        assert self.offset + reach + self.dtype.itemsize <= self.buffer.size, self

    @classmethod
    def new(cls, shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int] = ()) -> Self:
        """A whole buffer. `order` lists the axes as they lie in it, outermost first."""
        strides, size = [0] * len(shape), dtype.itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis], size = size, size * shape[axis]
        return cls(Buffer(size), dtype, tuple(shape), tuple(strides))

    @classmethod
    def of(cls, data: Array) -> Self:
        """A constant."""
        view = cls.new(data.shape, data.dtype)
        view.buffer.memory = allocate(view.buffer.size)
        view.array[...] = data
        return view

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @cached_property
    def array(self) -> Array:
        return np.ndarray(self.shape, self.dtype, self.buffer.memory, self.offset, self.strides)

    def transpose(self, axes: Sequence[int]) -> Self:
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def __getitem__(self, slices: Sequence[slice]) -> Self:
        taken = [range(n)[each] for n, each in zip(self.shape, slices, strict=True)]
        need(all(each and each.step > 0 for each in taken))
        pairs = list(zip(taken, self.strides, strict=True))
        offset = self.offset + sum(each.start * stride for each, stride in pairs)
        strides = tuple(each.step * stride for each, stride in pairs)
        return replace(self, shape=tuple(map(len, taken)), strides=strides, offset=offset)

    def along(self, axis: int, start: int, count: int) -> Self:
        cut = slice(start, start + count)
        return self[[cut if each == axis else slice(None) for each in range(len(self.shape))]]

    def broadcast(self, shape: Shape) -> Self:
        ones = len(shape) - len(self.shape)
        need(ones >= 0 and all(n in (1, m) for n, m in zip(self.shape, shape[ones:], strict=True)))
        own = (stride * (n > 1) for n, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * ones, *own))

    def reshaped(self, shape: Shape) -> Self | None:
        """The same elements in another shape, or None if that takes a copy."""
        need(math.prod(shape) == self.size)
        runs = merge_axes(self.shape[::-1], [self.strides[::-1]])
        (left, (stride,)), strides = runs.pop(0), []
        for n in reversed(shape):
            if left == 1 and n > 1:
                left, (stride,) = runs.pop(0)
            if left % n:
                return None
            strides.append(stride)
            left, stride = left // n, stride * n
        return replace(self, shape=shape, strides=tuple(strides[::-1]))


def merge_axes(sizes: Sequence[int], strides: Sequence[Shape]) -> list[tuple[int, Shape]]:
    """The fewest loops over several views, innermost first: each one's size and strides."""
    loops: list[tuple[int, Shape]] = []
    for size, steps in zip(sizes, zip(*strides, strict=True), strict=True):
        if loops and steps == tuple(loops[-1][0] * step for step in loops[-1][1]):
            loops[-1] = (loops[-1][0] * size, loops[-1][1])
        elif size > 1:
            loops.append((size, steps))
    return loops or [(1, (0,) * len(strides))]
