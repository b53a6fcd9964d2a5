import math

import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel
from vx.sim._windows import Geometry, channel_first, channel_last


@kernel("POOL")
def pool(x: Array, *, type: str, ksize: Sizes, stride: Sizes, pad: Sizes) -> Array:
    geometry, image = Geometry(ksize, stride, pad), channel_last(x)
    if type == "VX_NN_POOLING_MAX":
        return channel_first(geometry.reduce(np.maximum, image, image.min() if any(pad) else 0))
    count: int | Array = math.prod(ksize)
    if type != "VX_NN_POOLING_AVG":
        count = geometry.windows(np.ones((1, *image.shape[1:3], 1))).sum((3, 4))
    is_l2 = type == "VX_NN_POOLING_L2"
    mean = geometry.windows(np.square(image) if is_l2 else image).sum((3, 4), np.float64) / count
    return channel_first(np.sqrt(mean) if is_l2 else mean)


@kernel("POOLWITHARGMAX")
def pool_with_argmax(x: Array, *, ksize: Sizes, stride: Sizes, pad: Sizes) -> tuple[Array, Array]:
    planes = x.reshape(-1, *x.shape[-2:], 1)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    windows = Geometry(ksize, stride, pad).windows(planes, fill=lowest)
    windows = windows.reshape(*windows.shape[:3], -1)
    return windows.max(-1), windows.argmax(-1)


@kernel("MAXPOOLWITHARGMAX")
def pool_with_flat_argmax(
    x: Array, *, ksize: Sizes, stride: Sizes, pad: Sizes
) -> tuple[Array, Array]:
    values, taps = pool_with_argmax(x, ksize=ksize, stride=stride, pad=pad)
    plane, row, column = np.ix_(*map(np.arange, taps.shape))
    row = np.maximum(row * stride[1] - pad[2] + taps // ksize[0], 0)
    column = np.maximum(column * stride[0] - pad[0] + taps % ksize[0], 0)
    return values, (plane * x.shape[-2] + row) * x.shape[-1] + column


@kernel("UPSAMPLE")
def unpool(x: Array, indices: Array) -> Array:
    places = np.arange(4).reshape(2, 1, 2)
    return np.where(indices[..., None, :, None] == places, x[..., None, :, None], 0)
