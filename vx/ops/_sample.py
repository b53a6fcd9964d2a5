"""Sampling an image at computed places."""

from collections.abc import Sequence

import numpy as np

from vx._core.operation import CompositeOp, DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Array, Shape
from vx.ops._checks import require, require_rank, require_real
from vx.ops._dense import FullyConnected, Matmul
from vx.ops._enums import PadMode, ResizeType
from vx.ops._retyping import to_float32
from vx.ops._shape import Reshape


class GridSample(DirectMapOp):
    """Read `x` (W, H, C, N) at the points of `grid` (2, Wo, Ho, N), giving (Wo, Ho, C, N).

    A point is (x, y), from -1 to 1 across the image: from edge to edge, or with `align_corners`
    between the centres of the corner pixels. `mode` is BILINEAR or NEAREST_NEIGHBOR. Outside the
    image, `padding_mode` gives zeros (CONSTANT), the border (EDGE) or a mirror image (REFLECT).
    """

    kind, member = "GRID_SAMPLE", "gridsample"
    keeps_scale = True

    mode: ResizeType = ResizeType.BILINEAR
    align_corners: bool = False
    padding_mode: PadMode = PadMode.CONSTANT

    def infer(self, x: TensorSpec, grid: TensorSpec) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require_real("x", x)
        require_real("grid", grid)
        require(
            grid.rank == 4 and grid.shape[::3] == (2, x.shape[3]),
            f"the grid has shape {grid.shape}; give (2, Wo, Ho, {x.shape[3]}), innermost first",
        )
        require(self.mode is not ResizeType.AREA, "mode is AREA; give BILINEAR or NEAREST_NEIGHBOR")
        require(
            self.padding_mode is not PadMode.SYMMETRIC,
            "padding_mode is SYMMETRIC; give CONSTANT, EDGE or REFLECT",
        )
        return (*grid.shape[1:3], *x.shape[2:])

    def nn_param(self) -> Params:
        return {
            "mode": self.mode.value,
            "align_corners": self.align_corners,
            "padding_mode": self.padding_mode.value,
        }


class SpatialTransformer(CompositeOp):
    """Warp `x` (W, H, C, N) to (output_w, output_h, C, N) by an affine map, sampling bilinearly.

    The 2x3 matrix theta takes an output pixel's (row, column, 1) to its (row, column) in `x`.
    Pixel `i` of `n` lies at `2 * i / n - 1`; `align_corners` puts `n - 1` for `n`, in the output
    only. Outside `x` are zeros. `theta_i_j` is used where `has_theta_i_j` is set. Input `theta`
    (K, N) holds the K other entries, row by row; with none left, it is not read. An output size
    of 0 means the input's. Within a pixel above or left of `x` the result fades to zero, as on
    the other two sides; ovxlib's own op cuts it off there.
    """

    keeps_scale = True

    output_h: int
    output_w: int
    has_theta_1_1: bool = False
    has_theta_1_2: bool = False
    has_theta_1_3: bool = False
    has_theta_2_1: bool = False
    has_theta_2_2: bool = False
    has_theta_2_3: bool = False
    theta_1_1: float = 0.0
    theta_1_2: float = 0.0
    theta_1_3: float = 0.0
    theta_2_1: float = 0.0
    theta_2_2: float = 0.0
    theta_2_3: float = 0.0
    align_corners: bool = False

    def infer(self, x: TensorSpec, theta: TensorSpec | None = None) -> Shape:
        require_rank("x", x, 4, "(W, H, C, N)")
        require_real("x", x)
        if free := int(np.sum(~self._entries("has_theta"))):
            require(
                theta and theta.shape[:1] == (free,) and theta.size == free * x.shape[3],
                f"{free} entries of theta are not fixed; bind 'theta' of shape {free, x.shape[3]}",
            )
        return (self.output_w or x.shape[0], self.output_h or x.shape[1], *x.shape[2:])

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # ovxlib's own op has no float32 or int8 form, and warps a whole batch by its first theta.
        x, (width, height, _, batch) = inputs[0], outputs[0].shape
        rows, columns = np.meshgrid(self._places(height), self._places(width), indexing="ij")
        pixels = np.stack([rows, columns, np.ones_like(rows)], -1).reshape(-1, 3)

        # GridSample takes the column first, and its -1 is the first pixel's edge.
        is_fixed = self._entries("has_theta")
        fixed = np.where(is_fixed, self._entries("theta"), 0).reshape(2, 3)[::-1]
        fixed[:, 2] += 1 / np.array(x.shape[:2])
        if is_fixed.all():
            points = np.tile(pixels @ fixed.T, (batch, 1)).reshape(batch, height, width, 2)
            grid = x.graph.create_constant(points.astype(np.float32))
        else:
            placement = np.roll(np.eye(6, dtype=np.float32)[:, ~is_fixed], 3, axis=0)
            free = Reshape((-1, batch))(to_float32(inputs[1]))
            entries = FullyConnected()(free, placement, fixed.ravel().astype(np.float32))
            matrices = Reshape((3, 2, batch))(entries)
            mapped = Matmul(transpose_b=True)(pixels.astype(np.float32), matrices)
            grid = Reshape((2, width, height, batch))(mapped)
        GridSample()(x, grid, out=outputs[0])

    def _entries(self, prefix: str) -> Array:
        return np.array([getattr(self, f"{prefix}_{i}_{j}") for i in "12" for j in "123"])

    def _places(self, count: int) -> Array:
        return 2 * np.arange(count) / max(count - self.align_corners, 1) - 1
