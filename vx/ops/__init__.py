"""The ops, under TIM-VX's names. Shapes, axes and per-axis lists are innermost first."""

from vx.ops._activation import Relu, Relu6, Softmax
from vx.ops._conv import Conv2d
from vx.ops._convert import DataConvert
from vx.ops._dense import FullyConnected
from vx.ops._detection import DetectionPostProcess
from vx.ops._elementwise import Add
from vx.ops._pad import Pad, PadV2
from vx.ops._pool import Pool2d
from vx.ops._reduce import ReduceMean
from vx.ops._shape import Reshape, Squeeze, Transpose

__all__ = [
    "Add",
    "Conv2d",
    "DataConvert",
    "DetectionPostProcess",
    "FullyConnected",
    "Pad",
    "PadV2",
    "Pool2d",
    "ReduceMean",
    "Relu",
    "Relu6",
    "Reshape",
    "Softmax",
    "Squeeze",
    "Transpose",
]
