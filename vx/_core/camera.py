"""The frames that a camera gives."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import numpy.typing as npt

from vx._core.errors import Error, GraphError
from vx._core.types import Array

PLANAR = ("nv12", "nv21", "i420")
"""A plane of brightness, and then a colour for each 2x2 pixels."""
FORMATS = ("rgb", "bgr", "grey", "yuyv", *PLANAR)
_MATRICES = ("bt601", "bt709")
_BYTES_A_PIXEL = {"rgb": 3, "bgr": 3, "yuyv": 2}
_LONGEST_SIDE = 8192
_TEXT = re.compile(r"(\w+)[: ](\d{1,9})x(\d{1,9})((?:,(?:stride=\d{1,9}|bt601|bt709|full))*)")


@dataclass(frozen=True)
class Camera:
    """Frames of one size in "rgb", "bgr", "grey", "yuyv", "nv12", "nv21" or "i420".

    `stride` is the bytes from one row to the next, if rows are padded. YUV has the `matrix` "bt601"
    or "bt709", and is of limited range unless `full_range`.
    """

    format: str
    width: int
    height: int
    stride: int | None = None
    matrix: str = "bt601"
    full_range: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise Error(f"there is no format {self.format!r}; use one of {', '.join(FORMATS)}")
        sides = (self.width, self.height)
        if not all(type(side) is int and 0 < side <= _LONGEST_SIDE for side in sides):
            raise Error(f"the frame is {sides}; give whole numbers from 1 to {_LONGEST_SIDE}")
        if self.format in PLANAR and (self.width % 2 or self.height % 2):
            raise Error(f"{self} has an odd side, but 2x2 pixels share a colour; give even sides")
        if self.format == "yuyv" and self.width % 2:
            raise Error(f"{self} has an odd width, but 2 pixels share a colour; give an even one")
        if self.matrix not in _MATRICES:
            raise Error(f"there is no matrix {self.matrix!r}; use {' or '.join(_MATRICES)}")
        if not self.is_yuv and (self.matrix != "bt601" or self.full_range):
            raise Error(f"{self.format} has no matrix or range; leave those out")
        strides = range(self.row_bytes, 4 * _LONGEST_SIDE + 1, 2 if self.format == "i420" else 1)
        if self.stride is not None and (type(self.stride) is not int or self.stride not in strides):
            raise Error(
                f"the stride is {self.stride!r}; give the bytes from one row to the next, from "
                f"{strides[0]} to {strides[-1]}, and for i420 an even number"
            )
        if self.stride == self.row_bytes:
            object.__setattr__(self, "stride", None)

    @classmethod
    def parse(cls, text: str) -> Self:
        """From the form that `--camera` takes, such as "nv12:1280x720,stride=1344,bt709,full"."""
        if not (match := _TEXT.fullmatch(text.lower())):
            raise Error(
                f"the camera is {text!r}; write it as nv12:1280x720, and add any of ,stride=1344 "
                ",bt709 and ,full"
            )
        extras = dict(extra.partition("=")[::2] for extra in match[4].split(","))
        stride = int(extras["stride"]) if "stride" in extras else None
        matrix = "bt709" if "bt709" in extras else "bt601"
        return cls(match[1], int(match[2]), int(match[3]), stride, matrix, "full" in extras)

    @property
    def is_yuv(self) -> bool:
        return self.format in ("yuyv", *PLANAR)

    @property
    def row_bytes(self) -> int:
        """The bytes of a row's pixels, without padding."""
        return self.width * _BYTES_A_PIXEL.get(self.format, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a frame's array: as OpenCV has it, or with padding, rows of bytes."""
        rows = self.height * 3 // 2 if self.format in PLANAR else self.height
        if self.stride or self.format not in _BYTES_A_PIXEL:
            return rows, self.stride or self.width
        return rows, self.width, _BYTES_A_PIXEL[self.format]

    def __str__(self) -> str:
        extras = [f"stride={self.stride}"] if self.stride else []
        extras += ["bt709"] * (self.matrix == "bt709") + ["full"] * self.full_range
        return ",".join([f"{self.format}:{self.width}x{self.height}", *extras])


def as_frame(data: npt.ArrayLike, camera: Camera) -> Array:
    """View bytes, or a flat or shaped array, as one frame."""
    is_raw = isinstance(data, bytes | bytearray | memoryview)
    frame = np.frombuffer(data, np.uint8) if is_raw else np.asarray(data)  # type: ignore[arg-type]
    size = math.prod(camera.shape)
    if frame.dtype != np.uint8 or frame.shape not in (camera.shape, (1, *camera.shape), (size,)):
        came = f"{frame.size} bytes" if is_raw else f"{frame.dtype} of shape {frame.shape}"
        raise GraphError(
            f"a frame of {camera} is {size} bytes, or uint8 of shape {camera.shape}, but this is "
            f"{came}; check the camera's format and size, and its stride if rows are padded"
        )
    return frame.reshape(camera.shape)
