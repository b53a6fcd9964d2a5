from tests.support.case import EIGHT_BIT, FLOATS, QUANTIZED, Case, bias, weights
from tests.support.onnx_ops import onnx_op
from vx import ops

X = (2, 3, 7, 9)
ROW, VOLUME = (2, 3, 9), (2, 3, 5, 4, 7)
BOTH = ("float32", "uint8")
WITH_PER_CHANNEL = (*QUANTIZED, *FLOATS, "per_channel")  # uint8 first: it compiles no shader
EXACT = (*EIGHT_BIT, "per_channel")


def depthwise(**attributes):
    return lambda x, w, b: onnx_op("Conv", group=3, **attributes)(x, w.swapaxes(0, 1), b)


def channels_last(x, w, b):
    conv = onnx_op("Conv", auto_pad="SAME_UPPER", strides=[2, 1])
    return conv(x.transpose(0, 3, 1, 2), w.transpose(0, 3, 1, 2), b).transpose(0, 2, 3, 1)


def transposed(**attributes):
    return lambda x, w, *b: onnx_op("ConvTranspose", **attributes)(x, w.swapaxes(0, 1), *b)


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
    Case(
        ops.Conv1d(pad=[2, 1], stride=2),
        [ROW, weights(4, 3, 3), bias(4)],
        onnx_op("Conv", pads=[2, 1], strides=[2]),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.Conv1d("same", dilation=2, multiplier=2),
        [ROW, weights(1, 6, 3, channel_axis=1), bias(6)],
        depthwise(pads=[2, 2], dilations=[2]),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.Conv3d(pad=[1, 0, 0, 1, 1, 1], stride=[2, 1, 2]),
        [VOLUME, weights(4, 3, 3, 2, 3), bias(4)],
        onnx_op("Conv", pads=[1, 0, 1, 1, 1, 0], strides=[2, 1, 2]),
        WITH_PER_CHANNEL,
        exact=EIGHT_BIT,
    ),
    Case(
        ops.Conv3d("valid", dilation=[3, 1, 2], multiplier=2),
        [VOLUME, weights(1, 6, 2, 3, 2, channel_axis=1), bias(6)],
        depthwise(dilations=[2, 1, 3]),
        BOTH,
    ),
    Case(
        ops.Conv3d("same"),
        [VOLUME, weights(4, 3, 2, 3, 1)],
        onnx_op("Conv", auto_pad="SAME_UPPER"),
        BOTH,
    ),
    Case(
        ops.GroupedConv2d(pad=[1, 0, 2, 1], strides=[2, 1], group_number=2),
        [(2, 6, 7, 9), weights(4, 3, 3, 2), bias(4)],
        onnx_op("Conv", pads=[2, 1, 1, 0], strides=[1, 2], group=2),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.GroupedConv2d("valid", dilation=[2, 1], group_number=3),
        [(1, 6, 7, 9), weights(9, 2, 3, 2)],
        onnx_op("Conv", dilations=[1, 2], group=3),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.GroupedConv2d("valid", group_number=3),
        [X, weights(6, 1, 3, 2), bias(6)],
        onnx_op("Conv", group=3),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.GroupedConv1d(pad=[1, 2], stride=2, group=2),
        [(2, 4, 9), weights(6, 2, 3), bias(6)],
        onnx_op("Conv", pads=[1, 2], strides=[2], group=2),
        WITH_PER_CHANNEL,
        exact=EXACT,
    ),
    Case(
        ops.DeConv2d(stride=[2, 3], pad=[1, 0, 0, 2]),
        [(2, 2, 4, 5), weights(3, 2, 4, 3), bias(3)],
        transposed(strides=[3, 2], pads=[0, 1, 2, 0]),
        WITH_PER_CHANNEL,
        exact=EIGHT_BIT,
    ),
    Case(
        ops.DeConv2d(stride=[2, 3]),
        [(2, 2, 4, 5), weights(3, 2, 3, 3), bias(3)],
        transposed(strides=[3, 2]),
        (*FLOATS, "int16"),
        out="uint8",
    ),
    Case(
        ops.DeConv2d(stride=[2, 2], pad=[1, 1, 1, 1], output_padding=[1, 1]),
        [(1, 2, 4, 5), weights(3, 2, 3, 3), bias(3)],
        transposed(strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]),
        WITH_PER_CHANNEL,
    ),
    Case(
        ops.DeConv2d(stride=[3, 2], output_padding=[2, 1]),
        [(2, 2, 4, 5), weights(3, 2, 1, 2), bias(3)],
        transposed(strides=[2, 3], output_padding=[1, 2]),
        BOTH,
    ),
    Case(
        ops.DeConv2d(stride=[2, 2], pad=[1, 1, 1, 1], group=3),
        [(2, 3, 4, 5), weights(1, 3, 4, 4, channel_axis=1), bias(3)],
        transposed(strides=[2, 2], pads=[1, 1, 1, 1], group=3),
        WITH_PER_CHANNEL,
    ),
    Case(ops.DeConv2d(group=2), [(2, 4, 3, 5), weights(3, 4, 2, 3)], transposed(group=2), BOTH),
    Case(
        ops.DeConv2d(stride=[2, 2]),
        [(1, 2, 4, 5), weights(3, 2, 3, 2, const=False), bias(3)],
        transposed(strides=[2, 2]),
        BOTH,
    ),
    Case(
        ops.DeConv1d(stride=2, pad=[1, 0], output_padding=1),
        [ROW, weights(4, 3, 3), bias(4)],
        transposed(strides=[2], pads=[1, 0], output_padding=[1]),
        WITH_PER_CHANNEL,
    ),
]
