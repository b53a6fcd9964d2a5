"""Resizing."""

import math
from collections.abc import Sequence

import numpy as np

from vx._core.operation import CompositeOp, DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataLayout, DataType, Shape
from vx.ops._checks import require, require_rank
from vx.ops._enums import ResizeType
from vx.ops._shape import Reshape, reshaped_result
from vx.ops._window import require_addressable


class Resize(DirectMapOp):
    """Resample `x` (W, H, C, N) by `factor`, rounding down, or to the target size if that is 0.

    Output pixel `i` lies at `i * scale` in the input. `scale` is the ratio of the sizes, even
    where `factor` gave them; with `align_corners` it is the ratio of the sizes less 1.
    With `half_pixel_centers`, BILINEAR reads at `(i + 0.5) * scale - 0.5`, and NEAREST_NEIGHBOR
    at `(i + 0.5) * scale`. NEAREST_NEIGHBOR rounds down, or half up with `align_corners`.
    These are TensorFlow's rules. AREA averages what each output pixel covers, and takes no flag.
    """

    kind, member = "RESIZE", "resize"
    keeps_scale = True
    traits = Trait.RESAMPLES

    type: ResizeType
    factor: float = 0.0
    align_corners: bool = False
    half_pixel_centers: bool = False
    target_height: int = 0
    target_width: int = 0
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require(
            self.type is not ResizeType.AREA or not (self.align_corners or self.half_pixel_centers),
            "AREA has no use for align_corners or half_pixel_centers; leave both False",
        )
        require(
            self.type is ResizeType.NEAREST_NEIGHBOR or x.datatype is not DataType.BOOL8,
            "input 'x' is bool, which cannot be averaged; use NEAREST_NEIGHBOR, or Cast it",
        )
        width = _resized(x.shape[0], self.factor, "target_width", self.target_width)
        height = _resized(x.shape[1], self.factor, "target_height", self.target_height)
        require_addressable("the width or height", width, height, *x.shape[:2])
        return (width, height, *x.shape[2:])

    def traits_in_use(self) -> Trait:
        is_nearest = self.type is ResizeType.NEAREST_NEIGHBOR
        return self.traits | Trait.SELECTS if is_nearest else self.traits

    def nn_param(self, x: TensorSpec) -> Params:
        return {
            "type": self.type.value,
            "size": self.infer(x)[:2],
            "align_corners": self.align_corners,
            "half_pixel_centers": self.half_pixel_centers,
        }


class Resize1d(CompositeOp):
    """Resample the innermost axis of `x` to `target_size`, or by `factor`, as `Resize` does."""

    keeps_scale = True

    type: ResizeType
    factor: float = 0.0
    align_corners: bool = False
    half_pixel_centers: bool = False
    target_size: int = 0
    layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec) -> Shape:
        require(x.rank > 0, "input 'x' is a scalar; give it an axis to resize")
        return (_resized(x.shape[0], self.factor, "target_size", self.target_size), *x.shape[1:])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        rest = (1, math.prod(x.shape[1:2]), math.prod(x.shape[2:]))
        resize = Resize(self.type, 0, self.align_corners, self.half_pixel_centers, 1, y.shape[0])
        with reshaped_result(y, (y.shape[0], *rest)) as rows:
            resize(Reshape((x.shape[0], *rest))(x), out=rows)


def _resized(size: int, factor: float, name: str, target: int) -> int:
    require(0 <= factor < 2**31, f"factor is {factor}; give a positive one, or 0 and {name}")
    require(factor or target > 0, f"{name} is {target}; give 1 or more, or a factor")
    return int(np.float32(size) * np.float32(factor)) if factor else target
