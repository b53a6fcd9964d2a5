import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel


@kernel("STRIDED_SLICE", moves_data=True)
def strided_slice(x: Array, *, begin_dims: Sizes, end_dims: Sizes, stride_dims: Sizes) -> Array:
    return x[tuple(map(slice, begin_dims, end_dims, stride_dims))[::-1]]


@kernel("REVERSE", moves_data=True)
def reverse(x: Array, *, axis: Sizes) -> Array:
    return np.flip(x, tuple(~each for each in axis))
