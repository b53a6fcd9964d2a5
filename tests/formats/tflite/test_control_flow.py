"""Ops that call subgraphs, against TFLite's interpreter."""

import numpy as np
import pytest

import vx
from tests.formats.tflite.test_loader import X, agrees, ints
from tests.formats.tflite.writer import Writer, load


def unary_subgraph(w, name):
    with w.called_subgraph() as number:
        w.subgraph.outputs.append(w.op(name, [w.input(X.shape)], w.tensor(X.shape)))
    return number


def recurrence(limit, activation="TANH", counts=False):
    """`y[i] = state = activation(state + x[i])`, in the form that Keras layers convert to."""
    w = Writer()

    def arguments():
        return [w.input((), "int32"), w.input((1, 8)), w.input(X.shape), w.input(X.shape)]

    with w.called_subgraph() as condition:
        step, *_ = arguments()
        w.subgraph.outputs.append(w.op("LESS", [step, ints(w, limit)], w.tensor((), "bool")))
    with w.called_subgraph() as body:
        step, state, x, y = arguments()
        following = w.op("ADD", [step, ints(w, 1)], w.tensor((), "int32"))

        def pair(first, second):
            return w.op("PACK", [first, ints(w, second)], w.tensor((2,), "int32"), values_count=2)

        if not counts:
            row = w.op("SLICE", [x, pair(step, 0), ints(w, [1, -1])], w.tensor((1, 8)))
            total = w.op("ADD", [state, row], w.tensor((1, 8)))
            state = w.op(activation, [total], w.tensor((1, 8)))
            before, after = (w.tensor((1, 8), shape_signature=[-1, 8]) for _ in range(2))
            w.op("SLICE", [y, ints(w, [0, 0]), pair(step, -1)], before)
            w.op("SLICE", [y, pair(following, 0), ints(w, [-1, -1])], after)
            y = w.op("CONCATENATION", [before, state, after], w.tensor(X.shape))
        w.subgraph.outputs += [following, state, x, y]
    first = w.input((), "int32") if limit == 0 else ints(w, 0)
    inputs = [first, w.constant(0 * X[:1]), w.input(X.shape), w.constant(0 * X)]
    outputs = [w.tensor((), "int32"), w.tensor((1, 8)), w.tensor(X.shape), w.tensor(X.shape)]
    w.op("WHILE", inputs, *outputs, cond_subgraph_index=condition, body_subgraph_index=body)
    return w.finish(outputs[1], outputs[3])


def test_a_loop_of_fixed_length_unrolls(tmp_path):
    graph = agrees(recurrence(2), tmp_path, [X], through_delegate=False)
    np.testing.assert_allclose(graph(X)[1][1], np.tanh(np.tanh(X[0]) + X[1]), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"limit": 0}, "WHILE .*: its number of iterations is computed at run time"),
        pytest.param(
            {"limit": 10**9, "counts": True}, "more than 1000 times", marks=pytest.mark.slow
        ),
        ({"limit": 2, "activation": "Mystery"}, r"Mystery \(TFLite node 4 within TFLite node 0\)"),
    ],
)
def test_other_loops_are_refused(model, message, tmp_path):
    with pytest.raises(vx.UnsupportedError, match=message):
        load(recurrence(**model), tmp_path)


@pytest.mark.parametrize("constant", [None, False, True])
def test_if(constant, tmp_path):
    w = Writer()
    condition = w.input((1,), "bool") if constant is None else w.constant(np.array([constant]))
    branches = {
        "then_subgraph_index": unary_subgraph(w, "TANH"),
        "else_subgraph_index": unary_subgraph(w, "NEG"),
    }
    model = w.finish(w.op("IF", [condition, w.input(X.shape)], w.tensor(X.shape), **branches))
    runs = [[np.array([truth]), X] for truth in (True, False)] if constant is None else [[X]]
    agrees(model, tmp_path, *runs, through_delegate=False)


def composite(w, number):
    x, y = w.input(X.shape), w.tensor(X.shape)
    return w.finish(w.op("STABLEHLO_COMPOSITE", [x], y, decomposition_subgraph_index=number))


def test_a_composite_runs_its_decomposition(tmp_path):
    w = Writer()
    agrees(composite(w, unary_subgraph(w, "TANH")), tmp_path, [X], through_delegate=False)


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    with pytest.raises(vx.UnsupportedError, match="call each other over 16 deep"):
        load(composite(Writer(), 0), tmp_path)
