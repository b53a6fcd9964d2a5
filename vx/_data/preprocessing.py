"""From a picture to a model's input. Calibration, the host and a camera's front all go by this."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from vx._core.errors import Error, GraphError
from vx._core.graph import Graph, metadata_of
from vx._core.recipe import Recipe
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._data.fitting import PADDING, Fitting, Size, place, resize
from vx._npu.predicates import real_range

_PLAIN = Recipe(fit="stretch", bgr=False)
_MOST_SATURATED = 0.9


@dataclass(frozen=True)
class Preprocessing:
    """An input and its whole recipe. Without a scaling, pixels span an 8-bit input."""

    spec: TensorSpec
    recipe: Recipe
    is_smooth: bool
    """Whether shrinking averages over areas, as for a classifier, or samples, as for a detector."""

    @classmethod
    def of(cls, graph: Graph, x: Tensor, given: Recipe) -> Self:
        """For an input of `graph`: what its file says, and for the rest what the user does."""
        metadata = metadata_of(graph)
        return cls(
            x.spec, metadata.recipe(x.name).agreeing(given).or_else(_PLAIN), not metadata.family
        )

    def __call__(self, pixels: Array) -> tuple[Array, Fitting]:
        """The stored values for an RGB picture or a camera's frame, and where it lands."""
        if (camera := self.recipe.camera) and self.recipe.size:
            return pixels, place((camera.width, camera.height), self.recipe.size, self.recipe)
        self.check()
        height, width, depth, channels_first = image_geometry(self.spec.array_shape)
        fitting = place((pixels.shape[1], pixels.shape[0]), (width, height), self.recipe)
        part, size = pixels[fitting.source.slices], fitting.target[2:]
        canvas = np.full((height, width, depth), PADDING, np.uint8)
        if self.is_smooth:
            image = Image.fromarray(part).convert("RGB" if depth == 3 else "L")
            resized = image.resize(size, Image.Resampling.BILINEAR)
        else:
            resized = Image.fromarray(resize(part, size)).convert("RGB" if depth == 3 else "L")
        canvas[fitting.target.slices] = np.atleast_3d(np.asarray(resized))
        stored = self.encode(canvas[..., ::-1] if self.recipe.bgr else canvas)
        planes = stored.transpose(2, 0, 1) if channels_first else stored
        return np.ascontiguousarray(planes).reshape(self.spec.array_shape), fitting

    @property
    def scaling(self) -> tuple[Array, Array]:
        """The mean and the std, where not stated those that make pixels span the input."""
        if self.recipe.has_scaling:
            return np.array(self.recipe.mean), np.array(self.recipe.std)
        black = self.spec.zero_point - self.spec.datatype.limits[0]
        return np.array([black]), np.array([1 / self.spec.scale])

    def normalize(self, pixels: Array) -> Array:
        """The real values of pixels whose last axis is the model's channels."""
        mean, std = self.scaling
        if not {len(mean), len(std)} <= {1, pixels.shape[-1]}:
            raise Error(f"give --mean and --std one value each, or {pixels.shape[-1]}")
        return np.asarray((pixels - mean) / std)

    def encode(self, pixels: Array) -> Array:
        if self.recipe.has_scaling:
            return self.spec.quantize(self.normalize(pixels))
        return (pixels.astype(np.int16) + self.spec.datatype.limits[0]).astype(self.spec.dtype)

    def ramp(self) -> Array:
        """The real value of each of the 256 levels, in each channel."""
        depth = image_geometry(self.spec.array_shape)[2]
        return self.normalize(np.arange(256)[:, None].repeat(depth, axis=1))

    def check(self) -> None:
        """Raise what every picture would."""
        image_geometry(self.spec.array_shape)
        if not self.recipe.has_scaling:
            self._check_takes_pixels()
            return
        check_scaling(self.recipe)
        (low, high), ramp = real_range(self.spec), self.ramp()
        if np.mean((ramp < low) | (ramp > high)) > _MOST_SATURATED:
            raise Error(
                f"--mean and --std take pixels to {ramp.min():.4g} to {ramp.max():.4g}, and the "
                f"model takes {low:.4g} to {high:.4g}; give those that it was trained with"
            )

    def _check_takes_pixels(self) -> None:
        examples = "such as 127.5 and 127.5 for -1 to 1, or 0 and 255 for 0 to 1"
        if self.spec.datatype not in (DataType.UINT8, DataType.INT8):
            raise Error(
                f"the model takes {self.spec.datatype.value} and does not say how pixels are "
                f"scaled; give --mean and --std, {examples}"
            )
        if self.recipe.is_calibrated:
            low, high = real_range(self.spec)
            raise Error(
                f"the model takes {low:.4g} to {high:.4g} and does not say how pixels are scaled; "
                f"give the --mean and --std of its source, {examples}"
            )


def check_scaling(recipe: Recipe) -> None:
    """Refuse the numbers that frameworks give for pixels of 0 to 1."""
    if recipe.mean and recipe.std and all(0 < x < 1 for x in (*recipe.mean, *recipe.std)):
        mean, std = (" ".join(f"{255 * x:.6g}" for x in xs) for xs in (recipe.mean, recipe.std))
        raise Error(
            "--mean and --std are for pixels of 0 to 1, and vx's run from 0 to 255; "
            f"give --mean {mean} --std {std}"
        )


def picture_inputs(graph: Graph) -> list[Tensor]:
    metadata = metadata_of(graph)
    return [x for x in graph.inputs if is_image(x.spec) or metadata.recipe(x.name).camera]


def working_size(graph: Graph) -> Size | None:
    """The width and height at which a model of one picture works."""
    if len(graph.inputs) != 1:
        return None
    (x,) = graph.inputs
    if size := metadata_of(graph).recipe(x.name).size:
        return size
    return image_geometry(x.spec.array_shape)[1::-1] if is_image(x.spec) else None


def is_image(spec: TensorSpec) -> bool:
    try:
        return bool(image_geometry(spec.array_shape))
    except GraphError:
        return False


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
