import numpy as np

from vx._core.types import Array
from vx.sim._registry import kernel

_FINE_ANCHORS = ((23, 27), (37, 58), (81, 82))
_COARSE_ANCHORS = ((81, 82), (135, 169), (344, 319))
_IMAGE_SIZE = 416
_CENTRE_REACH = 1.05  # lets a centre reach the very edge of its cell


@kernel("CUSTOM_TINY_YOLOV4_POSTPROCESS")
def tiny_yolov4(coarse: Array, fine: Array, coarse_grid: Array, fine_grid: Array) -> list[Array]:
    heads = _decode(fine, fine_grid, _FINE_ANCHORS), _decode(coarse, coarse_grid, _COARSE_ANCHORS)
    return [np.concatenate(parts) for parts in zip(*heads, strict=True)]


def _decode(head: Array, grid: Array, anchors: tuple[tuple[int, int], ...]) -> tuple[Array, Array]:
    logits = head.reshape(3, 85, -1).swapaxes(1, 2)
    chances = 0.5 + 0.5 * np.tanh(logits / 2)
    offsets = (chances[..., :2] - 0.5) * _CENTRE_REACH + 0.5
    centres = (offsets + grid.reshape(2, -1).T) * (_IMAGE_SIZE / head.shape[-1])
    sizes = np.exp(logits[..., 2:4]) * np.array(anchors)[:, None]
    coarsened = np.minimum(np.rint(chances[..., 4:] * 256), 255) / 256  # ovxlib has 8 bits
    scores = coarsened[..., :1] * coarsened[..., 1:]
    return scores.reshape(-1, 80), np.concatenate([centres, sizes], -1).reshape(-1, 4)
