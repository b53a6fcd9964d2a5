import numpy as np

from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx.sim._registry import Sizes, kernel


@kernel("TILE", moves_data=True)
def tile(x: Array, *, multiples: Sizes) -> Array:
    return np.tile(x, multiples[::-1])


@kernel("SIGNAL_FRAME", moves_data=True)
def signal_frame(x: Array, *, window_length: int, step: int, axis: int, out: TensorSpec) -> Array:
    positions = step * np.arange(out.shape[axis + 1])[:, None] + np.arange(window_length)
    widths = [(0, 0)] * x.ndim
    widths[~axis] = (0, window_length)
    return np.take(np.pad(x, widths), positions, ~axis)
