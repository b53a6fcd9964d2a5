import numpy as np

from vx._core.spec import transpose_array
from vx._core.types import Array
from vx.sim._registry import Sizes, kernel


@kernel("RESHAPE2", moves_data=True)
def reshape(x: Array, *, size: Sizes) -> Array:
    return np.reshape(x, size[::-1])


@kernel("PERMUTE", moves_data=True)
def permute(x: Array, *, perm: Sizes) -> Array:
    return transpose_array(x, perm)
