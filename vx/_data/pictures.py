"""Read pictures."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps, UnidentifiedImageError

from vx._core.errors import Error, GraphError, blame
from vx._core.types import Array

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | npt.ArrayLike

_UNREADABLE = (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError)


def read_picture(path: Path) -> Image.Image:
    """An image file as upright, 8-bit RGB."""
    with blame(path), reading():
        return _open_image(path)


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"{cause}; give an image, or an array saved as .npy") from None
    except MemoryError:
        raise Error("it does not fit in memory; check that it is whole, or shrink it") from None


def decode_picture(data: bytes) -> Image.Image:
    """As `read_picture`, from the contents of an image file."""
    try:
        return _open_image(io.BytesIO(data))
    except UnidentifiedImageError:
        raise Error("it is not an image") from None
    except _UNREADABLE as error:
        raise Error(str(error)) from None


def _open_image(file: Path | io.BytesIO) -> Image.Image:
    with Image.open(file) as opened:
        is_deep = opened.mode.startswith("RGB") and ";16" in str(opened.tile)
        image = to_rgb(opened)
    if is_deep:  # of which Pillow has kept the high bytes
        _white(np.asarray(image).astype(np.uint16) << 8)
    return image


def to_rgb(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB. Pillow's `convert` alone would clip deeper pixels."""
    image = ImageOps.exif_transpose(image) or image
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        image = Image.fromarray(np.rint(pixels / _white(pixels) * 255).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGBA").convert("RGB")


def _white(pixels: Array) -> int:
    """The value of white. A deep image does not state it, so one that leaves doubt is refused."""
    least, most = pixels.min(), pixels.max()
    ranges = ((0, 1), (1, 255)) if pixels.dtype.kind == "f" else ((2**14 - 1, 2**16 - 1),)
    for above, white in ranges:
        if least >= 0 and (above < most <= white or most == 0):
            return white
    raise Error(
        f"its {pixels.dtype.name} pixels run from {least} to {most}, which does not say what "
        "white is (12-bit data in a 16-bit file is like this); save it with 8 bits a channel"
    )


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
