"""Indices that arrive at run time."""

import numpy as np

from vx._core.errors import GraphError
from vx._core.types import Array


def checked(indices: Array, size: int, *, from_end: bool = False) -> Array:
    """`indices` for an axis of `size`. Outside it, what the NPU reads or writes is undefined."""
    least = -size if from_end else 0
    outside = indices[(indices < least) | (indices >= size)]
    if outside.size:
        raise GraphError(
            f"index {int(outside[0])} is outside an axis of size {size}; "
            f"give indices from {least} to {size - 1}"
        )
    return indices.astype(np.intp, copy=False)
