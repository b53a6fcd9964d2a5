"""A damaged file is blamed for what is wrong with it, and never for a bug in vx."""

import json

import numpy as np
import pytest

import vx
from tests.formats.fuzz.trial import Campaign
from tests.formats.onnx.models import parse
from tests.formats.paddle.programs import op, program
from tests.formats.tflite.sketch import Sketch
from vx._formats.onnx.converters import CONVERTERS as ONNX_CONVERTERS
from vx._formats.paddle import json_program
from vx._formats.paddle.converters import CONVERTERS as PADDLE_CONVERTERS
from vx._formats.tflite import sparse
from vx._formats.tflite.converters import CONVERTERS as TFLITE_CONVERTERS

X, Y = {"X": "x"}, {"Out": "y"}


def onnx_file(body):
    text = f"(float[2,3] x, uint8[1,2,4,4] q) => (y) {{ {body} }}"
    constants = {"s": 0.1, "z": np.uint8(3), "yes": True, "word": np.array(["a"], object)}
    return {"model.onnx": parse(text, **constants).SerializeToString()}


def paddle_file(node):
    return {"model.pdmodel": program([2, 3], node)}


def json_file(**changes):
    """A Relu, with `changes` to its record."""
    kind = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [2, 3]]}
    name = {"N": "name", "AT": {"#": "0.a_str", "D": "x"}}
    column = {"N": "col", "AT": {"#": "0.a_i32", "D": 0}}
    ops = [
        {"#": "1.data", "A": [name], "O": [{"%": 1, "TT": kind}]},
        {"#": "1.relu", "I": [{"%": 1}], "O": [{"%": 2, "TT": kind}]} | changes,
        {"#": "1.fetch", "A": [name, column], "I": [{"%": 2}]},
    ]
    document = {"base_code": {}, "program": {"regions": [{"blocks": [{"ops": ops}]}]}}
    return {"model.json": json.dumps(document).encode()}


def tflite_file(sparse=False):
    sketch = Sketch()
    x = sketch.sparse_rows(np.eye(4, dtype=np.float32), 2) if sparse else sketch.input((4, 4))
    y = sketch.op("DENSIFY" if sparse else "RELU", [x], sketch.tensor((4, 4)))
    return {"model.tflite": sketch.finish(y)}


@pytest.fixture
def load(tmp_path):
    def load(files):
        ((name, data),) = files.items()
        (tmp_path / name).write_bytes(data)
        return vx.load(tmp_path / name, "sim")

    return load


def raising(error):
    def broken(*inputs: object, **attributes: object):
        raise error("a typo")

    return broken


@pytest.mark.parametrize("error", [AttributeError, TypeError])
@pytest.mark.parametrize(
    ("table", "name", "files"),
    [
        (ONNX_CONVERTERS, "Relu", onnx_file("y = Relu(x)")),
        (PADDLE_CONVERTERS, "relu", paddle_file(op("relu", X, Y))),
        (TFLITE_CONVERTERS, "RELU", tflite_file()),
        (vars(json_program), "translate", json_file()),
        (vars(sparse), "_walk", tflite_file(sparse=True)),
    ],
    ids=["onnx", "paddle", "tflite", "json reader", "sparse reader"],
)
def test_a_bug_surfaces(table, name, files, error, load, monkeypatch):
    monkeypatch.setitem(table, name, raising(error))
    with pytest.raises(error, match="a typo"):
        load(files)


@pytest.mark.parametrize("error", [IndexError, KeyError])
def test_a_failed_lookup_is_a_refusal_to_users_and_a_fault_to_the_fuzzer(
    error, load, monkeypatch, tmp_path
):
    monkeypatch.setitem(ONNX_CONVERTERS, "Relu", raising(error))
    with pytest.raises(vx.ModelError, match=rf"Relu .*{error.__name__}.*a bug in vx"):
        load(onnx_file("y = Relu(x)"))
    campaign = Campaign(tmp_path)
    campaign.attempt(onnx_file("y = Relu(x)"))
    assert campaign.outcomes == {"fault": 1}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = com.microsoft.QLinearAdd(q, , z, q, s, z, s)", "input 'a_scale' is omitted"),
        ("y = com.microsoft.QLinearAdd(q, s, z)", "missing a required argument: 'b'"),
        ('y = com.microsoft.QLinearLeakyRelu<alpha="a">(q, s, z, s)', "'a', not a number"),
        ("y = com.microsoft.QLinearSigmoid<name=1>(q, s, z, s)", "unexpected keyword .*'name'"),
        (
            "y = com.microsoft.QLinearAveragePool<kernel_shape=2>(q, s, z, s)",
            "attribute 'kernel_shape' is 2, not a list of integers",
        ),
        ("y = com.microsoft.QLinearConcat<axis=0>(s, z, q, s)", "it has 4 inputs, and needs 2,"),
        ("y = Concat<axis=0>(x, , x)", r"input parts\[1\] is omitted"),
        ("y = Abs(word)", "input 0 holds strings, not numbers"),
        ("y = Sub(yes, yes)", "holds booleans, not numbers"),
        ("y = Gather(x, s)", "indices are float32, not integers"),
        ("y = Split<axis=7, num_outputs=1>(x)", "axis 7 does not exist at rank 2"),
        ("y = If<then_branch=1>(yes)", "no graph in attribute 'then_branch'"),
    ],
)
def test_a_damaged_onnx_node(body, message, load):
    with pytest.raises(vx.UnsupportedError, match=rf"\(ONNX node 0\): .*{message}"):
        load(onnx_file(body))


def test_an_attribute_name_that_is_not_text(load):
    data = onnx_file("y = com.microsoft.Gelu<odd=1>(x)")["model.onnx"]
    with pytest.raises(vx.UnsupportedError, match="unexpected keyword"):
        load({"model.onnx": data.replace(b"odd", b"\xff\xff\xff")})


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (op("leaky_relu", X, Y, alpha="a"), "its attribute alpha is 'a', not a number"),
        (op("layer_norm", X, Y, begin_norm_axis=[1]), r"begin_norm_axis is \[1\], not an integer"),
        (op("gelu", X, Y, approximate="no"), "approximate is 'no', not true or false"),
        (op("transpose2", X, Y, axis="a"), "attribute axis is 'a', not a number"),
        (op("selu", X, Y), "it has no attribute alpha"),
        (op("sum", {}, Y), "it has no input X"),
    ],
    ids=["number", "integer", "flag", "list", "no attribute", "no inputs"],
)
def test_a_damaged_paddle_op(node, message, load):
    with pytest.raises(vx.ModelError, match=rf"\(Paddle op 1\): .*{message}"):
        load(paddle_file(node))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"I": 1}, "its entry I is 1, not a list"),
        ({"I": [{"%": 9}]}, "value 9 is read before it is written"),
        ({"O": [{"%": 2}]}, "it has no entry TT"),
        ({"A": [{"N": [], "AT": {}}]}, r"its entry N is \[\], not text"),
    ],
)
def test_a_damaged_json_record(changes, message, load):
    with pytest.raises(vx.ModelError, match=rf"damaged: relu \(Paddle op 1\): {message}"):
        load(json_file(**changes))


@pytest.mark.parametrize(
    ("order", "block_map", "message"),
    [
        ([0, 1], [1], "3 levels for rank 2"),
        ([0, 0, 2], [1], "does not start with its 2 axes"),
        ([0, 1, 2], [5], "no axis of the tensor for block axis 2"),
    ],
)
def test_a_damaged_sparse_tensor(order, block_map, message):
    with pytest.raises(vx.ModelError, match=message):
        sparse.densify(np.zeros(4, np.uint8), 1, (2, 2), order, block_map, [2, 1, 2])
