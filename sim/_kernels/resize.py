import numpy as np

from vx._core.program import Node
from vx._core.spec import same_encoding
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._registry import Sizes, Step, kernel, planner
from vx.sim._windows import channel_first, channel_last

_NEAREST = "VSI_NN_INTERPOLATION_NEAREST_NEIGHBOR"


@kernel("RESIZE")
def resize(
    x: Array, *, type: str, size: Sizes, align_corners: bool, half_pixel_centers: bool
) -> Array:
    image, half = channel_last(x), np.float32(half_pixel_centers / 2)
    for axis, target in ((2, size[0]), (1, size[1])):
        count = image.shape[axis]
        inset = int(align_corners and target > 1)
        scale = np.float32(count - inset) / np.float32(target - inset)
        places = (np.arange(target, dtype=np.float32) + half) * scale
        if type == _NEAREST:
            nearest = (places + np.float32(align_corners / 2)).astype(np.intp)
            image = image.take(nearest, axis, mode="clip")
        else:
            image = _interpolate(image, places - half, axis)
    return channel_first(image)


@planner("RESIZE")
def plan_nearest(node: Node, target: Target) -> Step | None:
    """Picking pixels needs no scaling."""
    if node.params["type"] != _NEAREST or not same_encoding(node.input(0).spec, node.output.spec):
        return None
    return lambda x: resize(x, **node.params)


def _interpolate(image: Array, places: Array, axis: int) -> Array:
    below = np.floor(places)
    low = image.take(below.astype(np.intp), axis, mode="clip")
    result = image.take(below.astype(np.intp) + 1, axis, mode="clip")
    result = result if result.dtype.kind == "f" else result.astype(np.float64)
    result -= low
    result *= (places - below).reshape(-1, *[1] * (3 - axis))
    result += low
    return result
