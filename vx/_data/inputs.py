"""Read an image or a `.npy` file as a model's input."""

import io
import logging
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps, UnidentifiedImageError

from vx._core.errors import Error, GraphError, blame
from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType


@dataclass(frozen=True)
class Normalization:
    """A model's real input is `(pixel - mean) / std`, with one value or one a channel."""

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)

    @classmethod
    def from_options(cls, mean: npt.ArrayLike | None, std: npt.ArrayLike | None) -> Self | None:
        mean, std = ([] if given is None else np.ravel(given).tolist() for given in (mean, std))
        if not np.isfinite([*mean, *std]).all():
            raise Error("--mean or --std is not finite; give numbers such as 127.5")
        if std and not all(std):
            raise Error("--std is 0; give the number to divide pixels by")
        if mean and std and all(0 < value < 1 for value in (*mean, *std)):
            logging.getLogger("vx").warning(
                "pixels run from 0 to 255; if mean and std are for 0 to 1, multiply them by 255"
            )
        return cls(mean or cls.mean, std or cls.std) if mean or std else None

    def __call__(self, pixels: Array) -> Array:
        """The real values of pixels whose last axis is the channels."""
        if not {len(self.mean), len(self.std)} <= {1, pixels.shape[-1]}:
            raise Error(f"give --mean and --std one value each, or {pixels.shape[-1]}")
        return np.asarray((pixels - np.array(self.mean)) / self.std)


_UNREADABLE = (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError)
# NumPy evaluates the header of a `.npy` file as Python.
_BAD_HEADER = (tokenize.TokenError, TypeError, OverflowError, RecursionError)


def read_input(path: Path, spec: TensorSpec, normalization: Normalization | None = None) -> Array:
    """The stored values for an input of `spec`."""
    with blame(path), _reading():
        if path.suffix.lower() == ".npy":
            return _read_array(path, spec, normalization)
        return fit_image(_open_image(path), spec, normalization)


def read_picture(path: Path) -> Image.Image:
    """An image file as upright, 8-bit RGB."""
    with blame(path), _reading():
        return _open_image(path)


@contextmanager
def _reading() -> Iterator[None]:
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


def is_image(spec: TensorSpec) -> bool:
    try:
        return bool(image_geometry(spec.array_shape))
    except GraphError:
        return False


def check_takes_images(spec: TensorSpec, normalization: Normalization | None) -> None:
    """Raise what every image would."""
    depth = image_geometry(spec.array_shape)[2]
    encode_pixels(np.zeros((1, 1, depth), np.uint8), spec, normalization)


def open_array(path: Path) -> Array:
    """A `.npy` file, mapped into memory."""
    with _reading():
        try:
            array: Array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call, unused-ignore]
        except _BAD_HEADER:
            raise Error("its header is damaged; save the array again") from None
    return array


def _read_array(path: Path, spec: TensorSpec, normalization: Normalization | None) -> Array:
    """Floats are real values and integers stored ones, unless `normalization` makes them pixels.

    A batch axis of 1 may be left out.
    """
    array = open_array(path)
    if (1, *array.shape) == spec.array_shape:
        array = array[None]
    if array.shape != spec.array_shape:
        raise GraphError(f"the array has shape {array.shape}; save one of {spec.array_shape}")
    if normalization and array.dtype.kind in "fiu":
        array = _normalized(array, normalization)
    if array.dtype.kind == "f" and (spec.quantization or spec.datatype.is_float):
        if spec.quantization and np.isnan(array).any():
            raise GraphError(f"the array holds NaN, which {spec.dtype} lacks; replace it")
        return spec.quantize(array)
    if array.dtype.name != spec.dtype.name:
        raise GraphError(f"the array is {array.dtype}; save it as {spec.dtype}")
    return np.array(array)


def _normalized(pixels: Array, normalization: Normalization) -> Array:
    is_per_channel = max(len(normalization.mean), len(normalization.std)) > 1
    axis = 1 if is_per_channel and image_geometry(pixels.shape)[3] else -1
    return np.moveaxis(normalization(np.moveaxis(np.atleast_1d(pixels), axis, -1)), -1, axis)


def _open_image(file: Path | io.BytesIO) -> Image.Image:
    with Image.open(file) as opened:
        is_deep = opened.mode.startswith("RGB") and ";16" in str(opened.tile)
        image = ImageOps.exif_transpose(opened)
        assert image is not None
        image = to_rgb(image)
    if is_deep:  # of which Pillow has kept the high bytes
        _white(np.asarray(image).astype(np.uint16) << 8)
    return image


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB. Pillow's `convert` alone would clip deeper pixels."""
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


def fit_image(image: Image.Image, spec: TensorSpec, normalization: Normalization | None) -> Array:
    """The stored values of an RGB image that is stretched to the input's size."""
    height, width, depth, channels_first = image_geometry(spec.array_shape)
    image = image if depth == 3 else image.convert("L")
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    stored = encode_pixels(pixels.reshape(height, width, depth), spec, normalization)
    return (stored.transpose(2, 0, 1) if channels_first else stored).reshape(spec.array_shape)


def image_geometry(shape: tuple[int, ...]) -> tuple[int, int, int, bool]:
    """Height, width, depth, and whether the channels come first."""
    match shape:
        case (1, height, width, 1 | 3 as depth):
            return height, width, depth, False
        case (1, 1 | 3 as depth, height, width):
            return height, width, depth, True
        case (height, width, 3):
            return height, width, 3, False
        case (1, height, width):
            return height, width, 1, False
    raise GraphError(f"the model takes shape {shape}, which is not one image; give a .npy file")


def encode_pixels(pixels: Array, spec: TensorSpec, normalization: Normalization | None) -> Array:
    if normalization:
        return spec.quantize(normalization(pixels))
    if spec.datatype in (DataType.UINT8, DataType.INT8):
        # An 8-bit input is calibrated over the range of the pixels, whatever their scaling was.
        return (pixels.astype(np.int16) + spec.datatype.limits[0]).astype(spec.dtype)
    raise Error(
        f"the model takes {spec.datatype.value} and does not say how pixels are scaled; give "
        "--mean and --std, such as 127.5 and 127.5 for -1 to 1, or 0 and 255 for 0 to 1"
    )


def random_input(spec: TensorSpec, generator: np.random.Generator) -> Array:
    """Noise over a quantized or 8-bit range. Anything else, which may be an index, is 0 to 1."""
    if spec.datatype.is_float:
        return generator.random(spec.array_shape).astype(spec.dtype)
    spans_range = spec.quantization or spec.datatype in (DataType.UINT8, DataType.INT8)
    least, most = spec.datatype.limits if spans_range else (0, 1)
    return np.asarray(generator.integers(least, most, spec.array_shape, endpoint=True), spec.dtype)
