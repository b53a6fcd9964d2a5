import numpy as np

from tests.support.case import Case
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [(2, 3, 5, 7)]
BOTH = ("float32", "uint8")


def resized(size, mode, places, **attributes):
    op = onnx_op("Resize", mode=mode, coordinate_transformation_mode=places, **attributes)
    return lambda x: op(x, None, None, np.array([*x.shape[: -len(size)], *size]))


def area(height, width):
    def reference(x):
        fine = x.repeat(height, 2).repeat(width, 3)
        return fine.reshape(*x.shape[:2], height, x.shape[2], width, x.shape[3]).mean((3, 5))

    return reference


CASES = [
    Case(ops.Resize("nearest_neighbor", 2), X, lambda x: x.repeat(2, 2).repeat(2, 3), steps=0),
    Case(
        ops.Resize("nearest_neighbor", 0, False, False, 8, 4),
        X,
        resized([8, 4], "nearest", "asymmetric", nearest_mode="floor"),
        rescale=True,
    ),
    Case(
        ops.Resize("nearest_neighbor", 0, True, False, 9, 4),
        X,
        resized([9, 4], "nearest", "align_corners", nearest_mode="round_prefer_ceil"),
        BOTH,
        steps=0,
    ),
    Case(
        ops.Resize("nearest_neighbor", 0, False, True, 3, 11),
        X,
        resized([3, 11], "nearest", "half_pixel", nearest_mode="round_prefer_ceil"),
        BOTH,
        steps=0,
    ),
    Case(ops.Resize("bilinear", 0, False, False, 8, 4), X, resized([8, 4], "linear", "asymmetric")),
    Case(
        ops.Resize("bilinear", 2, False, True),
        X,
        resized([10, 14], "linear", "half_pixel"),
    ),
    Case(
        ops.Resize("bilinear", 0, False, True, 3, 11),
        X,
        resized([3, 11], "linear", "half_pixel"),
        BOTH,
        rescale=True,
    ),
    Case(
        ops.Resize("bilinear", 0, True, False, 9, 12),
        X,
        resized([9, 12], "linear", "align_corners"),
        BOTH,
    ),
    Case(ops.Resize("area", 0, target_height=2, target_width=3), [(2, 3, 4, 9)], area(2, 3), BOTH),
    Case(ops.Resize("area", 0, target_height=3, target_width=9), X, area(3, 9), BOTH),
    Case(ops.Resize1d("nearest_neighbor", 2), [(2, 3, 5)], lambda x: x.repeat(2, -1), steps=0),
    Case(
        ops.Resize1d("bilinear", 0, True, False, 9),
        [(3, 5)],
        resized([9], "linear", "align_corners"),
    ),
]
