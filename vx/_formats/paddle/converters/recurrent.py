"""The LSTM of text recognizers."""

from collections.abc import Sequence

from vx import ops
from vx._formats.common.movement import concat, expand_dims, gather, size_along, split, take_slices
from vx._formats.common.refusals import expect_count, refuse_if
from vx._formats.common.values import Expr, apply, apply_many, constant
from vx._formats.paddle.converters.table import Call, Results, converts
from vx.ops._enums import ActivationType

_BACKWARDS = {0: slice(None, None, -1)}


@converts("rnn")
def rnn(call: Call) -> Results:
    """LSTM, in one or both directions, with no `SequenceLength`."""
    call.choice("mode", {"LSTM": None})
    refuse_if(call.optional("SequenceLength"), "its sequences have lengths of their own")
    x, weights = call["Input"], call.several("WeightList")
    directions = 2 if call.flag("is_bidirec", False) else 1
    # Two kernels for each layer and direction come first, and then two biases for each.
    pairs = list(zip(weights[::2], weights[1::2], strict=True))
    count = call.integer("num_layers", 1) * directions
    expect_count("weights", weights, 4 * count)
    expect_count("initial states", call.several("PreState"), 2)
    last_states = []
    for first in range(0, count, directions):
        sequences = []
        for index in range(first, first + directions):
            order = _BACKWARDS if index > first else {}
            states = [gather(state, constant(index), 0) for state in call.several("PreState")]
            bias = apply(ops.Add(), *pairs[count + index])
            sequence, *states = _lstm(take_slices(x, order), states, [*pairs[index], bias])
            sequences.append(take_slices(sequence, order))
            last_states.append([expand_dims(state, [0]) for state in states])
        x = concat(sequences, -1)
    return {"Out": x, "State": [concat(states, 0) for states in zip(*last_states, strict=True)]}


def _lstm(x: Expr, states: Sequence[Expr], weights: Sequence[Expr]) -> Sequence[Expr]:
    input_kernels, recurrent_kernels, biases = (
        split(gates, [size_along(gates, 0) // 4] * 4, 0) for gates in weights
    )
    op = ops.UnidirectionalSequenceLstm(
        0, 0, ActivationType.TANH, 0, time_major=True, return_sequences=True
    )
    peepholes = [None] * 3
    return apply_many(op, x, *states, *input_kernels, *recurrent_kernels, *peepholes, *biases)
