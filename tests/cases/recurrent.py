import numpy as np

from tests.support.case import FLOATS, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

FEATURES, UNITS, BATCH, TIME, SIZE, AUX = 5, 4, 2, 3, 6, 7
X, X_BY_TIME = (BATCH, TIME, FEATURES), (TIME, BATCH, FEATURES)
STATE = In((BATCH, UNITS), -1, 1)
ACTIVATIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hardsigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}


def const(*shape, count=1):
    return [In(shape, -0.6, 0.5, const=True)] * count


def swap(x):
    return x.swapaxes(0, 1)


def packed(arrays, like=None):
    """Gates side by side under an axis of directions, as ONNX takes them."""
    return np.concatenate([np.zeros(like) if a is None else a for a in arrays])[None]


def onnx_rnn(direction, activation):
    count = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "activations": [activation] * count}
    run = onnx_op("RNN", outputs=2, hidden_size=UNITS, **attributes)
    return lambda x, w, r, bias=None, state=None: run(x, w, r, bias, None, state)[::-1]


def rnn(x, w, r, bias=None, r_bias=None, state=None, direction="forward"):
    """Batch-major, with Relu."""
    state = None if state is None else state[None]
    biases = packed([bias, r_bias], UNITS)
    last, y = onnx_rnn(direction, "Relu")(swap(x), w[None], r[None], biases, state)
    return last[0], swap(y[:, 0])


def two_way_rnn(x, *layers):
    forward, backward = rnn(x, *layers[:5]), rnn(x, *layers[5:], direction="reverse")
    return forward[0], backward[0], forward[1], backward[1]


def merged_rnn_with_aux(x, *rest):
    *layers, aux, forward_aux, backward_aux = rest
    layers[0], layers[5] = np.hstack([layers[0], forward_aux]), np.hstack([layers[5], backward_aux])
    *states, forward, backward = two_way_rnn(np.dstack([x, aux]), *layers)
    return *states, np.dstack([forward, backward])


def gru(x, state, *weights, reset_after=1, activations=("Sigmoid", "Tanh")):
    """Time-major."""
    biases = packed([*weights[6:], *[None] * (12 - len(weights))], UNITS)
    attributes = {"linear_before_reset": reset_after, "activations": activations}
    state = None if state is None else state[None]
    y, last = onnx_op("GRU", outputs=2, hidden_size=UNITS, **attributes)(
        x, packed(weights[:3]), packed(weights[3:6]), biases, None, state
    )
    return y[:, 0], last[0]


def gru_cell(**attributes):
    return lambda x, *rest: [gru(x[None], *rest, **attributes)[1]] * 2


def lstm(x, hidden, cell, *weights, direction="forward"):
    """Batch-major, with optional peepholes. ONNX orders the gates input, output, forget, cell."""
    w, r, bias = (packed([weights[at + i] for i in (0, 3, 1, 2)]) for at in (0, 4, 11))
    peepholes = packed([weights[i] for i in (8, 10, 9)], UNITS)
    states = [None if state is None else state[None] for state in (hidden, cell)]
    y, hidden, cell = onnx_op("LSTM", outputs=3, hidden_size=UNITS, direction=direction)(
        swap(x), w, r, np.hstack([bias, 0 * bias]), None, *states, peepholes
    )
    return swap(y[:, 0]), hidden[0], cell[0]


def last_of_time_major_lstm(x, *rest):
    _, hidden, cell = lstm(swap(x), *rest)
    return hidden, hidden, cell


def two_way_lstm(x, *rest):
    forward = lstm(x, *rest[34:36], *rest[:15])
    return *forward, *lstm(x, *rest[36:38], *rest[17:32], direction="reverse")


def lstm_with_everything(x, hidden, cell, *weights):
    """Time-major; coupled gates, peepholes, layer norm, a projection, both clips, and aux."""

    def gate(index, step, peephole=0):
        y = x[step] @ weights[index].T + hidden @ weights[4 + index].T + peephole
        y = y + weights[21][step] @ weights[22 + index].T + weights[26 + index]
        y = (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True)
        return y * weights[17 + index] + weights[11 + index]

    squash, activate, steps = ACTIVATIONS["hardsigmoid"], ACTIVATIONS["sigmoid"], []
    for step in range(TIME):
        forget = squash(gate(1, step, weights[9] * cell) + 0.7)
        cell = np.clip(forget * cell + (1 - forget) * activate(gate(2, step)), -0.4, 0.4)
        output = squash(gate(3, step, weights[10] * cell)) * activate(cell)
        hidden = np.clip(output @ weights[15].T + weights[16], -0.5, 0.5)
        steps.append(hidden)
    return np.stack(steps), hidden, cell


def clipped_lstm(x, hidden, cell, *weights):
    """Time-major, with a cell clip of 0.3 and a forget bias of 0.7."""
    squash = ACTIVATIONS["sigmoid"]
    for step in x:
        admit, forget, candidate, emit = (
            step @ weights[i].T + hidden @ weights[4 + i].T + weights[11 + i] for i in range(4)
        )
        cell = np.clip(squash(forget + 0.7) * cell + squash(admit) * np.tanh(candidate), -0.3, 0.3)
        hidden = squash(emit) * np.tanh(cell)
    return hidden, hidden, cell


def svdf(x, state, feature_weights, time_weights, bias=0):
    window = state.reshape(BATCH, *time_weights.shape).copy()
    window[..., -1] = x @ feature_weights.T
    y = (window * time_weights).reshape(BATCH, UNITS, -1).sum(-1) + bias
    return y, np.pad(window[..., 1:], [(0, 0), (0, 0), (0, 1)]).reshape(state.shape)


def without_input_gate(*shape):
    return [None, *const(*shape, count=3)]


RNN = [*const(UNITS, FEATURES), *const(UNITS, UNITS), *const(UNITS, count=2), STATE]
BARE_RNN = [*RNN[:2], None, None, None]
GRU = [*const(UNITS, FEATURES, count=3), *const(UNITS, UNITS, count=3), *const(UNITS, count=6)]
LSTM_KERNELS = [*const(UNITS, FEATURES, count=4), *const(UNITS, UNITS, count=4)]
LSTM = [*LSTM_KERNELS, None, None, None, *const(UNITS, count=4)]
PEEPHOLE_LSTM = [*LSTM_KERNELS, *const(UNITS, count=7)]
FULL_LSTM = [
    *(X_BY_TIME, In((BATCH, SIZE), -1, 1), STATE),
    *(*without_input_gate(UNITS, FEATURES), *without_input_gate(UNITS, SIZE)),
    *(None, *const(UNITS, count=2), *without_input_gate(UNITS)),
    *(*const(SIZE, UNITS), *const(SIZE), *without_input_gate(UNITS)),
    *((TIME, BATCH, AUX), *without_input_gate(UNITS, AUX), *without_input_gate(UNITS)),
]
ONE = ("float32",)

CASES = [
    Case(
        ops.RNNCell("tanh"),
        [(BATCH, FEATURES), RNN[0], RNN[2], STATE, RNN[1]],
        lambda x, w, bias, state, r: [np.tanh(x @ w.T + bias + state @ r.T)] * 2,
    ),
    Case(ops.UnidirectionalSequenceRnn("relu"), [X, *RNN], rnn),
    Case(
        ops.UnidirectionalSequenceRnn("relu", time_major=True),
        [X_BY_TIME, (UNITS, FEATURES), (UNITS, UNITS)],
        lambda x, w, r: (rnn(swap(x), w, r)[0], swap(rnn(swap(x), w, r)[1])),
        FLOATS,
    ),
    Case(ops.BidirectionalSequenceRnn("relu"), [X, *RNN, *BARE_RNN], two_way_rnn),
    Case(
        ops.BidirectionalSequenceRnn("relu", merge_outputs=True),
        [X, *BARE_RNN, *RNN, (BATCH, TIME, AUX), *const(UNITS, AUX, count=2)],
        merged_rnn_with_aux,
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceRnnExt("tanh"),
        [X_BY_TIME, *const(1, UNITS, FEATURES), *const(1, UNITS, UNITS), *const(1, 2 * UNITS)],
        onnx_rnn("forward", "Tanh"),
    ),
    Case(
        ops.BidirectionalSequenceRnnExt("relu"),
        [X_BY_TIME, (2, UNITS, FEATURES), (2, UNITS, UNITS), (2, 2 * UNITS), (2, BATCH, UNITS)],
        onnx_rnn("bidirectional", "Relu"),
    ),
    Case(ops.GRUCell(UNITS), [(BATCH, FEATURES), STATE, *GRU], gru_cell()),
    Case(
        ops.GRUCell(UNITS, reset_after=False),
        [(BATCH, FEATURES), STATE, *GRU[:6]],
        gru_cell(reset_after=0),
        ONE,
    ),
    Case(
        ops.GRUCell(UNITS, "relu", "hardsigmoid", reset_after=False),
        [(BATCH, FEATURES), STATE, *GRU],
        gru_cell(reset_after=0, activations=("HardSigmoid", "Relu")),
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceGRU(UNITS, return_sequences=True), [X_BY_TIME, STATE, *GRU], gru
    ),
    Case(
        ops.UnidirectionalSequenceGRU(UNITS, time_major=False),
        [X, None, *GRU],
        lambda x, *rest: [gru(swap(x), *rest)[1]] * 2,
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceLstm(0, 0, "tanh", 0, return_sequences=True),
        [X, STATE, STATE, *LSTM],
        lstm,
    ),
    Case(
        ops.UnidirectionalSequenceLstm(0, 0, "tanh", 0, time_major=True),
        [X_BY_TIME, None, None, *LSTM],
        last_of_time_major_lstm,
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceLstm(0, 0, "tanh", 0, return_sequences=True),
        [X, None, STATE, *PEEPHOLE_LSTM],
        lstm,
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceLstm(0.3, 0, "tanh", 0.7, time_major=True),
        [X_BY_TIME, STATE, STATE, *LSTM],
        clipped_lstm,
        ONE,
    ),
    Case(
        ops.UnidirectionalSequenceLstm(0.4, 0.5, "sigmoid", 0.7, True, "hardsigmoid", True),
        FULL_LSTM,
        lstm_with_everything,
        ("float32", "int8"),
    ),
    Case(
        ops.BidirectionalSequenceLstm(0, 0, "tanh", 0, return_sequences=True),
        [X, *LSTM, None, None, *PEEPHOLE_LSTM, None, None, *[STATE] * 4],
        two_way_lstm,
    ),
    Case(
        ops.Svdf(2, UNITS, 0),
        [
            (BATCH, FEATURES),
            In((BATCH, 24), -5, 5),
            *const(8, FEATURES),
            *const(8, 3),
            *const(UNITS),
        ],
        svdf,
    ),
    Case(
        ops.Svdf(1, UNITS, 0),
        [(BATCH, FEATURES), (BATCH, 28), (UNITS, FEATURES), (UNITS, 7)],
        svdf,
        ONE,
    ),
]
