"""Blocks of real networks in which the driver's choice of jobs decides the bits."""

import numpy as np
import pytest

import vx
from vx import ops
from vx._passes.workarounds.example import FINE, IMAGE, WIDE, Example

pytestmark = pytest.mark.emulator

Q = vx.Quantization.asymmetric


def add_of_a_split(g):
    x = ops.Conv2d()(g.input(IMAGE), g.weights(1, 1, 3, 8), out=FINE)
    _, half = ops.Split(axis=2, slices=(4, 4))(x)
    return ops.Add()(half, g.conv(half, out=Q(0.043, 131)), out=Q(0.071, 125))


def add_whose_term_is_joined(g):
    x = g.input(IMAGE)
    shortcut, branch = g.conv(x), g.conv(x, (3, 3), out=FINE, padding="same")
    return ops.Concat(2)(shortcut, ops.Add()(shortcut, branch, out=WIDE), out=WIDE)


def add_of_a_concat(g):
    x = g.input(IMAGE)
    joined = ops.Concat(2)(g.conv(x), g.conv(x), out=WIDE)
    return ops.Add()(joined, ops.Conv2d()(x, g.weights(1, 1, 3, 8), out=FINE), out=Q(0.13, 120))


def int8_add_of_dead_branches(g):
    x = g.input(IMAGE, "int8", Q(1e-35, -128))
    return ops.Add()(x, ops.Reverse([1])(x), out=Q(0.05, 20))


def int8_shortcut_round_a_concat(g):
    x, other = g.input((7, 5, 8, 3), "int8", Q(0.039, -1)), g.input((7, 5, 4, 3), "int8", Q(0.1, 9))
    kernel = g.graph.create_constant(g.rng.integers(-99, 99, (4, 8, 1, 1), np.int8), Q(0.003, 0))
    joined = ops.Concat(2)(ops.Conv2d()(x, kernel, out=Q(0.1, 9)), other)
    return ops.Add()(x, joined, out=Q(0.12, 7))


def add_of_a_narrow_and_a_wide_kernel(g):
    narrow, wide = g.conv(g.input(IMAGE)), g.conv(g.input(IMAGE), (3, 3), padding="same")
    return ops.Add()(narrow, wide, out=Q(0.13, 120))


def convolution_plus_a_number(g):
    return ops.Add()(g.conv(g.input(IMAGE)), g.constant([3]), out=Q(0.06, 80))


def convolution_times_a_number(g):
    return ops.Multiply()(g.conv(g.input(IMAGE)), g.constant([0.6]), out=FINE)


def convolution_times_a_vector(g):
    factors = g.constant([[[[0.6]], [[-1.2]], [[2]], [[0.4]]]])
    return ops.Multiply()(g.conv(g.input(IMAGE)), factors, out=Q(0.0713, 120))


def hard_sigmoid(g):
    shifted = ops.Add()(g.conv(g.input(IMAGE)), g.constant([3]), out=Q(6 / 255, 0))
    return ops.Multiply()(shifted, g.constant([1 / 6], Q(1 / 1530, 0)), out=Q(1 / 255, 0))


def wide_fixed_point_pool(g):
    fixed = vx.Quantization.fixed_point(12)
    x = g.input((26, 29, 3, 1), "int16", fixed)
    return ops.Pool2d("avg", ksize=(11, 11), stride=(2, 2))(x, out=fixed)


def wide_pool(g):
    return ops.Pool2d("avg", ksize=(12, 12))(g.input((26, 29, 3, 1)), out=Q(0.005, 250))


def wide_global_pool(g):
    return ops.Pool2d("avg", ksize=(14, 14))(g.input((14, 14, 64, 1)), out=Q(0.007, 250))


def wide_mean(g):
    return ops.ReduceMean((0, 1), True)(g.input((14, 14, 64, 1)), out=Q(0.007, 250))


def sum_rescaled_into_a_concat(g):
    x = g.input(IMAGE)
    total = ops.Add()(
        g.conv(x, (3, 3), padding="same"), ops.Reverse([0])(g.conv(x)), out=Q(0.13, 120)
    )
    return ops.Concat(2)(ops.DataConvert()(total, out=WIDE), g.conv(x), out=WIDE)


def add_of_a_split_that_is_also_rescaled(g):
    x = ops.Conv2d()(g.input(IMAGE), g.weights(1, 1, 3, 8), out=FINE)
    _, half = ops.Split(axis=2, slices=(4, 4))(x)
    g.output(ops.DataConvert()(half, out=WIDE))
    return ops.Add()(half, g.conv(half, out=Q(0.043, 131)), out=Q(0.071, 125))


def prelu_after_space_to_depth(g):
    y = g.conv(ops.SpaceToDepth((2, 2))(g.input(IMAGE)), (3, 3), padding="same")
    return ops.Prelu(2)(y, g.constant([0.2, 0.4, 0.6, 0.2]), out=Q(0.043, 90))


def rescale_whose_gain_is_on_a_tie(g):
    x = g.input((16, 16), quantization=Q(0.046285152435302734, 128), data=np.arange(256))
    return ops.DataConvert()(x, out=Q(0.03632442653179169, 128))


def run(block, backend, target):
    with vx.Context(backend, target).create_graph() as graph:
        example = Example(graph)
        example.output(block(example))
        return graph(*example.feeds)[-1], {layer.status for layer in graph.exactness()}


@pytest.mark.parametrize("target", ["imx8mp", "a311d", "stm32mp25", "t527"])
@pytest.mark.parametrize(
    "block",
    [
        add_of_a_split,
        add_whose_term_is_joined,
        add_of_a_concat,
        int8_shortcut_round_a_concat,
        add_of_a_narrow_and_a_wide_kernel,
        convolution_plus_a_number,
        convolution_times_a_number,
        convolution_times_a_vector,
        hard_sigmoid,
        wide_fixed_point_pool,
        wide_pool,
        wide_global_pool,
        wide_mean,
        sum_rescaled_into_a_concat,
        add_of_a_split_that_is_also_rescaled,
        prelu_after_space_to_depth,
        rescale_whose_gain_is_on_a_tie,
    ],
)
def test_the_block_is_claimed_exact_and_is(block, target):
    ours, claims = run(block, "sim", target)
    np.testing.assert_array_equal(ours, run(block, "driver", target)[0])
    assert claims == {"exact"}


def test_an_int8_sum_of_dead_branches_is_zero():
    assert (run(int8_add_of_dead_branches, "driver", "imx8mp")[0] == 20).all()


def long_dense_layer(g):
    x, kernel = g.input((56 * 56 * 32, 1)), g.weights(56 * 56 * 32, 4)
    return ops.FullyConnected()(x, kernel, g.bias(x, kernel, 4), out=WIDE)


def rescale_then_dequantize(g):
    narrow = ops.DataConvert()(g.input(IMAGE), out=Q(0.013, 100))
    return ops.DataConvert()(narrow, out=vx.TensorSpec("float32"))


@pytest.mark.parametrize("block", [long_dense_layer, rescale_then_dequantize])
def test_a_block_beyond_the_probes_is_not_claimed_exact(block):
    assert "unmeasured" in run(block, "sim", "imx8mp")[1]
