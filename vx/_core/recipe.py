"""How a picture becomes a model's input: the part of that which a file can hold."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpy.typing as npt

from vx._core.camera import Camera
from vx._core.errors import Error

FITS = ("letterbox", "corner", "crop", "stretch")
_CROP = re.compile(r"crop:(0?\.\d{1,3}|1)")
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Recipe:
    """The input is `(pixel - mean) / std`, placed by `fit`. None is for what is not stated."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    fit: str | None = None
    bgr: bool | None = None
    """Whether the model takes blue first. `mean` and `std` are in its order."""
    camera: Camera | None = None
    """With one, the model takes its frames, and does all the rest itself."""
    size: tuple[int, int] | None = None
    """The width and height that such a model works at."""
    is_calibrated: bool = False
    """Whether the input's range came from samples, so that its bytes need not be pixels."""

    def __post_init__(self) -> None:
        if bool(self.mean) != bool(self.std):
            raise Error("a mean and a std go together; give both")
        if not np.isfinite([*(self.mean or ()), *(self.std or ())]).all():
            raise Error("--mean or --std is not finite; give numbers such as 127.5")
        if self.std and not all(self.std):
            raise Error("--std is 0; give the number to divide pixels by")
        if self.fit is not None and self.fit not in FITS and self.kept_share < _LEAST_SHARE:
            raise Error(
                f"there is no fit {self.fit!r}; use one of {', '.join(FITS)}, or crop:0.875 to "
                "keep that share of the shorter side"
            )

    @classmethod
    def of(
        cls,
        mean: npt.ArrayLike | None = None,
        std: npt.ArrayLike | None = None,
        fit: str | None = None,
        bgr: bool | None = None,
    ) -> Self:
        """From a user's options. A mean alone has a std of 1, and a std alone a mean of 0."""
        means, stds = _numbers(mean), _numbers(std)
        if means or stds:
            means, stds = means or (0.0,), stds or (1.0,)
        return cls(means, stds, fit, None if bgr is None else bool(bgr))

    @property
    def has_scaling(self) -> bool:
        return bool(self.std)

    @property
    def kept_share(self) -> float:
        """How much of the shorter side a crop keeps. Other fits have 0."""
        match = _CROP.fullmatch(str(self.fit))
        return float(match[1]) if match else float(self.fit == "crop")

    def agreeing(self, given: Self) -> Self:
        """This recipe of a file, with a user's options. They may repeat it, or add to it."""
        for name in ("mean", "std", "fit", "bgr", "camera"):
            ours, theirs = getattr(self, name), getattr(given, name)
            if ours is not None and theirs is not None and not _is_same(ours, theirs):
                raise Error(
                    f"{name} is {_text(theirs)}, but the model was saved with {_text(ours)}; leave "
                    f"--{name} out, or quantize the source again with it"
                )
        return self.or_else(given)

    def or_else(self, defaults: Self) -> Self:
        """With what it does not state taken from `defaults`."""
        unstated = {name for name, value in vars(self).items() if value is None}
        return replace(self, **{name: getattr(defaults, name) for name in unstated})


def _numbers(given: npt.ArrayLike | None) -> tuple[float, ...] | None:
    return None if given is None else tuple(map(float, np.ravel(given))) or None


def _is_same(a: object, b: object) -> bool:
    if not (isinstance(a, tuple) and isinstance(b, tuple)):
        return a == b
    return (len(a) == len(b) or 1 in (len(a), len(b))) and np.allclose(a, b, rtol=1e-6)


def _text(value: object) -> str:
    return " ".join(f"{x:.7g}" for x in value) if isinstance(value, tuple) else str(value)
