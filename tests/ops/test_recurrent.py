"""Omitted outputs, state between runs, and the errors of the recurrent ops."""

import numpy as np
import pytest

import vx
from tests.cases.recurrent import CASES
from tests.support.build import add_input
from tests.support.case import Trial
from vx import ops

LSTM = ops.UnidirectionalSequenceLstm(0, 0, "tanh", 0)
X, INWARD, RECURRENT = (5, 3, 2), (5, 4), (4, 4)


@pytest.mark.parametrize("case", CASES, ids=lambda case: type(case.op).__name__)
def test_outputs_may_be_omitted(case, graph):
    trial = Trial(case, "float32")
    inputs = trial.create_inputs(graph)
    *others, last = trial.output_specs(inputs)
    outputs = [*(graph.create_tensor_placeholder() for _ in others), graph.create_tensor(last)]
    case.op.clone(graph).bind_inputs(inputs).bind_outputs(outputs)
    np.testing.assert_allclose(graph(*trial.feeds)[0], trial.expected[-1], atol=1e-5)


def test_an_svdf_with_carried_state_is_a_convolution_in_time(graph):
    taps, signal = np.float32([1, 10, 100]), np.float32([3, 1, 4, 1, 5])
    state = graph.create_tensor(vx.TensorSpec("float32", (3, 1), "variable"))
    y, history = ops.Svdf(1, 1, 0)(add_input(graph, (1, 1)), state, np.float32([[1]]), taps[None])
    graph.mark_output(y)
    graph.carry(state, history)
    results = [graph(sample.reshape(1, 1))[0].item() for sample in signal]
    assert results == np.convolve(signal, taps[::-1])[:5].tolist()


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        (LSTM, [(5, 3)], r"'x' has rank 2; give it 3 axes, \(features, time, batch\)"),
        (LSTM, [X, None, None, *[INWARD] * 4, None, *[RECURRENT] * 3], "'r2i' is not bound"),
        (
            LSTM,
            [X, (4, 3), None, *[INWARD] * 4, *[RECURRENT] * 4],
            r"'h_state' .* give it \(4, 2\)",
        ),
        (LSTM, [X, *[None] * 33], "34 inputs are bound; bind 33 at most"),
        (ops.BidirectionalSequenceRnn("tanh"), [X, INWARD, RECURRENT], "'bw_weights' is not bound"),
        (ops.UnidirectionalSequenceRnn("tanh"), [X, (4, 5), RECURRENT], r"give it \(5, 5\)"),
        (ops.GRUCell(3), [(5, 2), None, *[INWARD] * 3, *[RECURRENT] * 3], r"'i2z' .* \(5, 3\)"),
        (ops.Svdf(1, 4, 0), [(5, 2), (8, 2), INWARD, (3, 4)], r"'state' .* give it \(12, 2\)"),
    ],
)
def test_errors(op, shapes, message, graph):
    with pytest.raises(vx.GraphError, match=message):
        op(*(shape and add_input(graph, shape) for shape in shapes))
