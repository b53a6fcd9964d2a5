import math

import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel
from vx.sim._windows import Geometry, channel_first, channel_last


@kernel("POOL")
def pool(x: Array, *, type: str, ksize: Sizes, stride: Sizes, pad: Sizes) -> Array:
    geometry, image = Geometry(ksize, stride, pad), channel_last(x)
    if type == "VX_NN_POOLING_MAX":
        return channel_first(geometry.windows(image, fill=image.min()).max((3, 4)))
    count: int | Array = math.prod(ksize)
    if type != "VX_NN_POOLING_AVG":
        count = geometry.windows(np.ones((1, *image.shape[1:3], 1))).sum((3, 4))
    is_l2 = type == "VX_NN_POOLING_L2"
    mean = geometry.windows(np.square(image) if is_l2 else image).sum((3, 4), np.float64) / count
    return channel_first(np.sqrt(mean) if is_l2 else mean)
