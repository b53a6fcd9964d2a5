from collections.abc import Callable

import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel

_REDUCTIONS: dict[str, Callable[..., Array]] = {"VSI_NN_REDUCE_MEAN": np.mean}


@kernel("REDUCE")
def reduce(x: Array, *, type: str, axis: Sizes, keep_dim: bool) -> Array:
    wide = x.astype(np.float64) if x.dtype.kind == "f" else x
    return _REDUCTIONS[type](wide, axis=tuple(~a for a in axis), keepdims=keep_dim)
