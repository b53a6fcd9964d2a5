"""Prepare a picture of any size for a model, on the host."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
from PIL import Image

from vx._core.errors import GraphError
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._data.inputs import Normalization, encode_pixels, image_geometry, read_picture, to_rgb
from vx.vision._placement import PADDING, Fitting, Size, place

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | npt.ArrayLike

_ONE = 2048


def as_pixels(picture: Picture) -> Array:
    """RGB, of shape (height, width, 3)."""
    if isinstance(picture, str | os.PathLike):
        picture = read_picture(Path(picture))
    pixels = np.asarray(to_rgb(picture) if isinstance(picture, Image.Image) else picture)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise GraphError(
            f"the picture is {pixels.dtype} of shape {pixels.shape}; give RGB as uint8 of shape "
            "(height, width, 3), or a Camera for frames in another format"
        )
    return pixels


@dataclass(frozen=True)
class Preprocessing:
    spec: TensorSpec
    fit: str
    normalization: Normalization | None
    takes_bgr: bool

    def __call__(self, pixels: Array) -> tuple[Array, Fitting]:
        height, width, depth, channels_first = image_geometry(self.spec.array_shape)
        placement = place((pixels.shape[1], pixels.shape[0]), (width, height), self.fit)
        canvas = np.full((height, width, 3), PADDING, np.uint8)
        canvas[placement.target.slices] = resize(
            pixels[placement.source.slices], placement.target[2:]
        )
        if depth == 1:
            canvas = np.asarray(Image.fromarray(canvas).convert("L"))[..., None]
        ordered = canvas[..., ::-1] if self.takes_bgr else canvas
        stored = encode_pixels(ordered, self.spec, self.normalization)
        planes = stored.transpose(2, 0, 1) if channels_first else stored
        return np.ascontiguousarray(planes).reshape(self.spec.array_shape), placement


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
