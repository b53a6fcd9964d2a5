"""The passes that the front ends share, on TFLite models."""

import numpy as np
import pytest

import vx
from tests.formats.tflite.test_loader import agrees
from tests.formats.tflite.writer import Writer

RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(-1, 1, (1, 5, 4, 3)).astype(np.float32)
WINDOW = {"padding": "SAME", "stride_w": 1, "stride_h": 1}


def noise(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def op_names(graph):
    return [type(op).__name__ for op in graph.operations]


def scaled_layer(w, x, layer, scale_shape):
    channels = 6 if layer == "DEPTHWISE_CONV_2D" else 4
    kernel = noise(1, 3, 3, 6) if layer == "DEPTHWISE_CONV_2D" else noise(4, 3, 3, 3)
    shape, more = (1, 5, 4, channels), {"depth_multiplier": 2} if channels == 6 else {}
    operands = [x, w.constant(kernel), w.constant(noise(channels))]
    y = w.op(layer, operands, w.tensor(shape), **WINDOW, **more)
    y = w.op("MUL", [y, w.constant(noise(*scale_shape))], w.tensor(shape))
    return w.op("ADD", [y, w.constant(noise(channels))], w.tensor(shape))


@pytest.mark.parametrize(
    ("layer", "scale_shape", "kept"),
    [
        ("CONV_2D", (4,), []),
        ("DEPTHWISE_CONV_2D", (1, 1, 6), []),
        ("CONV_2D", (4, 1), ["Multiply", "Add"]),  # along the width, which is as long
    ],
)
def test_a_float_batch_norm_folds_into_its_layer(layer, scale_shape, kept, tmp_path):
    w = Writer()
    model = w.finish(scaled_layer(w, w.input(IMAGE.shape), layer, scale_shape))
    assert op_names(agrees(model, tmp_path, [IMAGE])) == ["Conv2d", *kept]


def test_a_float_island_of_a_quantized_model_stays_as_written(tmp_path):
    """Fused, it would round differently, and users pin the bits."""
    w, steps = Writer(), vx.Quantization.asymmetric(0.05, 0)
    x = w.op("DEQUANTIZE", [w.input((6,), "int8", steps)], w.tensor((6,)))
    y = w.op("QUANTIZE", [w.op("NEG", [x], w.tensor((6,)))], w.tensor((6,), "int8", steps))
    graph = agrees(w.finish(y), tmp_path, [np.int8([-100, -1, 0, 1, 50, 127])])
    assert op_names(graph) == ["DataConvert", "Neg", "DataConvert"]


def test_constants_fold_for_a_chip_that_the_simulator_does_not_know(tmp_path):
    w, weights = Writer(), np.float16(noise(6))
    bias = w.op("DEQUANTIZE", [w.constant(weights)], w.tensor((6,)))
    (tmp_path / "m.tflite").write_bytes(
        w.finish(w.op("ADD", [w.input((6,)), bias], w.tensor((6,))))
    )
    (add,) = vx.load(tmp_path / "m.tflite", "driver", "PID0X1234").operations
    np.testing.assert_array_equal(add.inputs[1].copy_data_from_tensor(), weights)
