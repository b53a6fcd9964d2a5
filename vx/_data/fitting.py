"""Where a picture lands in a model's input, and the resizing that puts it there."""

from typing import NamedTuple

import numpy as np

from vx._core.recipe import Recipe
from vx._core.types import Array

PADDING = 114  # the grey that YOLOs are trained with
_ONE = 2048

Size = tuple[int, int]


class Region(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and its columns."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class Fitting(NamedTuple):
    """The region `source` of a picture is resized to the region `target` of a model's input."""

    picture: Size
    source: Region
    target: Region

    def to_picture(self, points: Array) -> Array:
        """Map points (..., 2) of the input to the picture, and clip them to it."""
        scale = np.divide(self.source[2:], self.target[2:])
        moved = (points - self.target[:2]) * scale + self.source[:2]
        return np.asarray(np.minimum(np.maximum(moved, 0), self.picture))

    def to_input(self, points: Array) -> Array:
        scale = np.divide(self.target[2:], self.source[2:])
        return np.asarray((points - self.source[:2]) * scale + self.target[:2])


def place(picture: Size, model: Size, recipe: Recipe) -> Fitting:
    """Sizes are (width, height). They round as in the code that each family was trained with."""
    source, target = Region(0, 0, *picture), Region(0, 0, *model)
    ratios = (model[0] / picture[0], model[1] / picture[1])
    if recipe.fit == "letterbox":
        width, height = (max(round(side * min(ratios)), 1) for side in picture)
        target = Region((model[0] - width) // 2, (model[1] - height) // 2, width, height)
    elif recipe.fit == "corner":
        target = Region(0, 0, *(max(int(side * min(ratios)), 1) for side in picture))
    elif share := recipe.kept_share:
        (left, width), (top, height) = (
            _middle(whole, share * side / max(ratios))
            for whole, side in zip(picture, model, strict=True)
        )
        source = Region(left, top, width, height)
    return Fitting(picture, source, target)


def _middle(whole: int, part: float) -> tuple[int, int]:
    """The start is even, so that a crop parts no pixels that share a colour."""
    start = min(2 * round((whole - part) / 4), (whole - 1) // 4 * 2)
    return start, whole - 2 * start


def resize(pixels: Array, size: Size) -> Array:
    """Bilinear, in the fixed point of OpenCV, which detectors are trained and measured with.

    Pillow's averages a wider area as it shrinks, which moves scores by several points.
    """
    if size == (pixels.shape[1], pixels.shape[0]):
        return pixels
    left, right, across = _taps(pixels.shape[1], size[0])
    above, below, down = _taps(pixels.shape[0], size[1])

    def blend(rows: Array, weights: Array) -> Array:
        lines = pixels[rows]
        mixed = lines[:, left] * (_ONE - across[:, None]) + lines[:, right] * across[:, None]
        return np.asarray((mixed >> 4) * weights[:, None, None] >> 16)

    return np.asarray((blend(above, _ONE - down) + blend(below, down) + 2) >> 2, np.uint8)


def _taps(before: int, after: int) -> tuple[Array, Array, Array]:
    """The two neighbours of each new pixel, and the weight of the second."""
    positions = ((np.arange(after) + 0.5) * (before / after) - 0.5).astype(np.float32)
    first = np.floor(positions).astype(np.intp)
    weights = np.rint((positions - first) * _ONE).astype(np.int32)
    return first.clip(0, before - 1), (first + 1).clip(0, before - 1), weights
