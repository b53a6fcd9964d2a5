"""`inputs=` and `outputs=`, in each format and each command."""

import json

import numpy as np
import onnx
import pytest

import vx
from tests.analysis.conftest import cli
from tests.analysis.models import write_onnx, write_residual
from tests.formats.paddle import programs

__all__ = ["cli"]

X = np.float32([[-2, -0.5, 1, 3]])
node = onnx.helper.make_node


@pytest.fixture(params=["onnx", "paddle", "vx", "tflite"])
def chain(request, tmp_path):
    """x, then a = relu(x), b = tanh(a), and y = a + b."""
    nodes = [node("Relu", ["x"], ["a"]), node("Tanh", ["a"], ["b"]), node("Add", ["a", "b"], ["y"])]
    write_onnx(path := tmp_path / "m.onnx", nodes, X.shape)
    if request.param == "paddle":
        steps = (
            programs.op("relu", {"X": "x"}, {"Out": "a"}),
            programs.op("tanh", {"X": "a"}, {"Out": "b"}),
            programs.op("elementwise_add", {"X": "a", "Y": "b"}, {"Out": "y"}),
        )
        (path := tmp_path / "m.pdmodel").write_bytes(programs.program(X.shape, *steps))
    elif request.param != "onnx":
        vx.load(path).save(path := path.with_suffix(f".{request.param}"))
    return path


def names(tensors):
    return [x.name for x in tensors]


def test_outputs(chain):
    graph = vx.load(chain, outputs=["b", "a"])
    assert (names(graph.inputs), names(graph.outputs)) == (["x"], ["b", "a"])
    np.testing.assert_allclose(graph(X), [np.tanh(X.clip(0)), X.clip(0)], atol=1e-6)


def test_inputs(chain):
    graph = vx.load(chain, inputs=["a"])
    assert (names(graph.inputs), len(graph.operations)) == (["a"], 2)
    np.testing.assert_allclose(graph(X)[0], X + np.tanh(X), atol=1e-6)


def test_an_input_that_is_still_needed_stays(chain):
    graph = vx.load(chain, inputs="b")
    assert names(graph.inputs) == ["b", "x"]
    np.testing.assert_allclose(graph(2 * X, X)[0], 2 * X + X.clip(0))


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"outputs": ["bb"]}, "no tensor named 'bb'; the nearest names are 'b'"),
        ({"inputs": ["b"], "outputs": ["a"]}, "no output depends on 'b'"),
    ],
)
def test_a_bad_cut(chain, cut, message):
    with pytest.raises(vx.ModelError, match=message):
        vx.load(chain, **cut)


def test_ops_that_are_cut_off_need_no_converter(tmp_path):
    nodes = [node("Det", ["x"], ["a"]), node("Tanh", ["a"], ["b"]), node("Det", ["b"], ["y"])]
    write_onnx(path := tmp_path / "m.onnx", nodes, (1, 4, 2, 2))
    graph = vx.load(path, inputs=["a"], outputs=["b"], input_shapes={"a": X.shape})
    np.testing.assert_allclose(graph(X)[0], np.tanh(X), atol=1e-6)


def test_a_tensor_that_folding_would_remove(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Add", ["a", "c"], ["y"])]
    write_onnx(path := tmp_path / "m.onnx", nodes, X.shape, w=np.eye(4, dtype="f4"), c=X[0])
    np.testing.assert_array_equal(vx.load(path, outputs=["a"])(X)[0], X)


def test_the_commands(cli, tmp_path):
    model = write_residual(tmp_path / "m.tflite")
    first, second = (op.outputs[0].name for op in vx.load(model).operations[:2])
    report = json.loads(cli("inspect", model, "--json", "--inputs", first, "--outputs", second)[1])
    assert [[x["name"] for x in report[side]] for side in ("inputs", "outputs")] == [
        [first],
        [second],
    ]
    status, out, _ = cli("compare", model, "--against", "tflite", "--json", "--outputs", second)
    assert (status, [row["tensor"] for row in json.loads(out)["layers"]][-1]) == (0, second)
    np.save("x.npy", np.zeros((1, 6, 8, 5), np.int8))
    assert second in cli("run", model, "x.npy", "--json", "--inputs", first, "--outputs", second)[1]
