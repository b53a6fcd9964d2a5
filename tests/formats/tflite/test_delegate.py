"""Which nodes the delegate takes, and that the interpreter then gives TFLite's own results."""

import numpy as np
import pytest

import vx
from tests.formats.tflite.runtime import Interpreter, delegated, invoke, reference
from tests.formats.tflite.sketch import (
    IF_OPTIONS,
    PACK_OPTIONS,
    SHAPE_OPTIONS,
    SVDF_OPTIONS,
    VAR_HANDLE_OPTIONS,
    Sketch,
    relu_plus_one,
)
from vx import ops
from vx._formats.tflite.converters.table import CONVERTERS

SHAPE = (2, 3)
X = np.float32([[-1.5, 2.5, 0.25], [7.5, -3, 4]])


@pytest.fixture
def no_floor(monkeypatch):
    """FLOOR stands for any op that vx lacks."""
    monkeypatch.delitem(CONVERTERS, "FLOOR", raising=False)


def places(delegate):
    return [node.partition for node in delegate.report.nodes]


def check(model, *feeds):
    """Compare with TFLite on each feed in turn, and return the delegate."""
    (interpreter, delegate), expected = delegated(model), reference(model)
    for x in feeds:
        for ours, theirs in zip(invoke(interpreter, x), invoke(expected, x), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    return delegate


def chain(*names):
    sketch = Sketch()
    y = sketch.input(SHAPE)
    for name in names:
        y = sketch.op(name, [y], sketch.tensor(SHAPE))
    return sketch.finish(y)


def test_a_whole_model_is_one_partition(backend):
    interpreter, delegate = delegated(relu_plus_one(), backend)
    np.testing.assert_array_equal(invoke(interpreter, X)[0], np.maximum(X, 0) + 1)
    assert str(delegate.report) == "vx runs 2 of 2 nodes, in 1 partition(s)"
    assert [op["op_name"] for op in interpreter._get_ops_details()][-1] == "DELEGATE"


@pytest.mark.usefixtures("no_floor")
def test_the_report_gives_each_nodes_place():
    report = check(chain("RELU", "FLOOR", "RELU6"), X).report
    assert report.nodes == (
        vx.tflite.Placement(0, 0, "RELU", 0, ""),
        vx.tflite.Placement(0, 1, "FLOOR", None, "vx has no converter for this op"),
        vx.tflite.Placement(0, 2, "RELU6", 1, ""),
    )
    assert str(report).splitlines() == [
        "vx runs 2 of 3 nodes, in 2 partition(s)",
        "  FLOOR (node 1) runs on the CPU: vx has no converter for this op",
    ]


@pytest.mark.usefixtures("no_floor")
def test_a_model_with_nothing_to_take_still_runs():
    assert places(check(chain("FLOOR"), X)) == [None]


def test_a_custom_op_is_named_as_text():
    _, delegate = delegated(chain("RELU", "Mine\x1b[2J"))
    assert delegate.report.nodes[1].op == "Mine\x1b[2J"
    assert "Mine\\x1b[2J (node 1) runs on the CPU" in str(delegate.report)


def test_a_node_that_converts_but_does_not_lower_is_left(monkeypatch):
    def refuse(*_):
        raise vx.UnsupportedError("the driver lacks it")

    monkeypatch.setattr(ops.Relu6, "rewrite", refuse)
    left = check(chain("RELU", "RELU6"), X).report.nodes[1]
    assert not left.delegated
    assert "the driver lacks it" in left.reason


@pytest.mark.usefixtures("no_floor")
@pytest.mark.parametrize("names", [("RELU",), ("RELU", "FLOOR", "RELU6"), ("FLOOR", "RELU")])
def test_resizing(names):
    rng = np.random.default_rng(0)
    shapes = [SHAPE, (5, 3), (1, 2, 4), (5, 3), SHAPE]
    delegate = check(chain(*names), *(rng.uniform(-9, 9, s).astype(np.float32) for s in shapes))
    assert [node.delegated for node in delegate.report.nodes] == [n != "FLOOR" for n in names]


def test_resizing_beside_tflites_default_delegate(monkeypatch):
    """XNNPACK takes the ADD. On a resize, TFLite then undoes and redoes both delegates."""
    monkeypatch.delitem(CONVERTERS, "ADD")
    assert places(check(relu_plus_one(), X, np.tile(X, (3, 1)), X)) == [0, None]


def test_compiles_once_for_each_size(monkeypatch):
    compiled, original = [], vx.Context._compile
    monkeypatch.setattr(vx.Context, "_compile", lambda *a: compiled.append(a) or original(*a))
    check(relu_plus_one(), X, X, X[:1], X[:1])
    assert len(compiled) == 2


def float16_weights(between):
    sketch = Sketch()
    weights = sketch.op("DEQUANTIZE", [sketch.constant(np.float16(X))], sketch.tensor(SHAPE))
    y = sketch.input(SHAPE)
    for name in between:
        y = sketch.op(name, [y], sketch.tensor(SHAPE))
    return sketch.finish(sketch.add(y, weights, sketch.tensor(SHAPE)))


def test_float16_weights_fold_into_the_partition():
    assert places(check(float16_weights([]), X)) == [0, 0]


@pytest.mark.usefixtures("no_floor")
def test_a_folded_constant_stays_one_in_a_later_partition(monkeypatch):
    seen, add = [], CONVERTERS["ADD"]

    def spy(call, a, b):
        seen.append(b.is_const_tensor)
        return add(call, a, b)

    monkeypatch.setitem(CONVERTERS, "ADD", spy)
    assert places(check(float16_weights(["RELU", "FLOOR"]), X)) == [0, 0, None, 1]
    assert set(seen) == {True}


def test_the_cpu_unpacks_its_own_weights(monkeypatch):
    monkeypatch.delitem(CONVERTERS, "ADD")
    delegate = check(float16_weights(["RELU"]), X)
    assert places(delegate) == [None, 0, None]
    assert "only nodes on the CPU read" in delegate.report.nodes[0].reason


def test_a_constant_output_is_written_on_every_run():
    sketch = Sketch()
    weights = sketch.op("DEQUANTIZE", [sketch.constant(np.float16(X))], sketch.tensor(SHAPE))
    y = sketch.add(sketch.input(SHAPE), weights, sketch.tensor(SHAPE))
    assert places(check(sketch.finish(weights, y), X, -X)) == [0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_sparse_weights(seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 2, (5, 3, 4)) * (rng.random((5, 3, 1)) < 0.5)
    weights = weights.reshape(5, 12).astype(np.float32)
    sketch = Sketch()
    inputs = [sketch.input((2, 12)), sketch.sparse_rows(weights, 4), -1]
    model = sketch.finish(sketch.op("FULLY_CONNECTED", inputs, sketch.tensor((2, 5))))
    x = rng.uniform(1, 2, (2, 12)).astype(np.float32)
    interpreter, delegate = delegated(model)
    np.testing.assert_allclose(invoke(interpreter, x)[0], x @ weights.T, rtol=1e-5)
    assert places(delegate) == [0]


def test_shapes_that_depend_on_data_stay_on_the_cpu():
    sketch = Sketch()
    positive = sketch.op("RELU", [sketch.input(SHAPE)], sketch.tensor(SHAPE))
    found = sketch.op("WHERE", [positive], sketch.tensor((1, 2), "int64"))
    perm = sketch.constant(np.int32([1, 0]))
    model = sketch.finish(sketch.op("TRANSPOSE", [found, perm], sketch.tensor((2, 1), "int64")))
    delegate = check(model, X, -np.abs(X), np.abs(X))
    assert places(delegate) == [0, None, None]
    assert "depends on data" in delegate.report.nodes[2].reason


def test_state_lives_in_tflites_variable_tensors(monkeypatch):
    """A stand-in for SVDF that sums its inputs, so that the expected state is plain."""

    def running_sum(call, x, state):
        total = ops.Add()(x, state)
        call.graph.carry(state, total)
        return total

    monkeypatch.setitem(CONVERTERS, "SVDF", running_sum)
    sketch = Sketch()
    x, state = sketch.input(SHAPE), sketch.tensor(SHAPE, variable=True)
    y = sketch.op("SVDF", [x, state], sketch.tensor(SHAPE), options=(SVDF_OPTIONS, {}))
    interpreter, _ = delegated(sketch.finish(y))
    for count in (1, 2, 3):
        np.testing.assert_array_equal(invoke(interpreter, X)[0], count * X)
    np.testing.assert_array_equal(interpreter.get_tensor(state), 3 * X)
    interpreter.reset_all_variables()
    np.testing.assert_array_equal(invoke(interpreter, X)[0], X)


def test_a_second_delegate_finds_the_nodes_taken():
    first, second = vx.tflite.delegate(), vx.tflite.delegate()
    interpreter = Interpreter(model_content=relu_plus_one(), experimental_delegates=[first, second])
    np.testing.assert_array_equal(invoke(interpreter, X)[0], np.maximum(X, 0) + 1)
    assert (first.report.partitions, second.report.partitions) == (1, 0)


def test_sparse_float16_weights_behind_densify():
    sketch, weights = Sketch(), np.float16([[0, 2, 0], [1, 0, -3]])
    dense = sketch.op("DENSIFY", [sketch.sparse_rows(weights, 1)], sketch.tensor(SHAPE, "float16"))
    wide = sketch.op("DEQUANTIZE", [dense], sketch.tensor(SHAPE))
    model = sketch.finish(sketch.add(sketch.input(SHAPE), wide, sketch.tensor(SHAPE)))
    assert places(check(model, X)) == [0, 0, 0]


@pytest.mark.usefixtures("no_floor")
def test_shape_arithmetic_follows_a_resize_across_partitions():
    sketch = Sketch()
    x = sketch.input(SHAPE)
    sizes = sketch.op(
        "SHAPE", [x], sketch.tensor((2,), "int32"), options=(SHAPE_OPTIONS, {0: np.int8(2)})
    )
    inputs = [sizes, sketch.constant(np.int32([0]))]
    backwards = sketch.op("REVERSE_V2", inputs, sketch.tensor((2,), "int32"))
    whole = sketch.op("FLOOR", [x], sketch.tensor(SHAPE))
    model = sketch.finish(sketch.op("RESHAPE", [whole, backwards], sketch.tensor((3, 2))))
    interpreter, delegate = delegated(model)
    for data in (X, np.tile(X, (2, 3)), X):
        (y,) = invoke(interpreter, data)
        np.testing.assert_array_equal(y, np.floor(data).reshape(data.shape[::-1]))
    assert places(delegate) == [0, 0, None, 1]


def test_int8_pack_does_not_split_the_partition():
    sketch, int8 = Sketch(), ("int8", (0.5, -3))
    x = sketch.input(SHAPE, *int8)
    inputs = [x, sketch.op("RELU", [x], sketch.tensor(SHAPE, *int8))]
    options = (PACK_OPTIONS, {0: np.int32(2), 1: np.int32(1)})
    packed = sketch.op("PACK", inputs, sketch.tensor((2, 2, 3), *int8), options=options)
    model = sketch.finish(sketch.op("RELU6", [packed], sketch.tensor((2, 2, 3), *int8)))
    assert places(check(model, np.int8(4 * X))) == [0, 0, 0]


def test_the_branches_of_an_if_are_delegated():
    sketch = Sketch()
    inputs = [sketch.input((1,), "bool"), sketch.input(SHAPE)]
    options = (IF_OPTIONS, {0: np.int32(1), 1: np.int32(2)})
    sketch.end_subgraph(sketch.op("IF", inputs, sketch.tensor(SHAPE), options=options))
    sketch.end_subgraph(sketch.op("RELU", [sketch.input(SHAPE)], sketch.tensor(SHAPE)))
    model = sketch.finish(sketch.op("RELU6", [sketch.input(SHAPE)], sketch.tensor(SHAPE)))
    interpreter, delegate = delegated(model)
    for condition, most in [(True, None), (False, 6)]:
        (y,) = invoke(interpreter, np.array([condition]), X)
        np.testing.assert_array_equal(y, X.clip(0, most))
    found = [(node.subgraph, node.op, node.delegated) for node in delegate.report.nodes]
    assert found == [(0, "IF", False), (1, "RELU", True), (2, "RELU6", True)]


def test_resource_variables_stay_with_tflite():
    sketch = Sketch()
    options = (VAR_HANDLE_OPTIONS, {0: "", 1: "kept"})
    handle = sketch.op("VAR_HANDLE", [], sketch.tensor((), "resource"), options=options)
    positive = sketch.op("RELU", [sketch.input(SHAPE)], sketch.tensor(SHAPE))
    sketch.op("ASSIGN_VARIABLE", [handle, positive])
    kept = sketch.op("READ_VARIABLE", [handle], sketch.tensor(SHAPE))
    model = sketch.finish(sketch.op("RELU6", [kept], sketch.tensor(SHAPE)))
    assert places(check(model, X, -X)) == [None, 0, None, None, 1]
