"""Layers whose data, weights and bias are of unusual types, against sums in float64."""

from dataclasses import replace

import numpy as np
import pytest

import vx
from tests.support.build import add_input, random_stored
from tests.support.case import assert_matches
from vx import ops

QUANT = vx.Quantization.asymmetric
SCALES = [0.01, 0.02, 0.015, 0.03]
SMALL_SCALES = [scale / 256 for scale in SCALES]


def per_channel(scales, zero_points=None):
    return vx.Quantization.per_channel(1, scales, zero_points)


# Each is the data's type and quantization, then the weights'.
MIXES = {
    "unquantized": ("uint8", None, "int8", None),
    "two_floats": ("float32", None, "float16", None),
    "four_bits": ("uint4", QUANT(0.5, 7), "int4", QUANT(0.25)),
    "int16_with_zero_points": ("int16", QUANT(1e-4, 9), "int16", QUANT(1e-4, -3)),
    "int16_whose_bias_needs_64_bits": ("int16", QUANT(3e-5), "int16", QUANT(2e-5)),
    "int16_per_channel": ("int16", QUANT(1e-4), "int8", per_channel(SCALES)),
    "int16_per_channel_huge_bias": ("int16", QUANT(1e-5), "int8", per_channel(SMALL_SCALES)),
    "centred_uint8_per_channel": (
        "uint8",
        QUANT(0.02, 99),
        "uint8",
        per_channel(SCALES, [128] * 4),
    ),
    "zero_points_per_channel": (
        "int8",
        QUANT(0.02, 5),
        "int8",
        per_channel(SCALES, [-90, 0, 7, 80]),
    ),
}
BACKENDS = ["sim", pytest.param("driver", marks=[pytest.mark.emulator, pytest.mark.slow])]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layer", ["dense", "conv"])
@pytest.mark.parametrize("mix", MIXES)
def test_mixed_types(mix, layer, backend):
    x_type, x_quant, w_type, w_quant = MIXES[mix]
    x = vx.TensorSpec(x_type, (6, 2), "input", x_quant)
    w = vx.TensorSpec(w_type, (6, 4), "constant", w_quant)
    rng = np.random.default_rng(0)
    data, kernel, bias = random_stored(rng, x), random_stored(rng, w), np.float32([3, -2, 1, 0])
    real = x.dequantize(data).astype(np.float64) @ w.dequantize(kernel).T + bias
    y = vx.TensorSpec(x_type, (4, 2), "output")
    if y.datatype.is_integer:
        least, most = y.datatype.limits
        scale = 2 * np.abs(real).max() / (most - least)
        y = replace(y, quantization=QUANT(scale, (least + most + 1) // 2))

    op = ops.FullyConnected()
    if layer == "conv":
        is_per_channel = w_quant and w_quant.channel_dim
        w_quant = replace(w_quant, channel_dim=3) if is_per_channel else w_quant
        op, w = ops.Conv2d(), vx.TensorSpec(w_type, (3, 2, 1, 4), "constant", w_quant)
        x, y = replace(x, shape=(3, 2, 1, 2)), replace(y, shape=(1, 1, 4, 2))
    with vx.Context(backend).create_graph() as graph:
        weights = graph.create_tensor(w, kernel.reshape(w.array_shape))
        op(graph.create_tensor(x), weights, bias, out=y)
        (result,) = graph(data.reshape(x.array_shape))
    assert_matches(result, real.reshape(y.array_shape), y)


def test_int32_data_is_refused(graph):
    x = add_input(graph, (3, 3, 1, 1), "int32")
    with pytest.raises(vx.GraphError, match="use floats, or integers of up to 16 bits"):
        ops.Conv2d()(x, np.ones((1, 1, 2, 2), np.int32))
    graph.mark_output(ops.Pool2d("max", ksize=[2, 2])(x))
    with pytest.raises(vx.UnsupportedError, match="does not pool int32"):
        graph.compile()
