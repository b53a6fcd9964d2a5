import numpy as np

from tests.support.case import Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = (2, 3, 6, 8)
GRID = In((2, 4, 5, 2), -1.4, 1.4)
BOTH = ("float32", "uint8")
BOXES = np.array([[1, 2, 13, 9], [0, 0, 16, 12], [5, 3, 6, 4], [7, 1, 15, 11]])
IMAGES = [1, 0, 0, 1]


def grid_sample(**attributes):
    return onnx_op("GridSample", opset=16, **attributes)


def roi_align(samples):
    return onnx_op(
        "RoiAlign",
        output_height=2,
        output_width=3,
        spatial_scale=0.5,
        sampling_ratio=samples,
        coordinate_transformation_mode="output_half_pixel",
    )


def warp(x, theta, height, width, inset=0):
    """The sum in Jaderberg et al., with a tent function for each axis."""
    y = np.zeros((*x.shape[:2], height, width))
    for n, i, j in np.ndindex(len(x), height, width):
        place = [2 * i / (height - inset) - 1, 2 * j / (width - inset) - 1, 1]
        row, column = (theta[n].reshape(2, 3) @ place + 1) * np.array(x.shape[2:]) / 2
        down = np.maximum(1 - np.abs(np.arange(x.shape[2]) - row), 0)
        across = np.maximum(1 - np.abs(np.arange(x.shape[3]) - column), 0)
        y[n, :, i, j] = down @ x[n] @ across
    return y


THETA = [0.9, 0.2, -0.1, -0.3, 0.7, 0.15]

CASES = [
    Case(ops.GridSample(), [X, GRID], grid_sample()),
    Case(
        ops.GridSample(align_corners=True),
        [(1, 3, 6, 8), In((1, 4, 5, 2), -1.4, 1.4)],
        grid_sample(align_corners=1),
    ),
    Case(ops.GridSample(padding_mode="edge"), [X, GRID], grid_sample(padding_mode="border"), BOTH),
    Case(
        ops.GridSample(padding_mode="reflect"),
        [X, GRID],
        grid_sample(padding_mode="reflection"),
        BOTH,
    ),
    Case(
        ops.GridSample("bilinear", True, "reflect"),
        [X, In(GRID.shape, -5, 5)],
        grid_sample(padding_mode="reflection", align_corners=1),
        BOTH,
    ),
    Case(ops.GridSample("nearest_neighbor"), [X, GRID], grid_sample(mode="nearest"), BOTH),
    Case(
        ops.GridSample("nearest_neighbor", True, "edge"),
        [X, GRID],
        grid_sample(mode="nearest", align_corners=1, padding_mode="border"),
        BOTH,
    ),
    Case(
        ops.RoiAlign(2, 3, 2, 2, 2, 2),
        [X, In(data=BOXES), In(data=IMAGES, datatype="int32")],
        lambda x, rois, images: roi_align(2)(x, rois, images.astype(np.int64)),
    ),
    Case(
        ops.RoiAlign(2, 3, 2, 2, 0, 0),
        [X, In(data=BOXES, datatype="float32"), In(data=IMAGES, datatype="int32")],
        lambda x, rois, images: roi_align(0)(x, rois, images.astype(np.int64)),
        BOTH,
    ),
    Case(
        ops.RoiPool("max", 0.4, [3, 2]),
        [X, In(data=np.column_stack([IMAGES, BOXES]), const=True, datatype="float32")],
        onnx_op("MaxRoiPool", pooled_shape=[2, 3], spatial_scale=0.4),
        steps=0,
    ),
    Case(
        ops.RoiPool("max", 0.4, [3, 2]),
        [X, In(data=np.column_stack([IMAGES, BOXES]), const=True)],
        lambda x, rois: onnx_op("MaxRoiPool", pooled_shape=[2, 3], spatial_scale=0.4)(
            x, np.column_stack([IMAGES, rois[:, 1:]])
        ),
        ["uint8"],
        steps=0,
    ),
    Case(
        ops.SpatialTransformer(4, 5, *[True] * 6, *THETA),
        [X],
        lambda x: warp(x, np.array([THETA] * 2), 4, 5),
    ),
    Case(
        ops.SpatialTransformer(4, 5), [X, In((2, 6), -1, 1)], lambda x, theta: warp(x, theta, 4, 5)
    ),
    Case(
        ops.SpatialTransformer(4, 5, has_theta_1_2=True, theta_1_2=0.25, align_corners=True),
        [X, In((2, 5), -1, 1)],
        lambda x, theta: warp(x, np.insert(theta, 1, 0.25, axis=1), 4, 5, inset=1),
        BOTH,
    ),
]
