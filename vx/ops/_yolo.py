"""The head of a detector."""

from collections.abc import Sequence

from vx._core.operation import DirectMapOp, ManyOutputs
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.traits import Trait
from vx._core.types import DataType, Shape
from vx.ops._checks import require

_BOXES = 3 * (26 * 26 + 13 * 13)


class TinyYolov4Postprocess(ManyOutputs, DirectMapOp):
    """Decode the two heads of YOLOv4-tiny, for 416x416 images and 80 classes.

    Inputs: `coarse` (13, 13, 255, 1); `fine` (26, 26, 255, 1); `coarse_grid` (13, 13, 2, 1) and
    `fine_grid` (26, 26, 2, 1), which hold each cell's column, then its row.
    Outputs: scores (80, 2535, 1), and boxes (4, 2535, 1) as (centre x, centre y, width, height)
    in pixels. Boxes run by head, fine first, then by anchor, then by cell.
    Every tensor is quantized uint8, and a score is the product of two sigmoids rounded to 1/256.
    """

    kind = "CUSTOM_TINY_YOLOV4_POSTPROCESS"
    traits = Trait.READS_STORED

    def infer(
        self, coarse: TensorSpec, fine: TensorSpec, coarse_grid: TensorSpec, fine_grid: TensorSpec
    ) -> list[Shape]:
        for name, spec, shape in (
            ("coarse", coarse, (13, 13, 255, 1)),
            ("fine", fine, (26, 26, 255, 1)),
            ("coarse_grid", coarse_grid, (13, 13, 2, 1)),
            ("fine_grid", fine_grid, (26, 26, 2, 1)),
        ):
            require(spec.shape == shape, f"input {name!r} has shape {spec.shape}; give {shape}")
        return [(80, _BOXES, 1), (4, _BOXES, 1)]

    def check_outputs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        for tensor in (*inputs, *outputs):
            require(
                tensor.datatype is DataType.UINT8 and tensor.quantization,
                f"{tensor} is {tensor.spec}; make it quantized uint8, with DataConvert if need be",
            )
