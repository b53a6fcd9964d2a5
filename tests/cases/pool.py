import numpy as np

from tests.support.case import USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [(2, 3, 7, 10)]
WINDOW = {"ksize": [3, 2], "stride": [2, 1], "pad": [1, 2, 0, 1]}
ONNX_WINDOW = {"kernel_shape": [2, 3], "strides": [1, 2], "pads": [0, 1, 1, 2]}
BOTH = ("float32", "uint8")


def block_argmax(**attributes):
    def reference(x):
        pool = onnx_op("MaxPool", outputs=2, kernel_shape=[2, 2], strides=[2, 2], **attributes)
        values, flat = pool(x)
        *_, row, column = np.unravel_index(flat, x.shape)
        return values, row % 2 * 2 + column % 2

    return reference


def unpool(x, indices):
    y = np.zeros((*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]))
    for place in range(4):
        y[..., place // 2 :: 2, place % 2 :: 2] = x * (indices == place)
    return y


def pool_gradient(x, gradient):
    _, flat = onnx_op("MaxPool", outputs=2, kernel_shape=[2, 3], strides=[1, 2])(x)
    return np.bincount(flat.ravel(), gradient.ravel(), x.size).reshape(x.shape)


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
    Case(
        ops.Pool1d("max", ksize=3, stride=2, pad=[1, 2]),
        [(2, 3, 10)],
        onnx_op("MaxPool", kernel_shape=[3], strides=[2], pads=[1, 2]),
        steps=0,
    ),
    Case(
        ops.Pool1d("avg", input_size=10, output_size=2),
        [(2, 3, 10)],
        lambda x: x.reshape(2, 3, 2, 5).mean(-1),
    ),
    Case(
        ops.MaxPool3d("floor", [3, 2, 2], [2, 1, 2], [1, 0, 0, 1, 1, 0]),
        [(2, 3, 5, 4, 7)],
        onnx_op("MaxPool", kernel_shape=[2, 2, 3], strides=[2, 1, 2], pads=[1, 0, 1, 0, 1, 0]),
        steps=0,
    ),
    Case(ops.MaxpoolWithArgmax("valid", [2, 2], [2, 2]), X, block_argmax(), steps=0),
    Case(
        ops.MaxpoolWithArgmax("same", [2, 2], [2, 2]),
        [In((2, 3, 5, 7), -3, 1)],
        block_argmax(ceil_mode=1),
        steps=0,
    ),
    Case(
        ops.MaxpoolWithArgmax2("same", [3, 2], [2, 1]),
        X,
        onnx_op("MaxPool", outputs=2, kernel_shape=[2, 3], strides=[1, 2], auto_pad="SAME_UPPER"),
        steps=0,
    ),
    Case(
        ops.MaxUnpool2d([2, 2], [2, 2]),
        [(2, 3, 4, 5), In(data=np.arange(120).reshape(2, 3, 4, 5) * 7 // 3 % 4, datatype="uint8")],
        unpool,
        steps=0,
    ),
    Case(ops.MaxpoolGrad("valid", [3, 2], [2, 1]), [*X, (2, 3, 6, 4)], pool_gradient),
]
