"""The faster forms mean the same as ONNX Runtime's result, and leave the driver less to do."""

from collections import Counter

import numpy as np
import pytest

import vx
from tests.quantize.models import Net, decibels, run_onnx, run_real, samples
from tests.support.build import add_input
from vx import ops
from vx._passes.pipeline import lower

UNSEEN = samples(4, seed=2)


def kinds(graph):
    return Counter(node.kind for node in lower(graph).program.nodes)


def rewritten(net, tmp_path):
    """Pinned to float32, the result differs from its source by the rewrites alone."""
    path = net.save(tmp_path / "m.onnx")
    graph = vx.quantize(path, samples(4), "imx8mp", types={"*": "float32"})
    np.testing.assert_allclose(run_real(graph, UNSEEN), run_onnx(path, UNSEEN), atol=2e-5)
    return graph


def strides(graph):
    return [op.stride[0] for op in graph.operations if isinstance(op, ops.Conv2d)]


@pytest.mark.parametrize("first", [3, 5])
@pytest.mark.parametrize(
    ("size", "pads"), [(3, [1] * 4), (3, [0, 0, 1, 1]), (5, [2] * 4), (2, [0] * 4)]
)
def test_a_stem_is_sorted_for_any_kernel_and_padding(first, size, pads, tmp_path):
    net = Net()
    x = net.silu(net.conv("x", 3, 5, first, strides=[2, 2]))
    net.op("Conv", x, net.rng.normal(0, 0.2, (7, 5, size, size)), strides=[2, 2], pads=pads)
    assert strides(rewritten(net, tmp_path)) == [4, 1]


def test_a_pad_goes_into_its_convolution(tmp_path):
    net = Net()
    x = net.op("Pad", "x", net.constant([0, 0, 1, 0, 0, 0, 2, 1], np.int64))
    net.op("Conv", x, net.rng.normal(0, 0.2, (4, 3, 3, 3)), strides=[2, 2])
    assert kinds(rewritten(net, tmp_path)) == {"CONV2D": 1}


@pytest.mark.parametrize(("order", "parts"), [("abc", 2), ("cab", 2), ("bac", 3), ("acb", 3)])
def test_neighbouring_parts_of_a_tensor_are_joined_whole(order, parts, tmp_path):
    net = Net()
    x = net.conv("x", 3, 6)
    bounds = {"a": ([0], [2], [1]), "b": ([2], [6], [1])}
    named = {
        name: net.op("Slice", x, *(net.constant(each, np.int64) for each in bounds[name]))
        for name in "ab"
    }
    named["c"] = net.conv(named["b"], 4, 3)
    net.op("Concat", *(named[name] for name in order), axis=1)
    (join,) = (op for op in rewritten(net, tmp_path).operations if isinstance(op, ops.Concat))
    assert len(join.inputs) == parts


def test_a_coarse_map_is_convolved_before_it_is_enlarged(tmp_path):
    net = Net()
    coarse = net.silu(net.conv("x", 3, 8, strides=[2, 2]))
    empty = net.constant([])
    large = net.op(
        "Resize",
        coarse,
        empty,
        [1, 1, 2, 2],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    net.conv(net.op("Concat", large, net.conv("x", 3, 5), axis=1), 13, 4, 1)
    (resize,) = (op for op in rewritten(net, tmp_path).operations if isinstance(op, ops.Resize))
    assert resize.inputs[0].shape[2] == 4


def test_a_perceptron_becomes_convolutions_and_a_softmax_takes_its_factor(tmp_path):
    net = Net()
    x = net.op("MatMul", net.reshape("x", 1, 36, 16), net.rng.normal(0, 0.3, (16, 40)))
    x = net.op("MatMul", net.op("Tanh", x), net.rng.normal(0, 0.3, (40, 9)))
    x = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
    net.op("Softmax", net.op("Mul", x, 0.125), axis=-1)
    found = kinds(rewritten(net, tmp_path))
    assert (found["CONV2D"], found["FCL2"], found["MULTIPLY"]) == (2, 0, 0)


@pytest.mark.emulator
def test_a_transformers_perceptron_takes_under_five_million_cycles():
    graph, rng = vx.Context().create_graph(), np.random.default_rng(0)
    up, down = (np.float32(rng.normal(0, 0.04, shape)) for shape in ((1536, 384), (384, 1536)))
    x = ops.FullyConnected()(add_input(graph, (384, 257, 1)), up)
    graph.mark_output(ops.FullyConnected()(ops.Gelu()(x), down))
    rows = np.float32(rng.normal(0, 1, (3, 1, 257, 384)))
    quantized = vx.quantize(graph, list(rows[:2]), "imx8mp")
    assert vx.profile(quantized)["predicted"]["cycles"] < 5e6
    assert decibels(run_real(quantized, rows[2:]), graph(rows[2])[0]) > 25


def test_residual_sums_get_no_transposes_of_their_own(graph):
    rng = np.random.default_rng(0)
    weights, data = np.float32(rng.normal(0, 0.3, (6, 6))), np.float32(rng.normal(0, 1, (1, 6, 5)))
    x = ops.Transpose((1, 0, 2))(add_input(graph, (5, 6, 1)))
    expected = data.swapaxes(1, 2)
    for _ in range(4):
        x = ops.Add()(x, ops.FullyConnected()(x, weights))
        expected = expected + expected @ weights.T
    graph.mark_output(ops.Transpose((1, 0, 2))(x))
    assert kinds(graph)["PERMUTE"] == 2
    np.testing.assert_allclose(graph(data)[0], expected.swapaxes(1, 2), atol=1e-5)


def test_a_guard_against_nan_is_dropped(tmp_path):
    net = Net()
    x = net.op("Softmax", net.conv("x", 3, 4), axis=-1)
    net.conv(net.op("Where", net.op("IsNaN", x), 0, x), 4, 2)
    assert "SELECT" not in kinds(rewritten(net, tmp_path))


def test_the_numbers_before_a_padded_layer_go_into_it(tmp_path):
    net = Net()
    x = net.op("Add", net.op("Mul", net.silu(net.conv("x", 3, 4)), 1.5), -0.25)
    net.conv(x, 4, 2)
    assert not {"MULTIPLY", "ADD", "LINEAR"} & kinds(rewritten(net, tmp_path)).keys()


def test_attention_loses_its_split_and_its_factor(tmp_path):
    net = Net()
    x = net.op("MatMul", net.reshape("x", 1, 36, 16), net.rng.normal(0, 0.2, (16, 24)))
    q, k, v = (
        net.op("Slice", x, *(net.constant([n], np.int64) for n in (at, at + 8, 2)))
        for at in (0, 8, 16)
    )
    scores = net.op("MatMul", net.op("Mul", q, 0.3), net.op("Transpose", k, perm=[0, 2, 1]))
    net.op("MatMul", net.op("Softmax", scores, axis=-1), v)
    assert not {"MULTIPLY", "STRIDED_SLICE"} & kinds(rewritten(net, tmp_path)).keys()


def test_a_layer_adds_what_it_reads_anyway(tmp_path):
    net = Net()
    x = net.silu(net.conv("x", 3, 4))
    net.conv(net.op("Concat", x, net.op("Add", x, net.silu(net.conv(x, 4, 4))), axis=1), 8, 3, 1)
    assert "ADD" not in kinds(rewritten(net, tmp_path))


def test_a_layer_norm_in_pieces_is_rejoined(tmp_path):
    net = Net()
    x = net.reshape("x", 1, 36, 16)
    centred = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1]))
    variance = net.op("ReduceMean", net.op("Pow", centred, 2), axes=[-1])
    unit = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, 1e-5)))
    net.op("Add", net.op("Mul", unit, net.rng.normal(1, 0.2, 16)), net.rng.normal(0, 1, 16))
    assert kinds(rewritten(net, tmp_path)).keys() - {"RESHAPE2"} == {"LAYER_NORM"}


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 40))]
)
def test_interleaved_pixels_need_no_transposition(seed, backend):
    rng = np.random.default_rng(seed)
    (size, stride), chip = (
        ((3, 2), (5, 4))[seed % 2],
        ("imx8mp", "a311d", "s905d3", "stm32mp25")[(seed + seed // 4) % 4],
    )
    width, height = rng.integers(size, 1281 if seed > 3 else 40), rng.integers(size, 12)
    pad, pixels = rng.integers(0, size // 2 + 1, 4).tolist(), vx.Quantization.asymmetric(0.02, 120)
    kernel = rng.integers(0, 256, (6, 3, size, size), np.uint8)
    picture = rng.integers(0, 256, (1, height, width, 3), np.uint8)

    def build(graph, x):
        weights = graph.create_constant(kernel, vx.Quantization.asymmetric(0.004, 131))
        conv = ops.Conv2d(pad=pad, stride=(stride, stride))
        graph.mark_output(conv(x, weights, out=vx.Quantization.asymmetric(0.05, 128)))
        return graph

    planar, graph = (vx.Context(each, chip).create_graph() for each in ("sim", backend))
    build(planar, add_input(planar, (width, height, 3, 1), "uint8", pixels))
    x = add_input(graph, (3, width, height, 1), "uint8", pixels)
    with build(graph, ops.Transpose((1, 2, 0, 3))(x)):
        assert "PERMUTE" not in kinds(graph)
        np.testing.assert_array_equal(graph(picture), planar(picture.transpose(0, 3, 1, 2)))
