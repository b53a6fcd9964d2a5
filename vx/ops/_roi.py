"""Pooling over regions of interest."""

import math
from collections.abc import Sequence

from vx._core.operation import DirectMapOp
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.types import DataLayout, DataType, Shape
from vx.ops._checks import require, require_rank, require_real, require_sizes
from vx.ops._enums import PoolType


class RoiAlign(DirectMapOp):
    """Scale each region to one size, by averaging bilinear samples.

    Inputs: `x` (W, H, C, N); `rois` (4, R), each (left, top, right, bottom) and inside the
    image; int32 `batch_index` (R). The output is (output_width, output_height, C, R).
    A ratio is the image's size over that of `x`. A sample number of 0 takes about one sample
    per pixel. This is ONNX's RoiAlign with `output_half_pixel`.
    """

    kind, member = "ROI_ALIGN", "roi_align"
    keeps_scale = True

    output_height: int
    output_width: int
    height_ratio: float
    width_ratio: float
    height_sample_num: int = 0
    width_sample_num: int = 0
    input_layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec, rois: TensorSpec, batch_index: TensorSpec) -> Shape:
        count = _count_regions(x, rois, ("left", "top", "right", "bottom"))
        require(
            (batch_index.datatype, batch_index.shape) == (DataType.INT32, (count,)),
            f"batch_index is {batch_index}; give int32 of shape ({count},)",
        )
        _require_positive("height_ratio", self.height_ratio)
        _require_positive("width_ratio", self.width_ratio)
        samples = (self.width_sample_num, self.height_sample_num)
        require_sizes("(width_sample_num, height_sample_num)", samples, 2, least=0)
        return (self.output_width, self.output_height, x.shape[2], count)

    def nn_param(self) -> Params:
        return {
            "output_height": self.output_height,
            "output_width": self.output_width,
            "height_ratio": self.height_ratio,
            "width_ratio": self.width_ratio,
            "height_sample_num": self.height_sample_num,
            "width_sample_num": self.width_sample_num,
        }


class RoiPool(DirectMapOp):
    """Cut each region into `size` (W, H) bins, and take the maximum of each.

    Inputs: `x` (W, H, C, N); `rois` (5, R), each (batch index, left, top, right, bottom), with
    both corners included. `scale` turns them into pixels of `x`. The output is (*size, C, R).
    `type` must be MAX. This is ONNX's MaxRoiPool, but a corner halfway between pixels goes to
    the even one. `rois` must be a constant or a graph input: float32, or uint8 with uint8 data.
    """

    kind, member = "ROI_POOL", "roi_pool"
    keeps_scale = True

    type: PoolType
    scale: float
    size: Sequence[int]
    input_layout: DataLayout = DataLayout.WHCN

    def infer(self, x: TensorSpec, rois: TensorSpec) -> Shape:
        count = _count_regions(x, rois, ("batch index", "left", "top", "right", "bottom"))
        require(self.type is PoolType.MAX, f"type is {self.type.name}; give MAX, or use RoiAlign")
        _require_positive("scale", self.scale)
        require_sizes("size", self.size, 2, least=1)
        return (*self.size, x.shape[2], count)

    def nn_param(self) -> Params:
        return {"type": self.type.value, "scale": self.scale, "size": self.size}


ROI_Align = RoiAlign
ROI_Pool = RoiPool


def _count_regions(x: TensorSpec, rois: TensorSpec, columns: Sequence[str]) -> int:
    require_rank("x", x, 4, "(W, H, C, N)")
    require_real("x", x)
    require_real("rois", rois)
    require(
        rois.rank == 2 and rois.shape[0] == len(columns),
        f"rois has shape {rois.shape}; give ({len(columns)}, R), each ({', '.join(columns)})",
    )
    return rois.shape[1]


def _require_positive(name: str, value: float) -> None:
    require(0 < value < math.inf, f"{name} is {value}; give a positive number")
