from typing import Literal

import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel

_MODES: dict[str, Literal["edge", "symmetric", "reflect"]] = {
    "VSI_NN_PAD_MODE_REPLICATE": "edge",
    "VSI_NN_PAD_MODE_SYMMETRIC": "symmetric",
    "VSI_NN_PAD_MODE_REFLECT": "reflect",
}


@kernel("PAD", "PAD2")
def pad(x: Array, *, front_size: Sizes, back_size: Sizes, const_val: float, mode: str) -> Array:
    widths = list(zip(front_size, back_size, strict=True))[::-1]
    if mode == "VSI_NN_PAD_MODE_CONSTANT":
        return np.pad(x, widths, constant_values=const_val)
    return np.pad(x, widths, _MODES[mode])
