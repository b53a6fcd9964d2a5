"""Indices that arrive at run time."""

import numpy as np

from vx._core.errors import GraphError
from vx._core.types import Array


def checked(indices: Array, size: int) -> Array:
    """`indices` for an axis of `size`. Outside it, the NPU reads or writes whatever lies there."""
    outside = indices[(indices < 0) | (indices >= size)]
    if outside.size:
        raise GraphError(
            f"index {int(outside[0])} is outside an axis of size {size}; "
            f"give indices from 0 to {size - 1}"
        )
    return indices.astype(np.intp, copy=False)
