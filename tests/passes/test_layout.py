"""Layout inference on whole graphs. `test_ops.py` tries each op's own rule."""

import numpy as np
import pytest

import vx
from tests.support.build import add_input
from tests.support.onnx_ops import onnx_op
from tests.support.paths import MODELS
from vx import ops

CONV = ops.Conv2d("same", input_layout="CWHN", kernel_layout="IcWHOc")


def conv_reference(x, kernel):
    conv = onnx_op("Conv", auto_pad="SAME_UPPER")
    return conv(x.transpose(0, 3, 1, 2), kernel.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


def kinds(graph):
    return [type(op).__name__ for op in graph.operations]


def test_a_cnn_keeps_transposes_only_at_its_edges(graph):
    rng = np.random.default_rng(0)
    data, kernel, shift = (np.float32(rng.normal(size=s)) for s in [(2, 5, 7, 3), (3, 2, 4, 3), 3])
    x = add_input(graph, data.shape[::-1])
    first = ops.Relu()(CONV(x, kernel))
    padded = ops.Pad([0, 1, 2, 0], [0, 0, 0, 0])(ops.Add()(ops.Add()(first, x), shift))
    y = graph.mark_output(CONV(padded, kernel))

    native, twins = vx.layout_inference(graph)
    assert kinds(native) == [
        "Transpose",
        "Conv2d",
        "Relu",
        "Add",
        "Add",
        "Pad",
        "Conv2d",
        "Transpose",
    ]
    assert (twins[x], twins[y]) == (*native.inputs, *native.outputs)
    assert twins[first].shape == (7, 5, 3, 2)
    inner = np.maximum(conv_reference(data, kernel), 0) + data + shift
    expected = conv_reference(np.pad(inner, [(0, 0), (2, 0), (1, 0), (0, 0)]), kernel)
    for runnable in (graph, native):
        np.testing.assert_allclose(runnable(data)[0], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_random_chains_keep_their_meaning(graph, seed):
    rng = np.random.default_rng(seed)
    data = value = np.float32(rng.normal(size=(2, 3, 1, 5)))
    tensor, expected = add_input(graph, data.shape[::-1]), []
    for step in range(8):
        rank = value.ndim
        match rng.integers(5) if rank > 1 else 2:
            case 0 | 1:
                order = rng.permutation(rank)
                tensor, value = (
                    ops.Transpose(rank - 1 - order[::-1])(tensor),
                    value.transpose(order),
                )
            case 2:
                row = np.float32(rng.normal(size=value.shape[rng.integers(rank) :]))
                tensor, value = ops.Add()(tensor, row), value + row
            case 3:
                axis, keep = int(rng.integers(rank)), bool(rng.integers(2))
                tensor, value = (
                    ops.ReduceMean([axis], keep)(tensor),
                    value.mean(~axis, keepdims=keep),
                )
            case 4:
                tensor, value = ops.Reshape(value.shape)(tensor), value.reshape(value.shape[::-1])
        if step % 4 == 3:
            graph.mark_output(tensor)
            expected.append(value)
    for result, value in zip(vx.layout_inference(graph)[0](data), expected, strict=True):
        np.testing.assert_allclose(result, value, atol=1e-5)


@pytest.mark.shared
def test_mobilenet_has_one_transpose():
    native, _ = vx.layout_inference(vx.load(MODELS / "mobilenet_v2_1.0_224_uint8.tflite"))
    assert [index for index, kind in enumerate(kinds(native)) if kind == "Transpose"] == [0]
