import numpy as np

from vx._core.types import Array
from vx.sim._registry import Sizes, kernel

# A kernel's result is reshaped to the output's shape, which merges the axes split here.


@kernel("DEPTH2SPACE", moves_data=True)
def depth_to_space(x: Array, *, block_size: int, mode: str) -> Array:
    batch, _, height, width = x.shape
    if mode == "VSI_NN_DEPTH2SPACE_CRD":
        blocks = x.reshape(batch, -1, block_size, block_size, height, width)
        return blocks.transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, block_size, block_size, -1, height, width).transpose(0, 3, 4, 1, 5, 2)


@kernel("SPACE2DEPTH", moves_data=True)
def space_to_depth(x: Array, *, block_size: Sizes) -> Array:
    return _cut_blocks(x, block_size).transpose(0, 3, 5, 1, 2, 4)


@kernel("REORG", moves_data=True)
def reorg(x: Array, *, stride: int) -> Array:
    batch, _, height, width = x.shape
    spread = x.reshape(batch, -1, height * stride, width * stride)
    return space_to_depth(spread, block_size=(stride, stride))


@kernel("SPACE2BATCH", moves_data=True)
def space_to_batch(x: Array, *, block_size: Sizes, pad: Sizes) -> Array:
    left, right, top, bottom = pad
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    return _cut_blocks(padded, block_size).transpose(3, 5, 0, 1, 2, 4)


@kernel("BATCH2SPACE", moves_data=True)
def batch_to_space(x: Array, *, block_size: Sizes, crop: Sizes) -> Array:
    (across, down), (left, right, top, bottom) = block_size, crop
    _, channels, rows, columns = x.shape
    height, width = rows * down, columns * across
    blocks = x.reshape(down, across, -1, channels, rows, columns).transpose(2, 3, 4, 0, 5, 1)
    images = blocks.reshape(-1, channels, height, width)
    return images[:, :, top : height - bottom, left : width - right]


@kernel("SHUFFLECHANNEL", moves_data=True)
def shuffle_channel(x: Array, *, group_number: int, axis: int) -> Array:
    last = np.moveaxis(x, ~axis, -1)
    mixed = last.reshape(*last.shape[:-1], group_number, -1).swapaxes(-1, -2)
    return np.moveaxis(mixed.reshape(last.shape), -1, ~axis)


def _cut_blocks(x: Array, block_size: Sizes) -> Array:
    """Axes: batch, channel, row of blocks, row in a block, column of blocks, column in a block."""
    (batch, channels, height, width), (across, down) = x.shape, block_size
    return x.reshape(batch, channels, height // down, down, width // across, across)
