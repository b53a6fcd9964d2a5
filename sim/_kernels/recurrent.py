"""The two recurrent ops that reach the driver whole, both with sigmoid gates and tanh."""

import numpy as np

from vx._core.types import Array
from vx.sim._kernels.activation import sigmoid
from vx.sim._registry import kernel


@kernel("GRUCELL")
def gru_cell(x: Array, state: Array, *weights: Array, reset_after: bool) -> list[Array]:
    def dense(source: Array, index: int) -> Array:
        bias = weights[6 + index] if 6 + index < len(weights) else None
        return np.asarray(source @ weights[index].T + (0 if bias is None else bias))

    update = sigmoid(dense(x, 0) + dense(state, 3))
    reset = sigmoid(dense(x, 1) + dense(state, 4))
    recalled = reset * dense(state, 5) if reset_after else dense(reset * state, 5)
    return [update * state + (1 - update) * np.tanh(dense(x, 2) + recalled)] * 2


@kernel("LSTM_OVXLIB")
def lstm(
    x: Array,
    first_hidden: Array | None,
    first_cell: Array | None,
    *weights: Array,
    cell_clip: float,
    forget_bias: float,
    time_major: bool,
    return_sequences: bool,
) -> list[Array]:
    inward, recurrent, bias = (np.concatenate(weights[i : i + 4]) for i in (0, 4, 11))
    drives = (x if time_major else x.swapaxes(0, 1)) @ inward.T + bias
    zeros = np.zeros((drives.shape[1], recurrent.shape[1]), np.float32)
    hidden, cell = (zeros if state is None else state for state in (first_hidden, first_cell))
    steps = []
    for drive in drives:
        admit, forget, candidate, emit = np.split(drive + hidden @ recurrent.T, 4, axis=1)
        cell = sigmoid(forget + forget_bias) * cell + sigmoid(admit) * np.tanh(candidate)
        cell = np.clip(cell, -cell_clip, cell_clip) if cell_clip > 0 else cell
        hidden = sigmoid(emit) * np.tanh(cell)
        steps.append(hidden)
    return [np.stack(steps, 0 if time_major else 1) if return_sequences else hidden, hidden, cell]
