"""Where a picture lands in a model's input."""

from typing import NamedTuple

import numpy as np

from vx._core.errors import Error
from vx._core.types import Array

FITS = ("letterbox", "corner", "crop", "stretch")
PADDING = 114  # the grey that YOLOs are trained with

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


def check_fit(fit: str) -> str:
    if fit not in FITS:
        raise Error(f"there is no fit {fit!r}; use one of {', '.join(FITS)}")
    return fit


def place(picture: Size, model: Size, fit: str) -> Fitting:
    """Sizes are (width, height). They round as in the code that each family was trained with."""
    source, target = Region(0, 0, *picture), Region(0, 0, *model)
    ratios = (model[0] / picture[0], model[1] / picture[1])
    if fit == "letterbox":
        width, height = (max(round(side * min(ratios)), 1) for side in picture)
        target = Region((model[0] - width) // 2, (model[1] - height) // 2, width, height)
    elif fit == "corner":
        target = Region(0, 0, *(max(int(side * min(ratios)), 1) for side in picture))
    elif fit == "crop":
        (left, width), (top, height) = (
            _middle(whole, side / max(ratios)) for whole, side in zip(picture, model, strict=True)
        )
        source = Region(left, top, width, height)
    return Fitting(picture, source, target)


def _middle(whole: int, part: float) -> tuple[int, int]:
    """The start is even, so that a crop parts no pixels that share a colour."""
    start = min(2 * round((whole - part) / 4), (whole - 1) // 4 * 2)
    return start, whole - 2 * start
