import numpy as np

from tests.support.case import USUAL, Case
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [(2, 3, 7, 10)]
WINDOW = {"ksize": [3, 2], "stride": [2, 1], "pad": [1, 2, 0, 1]}
ONNX_WINDOW = {"kernel_shape": [2, 3], "strides": [1, 2], "pads": [0, 1, 1, 2]}
BOTH = ("float32", "uint8")

CASES = [
    Case(
        ops.Pool2d("max", **WINDOW),
        X,
        onnx_op("MaxPool", **ONNX_WINDOW),
        steps=0,
        exact=USUAL,
        quick=BOTH,
    ),
    Case(
        ops.Pool2d("avg", **WINDOW),
        X,
        onnx_op("AveragePool", count_include_pad=1, **ONNX_WINDOW),
        quick=BOTH,
    ),
    Case(ops.Pool2d("avg_android", **WINDOW), X, onnx_op("AveragePool", **ONNX_WINDOW), quick=BOTH),
    Case(
        ops.Pool2d("l2", "valid", [2, 3], [2, 2]),
        X,
        lambda x: onnx_op("LpPool", kernel_shape=[3, 2], strides=[2, 2])(x) / np.sqrt(6),
        ["float32", "uint8"],
    ),
    Case(
        ops.Pool2d("max", "valid", [3, 2], [2, 2], "ceiling"),
        X,
        onnx_op("MaxPool", kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
        steps=0,
    ),
    Case(
        ops.Pool2d("avg", input_size=[10, 7]),
        X,
        lambda x: x.mean((2, 3), keepdims=True),
        rescale=True,
    ),
    Case(
        ops.Pool2d("max", input_size=[10, 7], output_size=[5, 1], layout="CWHN"),
        [(2, 7, 10, 3)],
        lambda x: x.reshape(2, 1, 7, 5, 2, 3).max((2, 4)),
        steps=0,
    ),
]
