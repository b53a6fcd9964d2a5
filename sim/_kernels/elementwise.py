import numpy as np

from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("ADD")
def add(a: Array, b: Array) -> Array:
    return np.add(a, b)
