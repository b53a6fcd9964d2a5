from tests.support.case import EIGHT_BIT, USUAL, Case, bias, weights
from tests.support.onnx_ops import onnx_op
from vx import ops

X = (2, 3, 7, 9)
WITH_PER_CHANNEL = (*USUAL, "per_channel")
EXACT = (*EIGHT_BIT, "per_channel")


def depthwise(**attributes):
    return lambda x, w, b: onnx_op("Conv", group=3, **attributes)(x, w.swapaxes(0, 1), b)


def channels_last(x, w, b):
    conv = onnx_op("Conv", auto_pad="SAME_UPPER", strides=[2, 1])
    return conv(x.transpose(0, 3, 1, 2), w.transpose(0, 3, 1, 2), b).transpose(0, 2, 3, 1)


CASES = [
    Case(
        ops.Conv2d(pad=[1, 0, 2, 1], stride=[2, 1]),
        [X, weights(4, 3, 3, 2), bias(4)],
        onnx_op("Conv", pads=[2, 1, 1, 0], strides=[1, 2]),
        WITH_PER_CHANNEL,
        exact=EXACT,
        quick=["uint8", "int8", "per_channel"],
    ),
    Case(ops.Conv2d("valid"), [X, weights(5, 3, 1, 1)], onnx_op("Conv"), exact=EIGHT_BIT),
    Case(
        ops.Conv2d("valid", dilation=[3, 2]),
        [X, weights(4, 3, 3, 2), bias(4)],
        onnx_op("Conv", dilations=[2, 3]),
        exact=EIGHT_BIT,
        quick=["float32", "uint8"],
    ),
    Case(
        ops.Conv2d("same", stride=[2, 2], multiplier=1),
        [X, weights(1, 3, 3, 3, channel_axis=1), bias(3)],
        depthwise(auto_pad="SAME_UPPER", strides=[2, 2]),
        WITH_PER_CHANNEL,
        exact=EXACT,
        quick=["float32", "uint8"],
    ),
    Case(
        ops.Conv2d(pad=[2, 1, 0, 2], dilation=[2, 2], multiplier=2),
        [X, weights(1, 6, 2, 3, channel_axis=1), bias(6)],
        depthwise(pads=[0, 2, 2, 1], dilations=[2, 2]),
        exact=EIGHT_BIT,
    ),
    Case(
        ops.Conv2d("same", stride=[1, 2], input_layout="CWHN", kernel_layout="IcWHOc"),
        [(2, 7, 9, 3), weights(4, 3, 2, 3), bias(4)],
        channels_last,
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.Conv2d("valid"),
        [X, weights(4, 3, 2, 2, const=False), bias(4, const=False)],
        onnx_op("Conv"),
        ["float32", "uint8"],
    ),
]
