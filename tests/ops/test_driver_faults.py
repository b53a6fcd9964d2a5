"""Graphs that the driver takes and computes wrongly, unless vx steers round the fault."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from tests.support.onnx_ops import onnx_op
from vx import ops

QUANT = vx.Quantization.asymmetric(0.05, 20)
WIDE = vx.Quantization.asymmetric(0.2, 3)
PAD = ops.Pad([1, 1, 0, 0], [1, 1, 0, 0])
KERNEL = np.random.default_rng(1).integers(-127, 128, (1, 3, 3, 3), np.int8)


def padded(x):
    return np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])


def depthwise(x, quantization, **window):
    kernel = x.graph.create_constant(KERNEL, quantization)
    return ops.Conv2d(multiplier=1, **window)(x, kernel, out=WIDE)


def depthwise_reference(x, **attributes):
    return onnx_op("Conv", group=3, **attributes)(x, KERNEL.swapaxes(0, 1) * 0.005)


PER_TENSOR = vx.Quantization.asymmetric(0.005)
PER_CHANNEL = vx.Quantization.per_channel(2, [0.005] * 3)
FAULTS = {
    "pad, max pool": (
        lambda x: ops.Pool2d("max", ksize=[2, 2], stride=[2, 2])(PAD(x)),
        lambda x: onnx_op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])(padded(x)),
    ),
    "pad, average pool": (
        lambda x: ops.Pool2d("avg_android", ksize=[3, 3], stride=[2, 2])(PAD(x)),
        lambda x: onnx_op("AveragePool", kernel_shape=[3, 3], strides=[2, 2])(padded(x)),
    ),
    "pad, padded depthwise": (
        lambda x: depthwise(PAD(x), PER_TENSOR, padding="same"),
        lambda x: depthwise_reference(padded(x), auto_pad="SAME_UPPER"),
    ),
    "per-channel depthwise, strides 1 and 2": (
        lambda x: depthwise(x, PER_CHANNEL, stride=[1, 2]),
        lambda x: depthwise_reference(x, strides=[2, 1]),
    ),
    "dilation 6 on a311d": (
        lambda x: depthwise(x, PER_TENSOR, dilation=[6, 6], padding="same"),
        lambda x: depthwise_reference(x, dilations=[6, 6], pads=[6] * 4),
    ),
    "bilinear resize of a batch": (
        lambda x: ops.Resize("bilinear", 2, align_corners=True)(x),
        lambda x: onnx_op("Resize", mode="linear", coordinate_transformation_mode="align_corners")(
            x, None, np.float32([1, 1, 2, 2])
        ),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_result_is_the_definitions(backend, fault):
    build, reference = FAULTS[fault]
    with vx.Context(backend, "a311d" if "a311d" in fault else "imx8mp").create_graph() as graph:
        x = add_input(graph, (10, 8, 3, 2), "int8", QUANT)
        y = graph.mark_output(build(x))
        data = random_stored(np.random.default_rng(0), x.spec)
        (result,) = graph(data)
    expected = y.spec.quantize(reference(x.spec.dequantize(data)))
    np.testing.assert_allclose(np.int32(result), expected, atol=1)
