"""Networks that are wrong, or crash the driver, if vx hands them over as they are written."""

from dataclasses import replace

import numpy as np
import pytest

import vx
from tests.ffi.support import OLD_SDK, assert_passes, installed, python
from tests.search.judge import against_numpy, judge
from tests.search.network import Layer, Network
from tests.search.reference import evaluate
from vx import ops
from vx._npu.chips import TARGETS, WITH_ADDER

HALF, SINGLE = vx.TensorSpec("float16"), vx.TensorSpec("float32")
CASES = {}


def affine(datatype):
    def spec(scale, zero_point=128 * (datatype == "uint8")):
        return vx.TensorSpec(datatype, quantization=vx.Quantization.asymmetric(scale, zero_point))

    return spec


u8, i8, i16 = map(affine, ("uint8", "int8", "int16"))


def fixed(fl):
    return vx.TensorSpec("int16", quantization=vx.Quantization.fixed_point(fl))


def by_channel(*scales):
    return vx.TensorSpec("int8", quantization=vx.Quantization.per_channel(3, scales))


class Net:
    """Builds a `Network`. A tensor is its layer's number, and shapes are NumPy's."""

    def __init__(self):
        self.layers, self.rng = {}, np.random.default_rng(5)

    def _add(self, layer):
        self.layers[len(self.layers)] = layer
        return len(self.layers) - 1

    def given(self, spec, *shape, role="input", stored=None):
        if stored is None and spec.quantization:
            stored = self.rng.integers(*spec.datatype.limits, shape) + 1
        data = self.rng.uniform(1, 2, shape) if stored is None else np.resize(stored, shape)
        spec = replace(spec, shape=shape[::-1], attr=role)
        return self._add(Layer(spec, data=data.astype(spec.dtype)))

    def constant(self, spec, *shape, stored=None):
        return self.given(spec, *shape, role="constant", stored=stored)

    def __call__(self, op, *inputs, out=None):
        specs = [self.layers[x].spec for x in inputs]
        shape = evaluate(op, *(np.ones(x.array_shape) for x in specs)).shape[::-1]
        return self._add(Layer(replace(out or specs[0], shape=shape, attr="transient"), op, inputs))

    def layer(self, op, x, kernel, out):
        channels = self.layers[kernel].spec.shape[-1]
        return self(op, x, kernel, self.constant(SINGLE, channels, stored=[0.02, -0.03]), out=out)

    def conv(self, x, out, channels=6, size=(1, 1), weights=None, stored=None):
        depth = self.layers[x].spec.shape[2]
        kernel = self.constant(weights or u8(0.002), channels, depth, *size, stored=stored)
        pad = (size[1] // 2, (size[1] - 1) // 2, size[0] // 2, (size[0] - 1) // 2)
        return self.layer(ops.Conv2d(pad=pad), x, kernel, out)

    def cut(self, x, axis, start, stop):
        shape = self.layers[x].spec.shape
        begin, end = [0] * len(shape), list(shape)
        begin[axis], end[axis] = start, stop
        return self(ops.StridedSlice(begin, end, [1] * len(shape)), x)


def on(*targets, exact=True):
    """Register a case for those chips. If `exact`, the simulator must claim and give their bits."""

    def register(build):
        CASES.update({f"{build.__name__}-{chip}": (build, chip, exact) for chip in targets})
        return build

    return register


# Long axes.


@on(*WITH_ADDER)
def residual_block_on_half_a_second_of_sound(n):
    x = n.given(u8(0.03), 1, 2, 1, 8300)
    return n(ops.Add(), n.conv(x, u8(0.025), 2, (1, 3)), x, out=u8(0.05))


@on("t527", "a733")
def residual_block_on_a_tall_column(n):
    x = n.given(u8(0.03), 1, 2, 8300, 1)
    return n(ops.Add(), x, n.conv(x, u8(0.025), 2, (3, 1)), out=u8(0.05))


@on("a733", exact=False)
def long_float_upsampling(n):
    x, kernel = n.given(SINGLE, 1, 2, 1, 8190), n.constant(SINGLE, 2, 2, 1, 2)
    return n.layer(ops.DeConv2d(stride=(2, 1)), x, kernel, SINGLE)


@on("imx8mp", exact=False)
def dense_layer_of_70000_features(n):
    x, kernel = n.given(u8(0.01, 0), 1, 70_000), n.constant(u8(0.002), 3, 70_000)
    return n.layer(ops.FullyConnected(), x, kernel, u8(1.1))


@on("imx8mp", "t527")
def three_seconds_of_sound(n):
    return n.conv(n.given(u8(0.03), 1, 2, 1, 49_140), u8(0.03), 2, (1, 7))


@on("a733")
def pool_after_a_layer_on_a_tall_column(n):
    pool = ops.Pool2d("max", ksize=(1, 3), stride=(1, 2))
    return n(pool, n.conv(n.given(u8(0.03), 1, 1, 8200, 1), u8(0.01), 2, (3, 1)))


@on("a733")
def transposed_slice_of_columns(n):
    columns = n.cut(n(ops.Relu(), n.given(u8(0.03), 1, 4, 12, 20)), 0, 4, 16)
    return n(ops.Transpose((2, 0, 1, 3)), columns)


@on("t527", "a733")
def padded_pool_of_two_columns(n):
    pool = ops.Pool2d("max", ksize=(2, 2), stride=(2, 2), pad=(1, 0, 1, 0))
    return n(pool, n.given(u8(0.03), 1, 4, 2, 2))


@on("t527")
def relu_between_a_layer_and_a_wider_range(n):
    layer = n.conv(n.given(u8(0.03), 1, 8, 6, 7), u8(0.002, 152))
    return n(ops.DataConvert(), n(ops.Relu(), layer), out=u8(0.002, 0))


@on("a733")
def leaky_layer_converted_to_float(n):
    leaky = n(ops.LeakyRelu(0.1), n.conv(n.given(u8(0.03), 1, 8, 6, 7), u8(0.02)), out=u8(0.01, 33))
    return n(ops.DataConvert(), leaky, out=SINGLE)


# int16.


@on("imx8mp", "a733", exact=False)
def softmax_of_a_16x8_model(n):
    return n(ops.Softmax(axis=0), n.given(i16(3e-4), 3, 20), out=i16(2**-16, -32768))


@on("imx8mp", "a733", exact=False)
def swish_between_int16_zero_points(n):
    return n(ops.Swish(), n.given(i16(2e-4, -2500), 1, 3, 6, 9), out=i16(1.2e-4, -29000))


@on("a733", exact=False)
def maximum_of_int16_with_a_zero_point(n):
    return n(ops.ReduceMax([0, 1], True), n.given(i16(2e-4, 4100), 1, 3, 6, 9))


@on("a733", exact=False)
def int16_layer_whose_result_has_a_zero_point(n):
    x = n.given(i16(2e-4), 1, 5, 6, 9)
    return n.conv(x, i16(1e-4, -7000), 2, weights=by_channel(0.001, 0.002))


@on("a733", exact=False)
def padding_of_int16_with_a_zero_point(n):
    return n(ops.Pad((1, 1, 0, 0), (1, 1, 0, 0)), n.given(i16(1e-4, -30000), 1, 3, 6, 9))


@on("s905d3", exact=False)
@on(*(chip for chip in TARGETS if chip != "s905d3"))
def int16_layer_into_bytes(n):
    return n.conv(n.given(fixed(12), 1, 5, 6, 9), u8(0.2), weights=fixed(15))


@on("t527")
def leaky_relu_after_an_int16_layer_into_bytes(n):
    return n(ops.LeakyRelu(0.1), int16_layer_into_bytes(n), out=u8(0.11, 23))


@on("imx8mp")
def wide_average_in_fixed_point(n):
    return n(ops.Pool2d("avg", ksize=(13, 13), stride=(2, 2)), n.given(fixed(11), 1, 2, 27, 23))


# Ranges that bind.


@on("imx8mp", "t527", "a733")
def narrow_layer_plus_a_constant(n):
    y = n.conv(n.given(u8(0.03), 1, 5, 6, 9), u8(0.004), weights=u8(0.008))
    return n(ops.Add(), y, n.constant(u8(0.006), 1, 6, 1, 1), out=u8(0.025))


@on("imx8mp", "t527")
def batch_norm_after_a_narrow_layer(n):
    y = n.conv(n.given(i8(0.03), 1, 5, 6, 9), i8(0.004), 2, weights=by_channel(0.004, 0.008))
    y = n(ops.Multiply(), y, n.constant(i8(0.01, -128), 1, 2, 1, 1), out=i8(0.011))
    return n(ops.Add(), y, n.constant(i8(0.003), 1, 2, 1, 1), out=i8(0.012))


@on("t527", "a733")
def fine_relu_after_a_coarse_shortcut(n):
    branch = n.conv(n.given(u8(0.012, 0), 1, 5, 6, 9), u8(0.014))
    total = n(ops.Add(), branch, n.given(u8(0.06, 170), 1, 6, 6, 9), out=u8(0.075, 155))
    return n(ops.Relu(), total, out=u8(0.019, 0))


@on("imx8mp")
def silu_whose_gate_saturates(n):
    x = n.given(u8(0.06, 185), 1, 3, 6, 9)
    return n(ops.Multiply(), x, n(ops.Sigmoid(), x, out=u8(0.9 / 255, 0)), out=u8(0.017, 17))


# Dead branches.


@on("imx8mp", exact=False)
def relu6_of_faint_values(n):
    return n(ops.Relu6(), n.given(u8(4e-6, 120), 1, 3, 6, 9))


@on("imx8mp")
def sum_of_vanished_products(n):
    x, gate = n.given(u8(0.02, 0), 1, 3, 6, 9), n.given(u8(1 / 256, 0), 1, 3, 6, 9)
    first = n(ops.Multiply(), x, gate, out=u8(3e-35, 0))
    return n(ops.Add(), first, n(ops.Multiply(), gate, x, out=u8(1e-35, 0)), out=u8(0.02, 0))


@on("t527", exact=False)
def vanished_values_to_float16(n):
    return n(ops.DataConvert(), n.given(i8(1e-32, -4), 1, 3, 6, 9), out=HALF)


# Blocks of real networks.


@on("imx8mp", "stm32mp25")
def scores_of_heads_twenty_deep(n):
    queries, keys = n.given(u8(0.03), 1, 6, 20), n.given(u8(0.025), 1, 8, 20)
    return n(ops.Matmul(transpose_b=True), queries, keys, out=u8(0.5))


@on("imx8mp", "t527", exact=False)
def global_average_of_float16(n):
    return n(ops.Pool2d("avg", ksize=(14, 14)), n.given(HALF, 1, 5, 14, 14))


@on("imx8mp", "t527")
def layer_on_the_upper_rows(n):
    return n.conv(n.cut(n.given(u8(0.03), 1, 8, 12, 8), 1, 0, 5), u8(0.03), 8)


@on("imx8mp", "stm32mp25", "a733")
def shortcut_from_half_the_channels(n):
    half = n.cut(n.conv(n.given(u8(0.03), 1, 5, 12, 16), u8(0.021, 119), 12), 2, 6, 12)
    return n(ops.Add(), half, n.conv(half, u8(0.017, 133)), out=u8(0.037, 124))


@on("imx8mp", "a311d", "a733")
def shortcut_that_is_also_joined(n):
    x, trunk = n.given(u8(0.03), 1, 5, 12, 14), u8(0.09, 11)
    shortcut, y = n.conv(x, trunk, weights=u8(0.015)), n.conv(x, u8(0.07), size=(3, 3))
    y = n(ops.Multiply(), y, n(ops.Sigmoid(), y, out=u8(1 / 256, 0)), out=u8(0.039, 9))
    return n(ops.Concat(2), shortcut, n(ops.Add(), shortcut, y), n.given(trunk, 1, 6, 12, 14))


@on("imx8mp", "t527")
def padded_average_into_a_layer(n):
    pool = ops.Pool2d("avg", ksize=(3, 3), pad=(1, 1, 1, 1))
    return n.conv(n(pool, n.given(u8(0.019, 0), 1, 8, 7, 7)), u8(0.011, 117), 4)


@on("imx8mp", exact=False)
def relu_from_an_average_to_float16(n):
    pool = ops.Pool2d("avg", ksize=(2, 2), stride=(2, 2))
    return n(ops.Relu(), n(pool, n.given(u8(0.015), 1, 3, 6, 4)), out=HALF)


@on("imx8mp", exact=False)
def relu_from_a_sum_to_float16(n):
    x, pool = n.given(u8(0.015), 1, 3, 6, 4), ops.Pool2d("max", ksize=(2, 2), stride=(1, 1))
    return n(
        ops.Relu(), n(ops.Add(), n(pool, x), n(pool, n(ops.Relu(), x)), out=u8(0.03)), out=HALF
    )


@on("imx8mp")
def nested_joins_in_a_residual_batch(n):
    stem = y = n.conv(n.given(u8(0.02, 0), 3, 5, 5, 7), u8(0.033, 110), size=(3, 3))
    for layer, joined in (u8(0.011, 0), u8(0.011, 0)), (u8(0.015, 160), u8(0.018, 131)):
        y = n(ops.Concat(2), n.conv(y, layer, 3), n.given(u8(0.009, 0), 3, 3, 5, 7), out=joined)
    return n(ops.Add(), stem, y, out=u8(0.036, 120))


@on("a733")
def gate_of_a_per_channel_sum(n):
    y = n.conv(n.given(u8(0.03, 150), 2, 8, 1, 1), u8(0.007), 4, weights=by_channel(*[0.0015] * 4))
    total = n(ops.Add(), y, n.given(u8(0.016, 240), 2, 4, 1, 1), out=u8(0.02, 210))
    return n(ops.Sigmoid(), total, out=u8(0.003, 0))


@on("a733")
def gated_linear_unit(n):
    gate = n(ops.Sigmoid(), n.given(u8(0.08), 1, 4, 6, 9), out=u8(0.0047, 0))
    return n(ops.Multiply(), gate, n.given(u8(0.035), 1, 4, 6, 9), out=u8(0.038))


@on("a733")
def scaled_scores(n):
    scores = n(ops.Matmul(), n.given(u8(0.07), 1, 9, 8), n.given(u8(0.07), 1, 8, 9), out=u8(0.53))
    return n(ops.Multiply(), scores, n.constant(u8(1.4e-4, 0), 1, stored=255), out=u8(0.018))


@on("a733")
def hard_sigmoid_written_out(n):
    y = n.conv(n.given(u8(0.03), 1, 8, 6, 9), u8(0.06), weights=u8(0.005))
    y = n(ops.Add(), y, n.constant(u8(3 / 255, 0), 1, stored=255), out=u8(0.025, 0))
    return n(ops.Multiply(), y, n.constant(u8(6.5e-4, 0), 1, stored=255), out=u8(0.0039, 0))


@on("a733")
def relu6_with_nothing_to_cut(n):
    x, three = n.given(u8(0.002), 1, 3, 4, 4), n.constant(u8(3 / 255, 0), 1, stored=255)
    y = n(ops.Relu6(), n(ops.Add(), x, three, out=u8(0.016, 0)))
    return n(ops.Multiply(), y, n.constant(u8(6.5e-4, 0), 1, stored=255), out=u8(0.004, 0))


@on("t527")
def sum_of_rows_8191_wide(n):
    x = n.conv(n.given(u8(0.03), 1, 2, 1, 8191), u8(0.02), 2, (1, 3))
    return n(ops.Add(), n.conv(x, u8(0.02), 2, (1, 3)), x, out=u8(0.03))


@on("a733")
def layer_times_a_table_of_lower_rank(n):
    y = n.conv(n.given(u8(1 / 256, 0), 1, 16, 4, 30), u8(0.05), 1, weights=u8(0.02))
    return n(ops.Multiply(), y, n.constant(u8(0.001, 0), 1, 4, 30), out=u8(0.01))


@on("imx8mp", "t527")
def separable_filter_with_the_same_taps(n):
    x, taps = n.given(u8(0.03), 1, 2, 10, 10), n.rng.integers(0, 256, 12)
    across, down = (n.conv(x, u8(0.02), 2, size, stored=taps) for size in ((1, 3), (3, 1)))
    return n(ops.Concat(2), across, down)


@on("imx8mp", exact=False)
def sum_of_a_slice_after_a_mean(n):
    x = n.conv(n.given(u8(0.03), 1, 3, 24, 24), u8(0.021), 8)
    x = n(ops.Multiply(), x, n(ops.ReduceMean((0, 1), True), x, out=u8(0.003)), out=u8(0.004))
    other = n.conv(n.given(u8(0.03), 1, 3, 24, 24), u8(0.0141), 4)
    return n(ops.Add(), n.cut(n.conv(x, u8(0.0023), 8), 2, 4, 8), other, out=u8(0.0152))


def network_of(build):
    net = Net()
    y = build(net)
    return Network(net.layers, (y,))


@pytest.mark.parametrize("case", CASES)
def test_the_simulator_is_near_numpy(case):
    build, target, _ = CASES[case]
    network, graph = network_of(build), vx.Context("sim", target).create_graph()
    assert against_numpy(network, {"sim": graph(*network.build(graph))}) is None


@pytest.mark.emulator
@pytest.mark.parametrize("case", CASES)
def test_both_backends_and_numpy_agree(case):
    build, target, is_exact = CASES[case]
    verdict = judge(network_of(build), target)
    assert verdict.kind in ("exact", *["near"] * (not is_exact)), verdict


def judge_scores():
    verdict = judge(network_of(scores_of_heads_twenty_deep), "stm32mp25")
    assert verdict.kind == "exact", verdict


@pytest.mark.emulator
def test_the_older_driver_keeps_a_transpose_out_of_a_matmul():
    """In a process of its own, as `vx compile` is."""
    script = f"from {__name__} import judge_scores; judge_scores()"
    assert_passes(python(script, VIVANTE_SDK_DIR=installed(OLD_SDK)))
