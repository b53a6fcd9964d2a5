"""Ops that keep state between runs."""

from collections.abc import Sequence

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.tensor import Tensor
from vx._formats.tflite.converters.table import Call, converts, encoded, weights_for
from vx.ops._enums import ActivationType
from vx.ops._retyping import FLOAT32, reshaped


@converts("READ_VARIABLE")
def read_variable(call: Call, variable: Tensor) -> Tensor:
    """Through `vx.load` only."""
    return encoded(variable, call.out)


@converts("ASSIGN_VARIABLE")
def assign_variable(call: Call, variable: Tensor, value: Tensor) -> list[Tensor]:
    """Through `vx.load` only. A variable keeps its shape."""
    if value.shape != variable.shape:
        before, after = variable.spec.array_shape, value.spec.array_shape
        raise UnsupportedError(f"it changes a variable's shape from {before} to {after}")
    call.update(variable, value)
    return []


def _activation(call: Call) -> ActivationType:
    return ActivationType(call.options["fused_activation_function"].replace("_N1_TO_", ""))


def _operands(x: Tensor, inputs: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [tensor and weights_for(x.spec, tensor) for tensor in inputs]


def _state(call: Call, state: Tensor | None, value: Tensor) -> None:
    if state is None:
        raise UnsupportedError("it has no state tensor")
    call.update(state, reshaped(value, state.shape))


@converts("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    call: Call, x: Tensor, weights: Tensor, recurrent: Tensor, bias: Tensor, state: Tensor
) -> Tensor:
    op = ops.UnidirectionalSequenceRnn(_activation(call), bool(call.options.get("time_major", 1)))
    sequence = reshaped(x, (*x.shape, 1)) if call.name == "RNN" else x
    layer = _operands(x, [weights, recurrent, bias, None, state])
    last, y = op(sequence, *layer, out=[FLOAT32, call.out])
    _state(call, state, last)
    return reshaped(y, y.shape[: x.spec.rank])


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(call: Call, x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
    flags = (bool(call.options[name]) for name in ("time_major", "merge_outputs"))
    layers = _operands(x, [*inputs[:3], None, *inputs[3:7], None, *inputs[7:]])
    op = ops.BidirectionalSequenceRnn(_activation(call), *flags)
    forward, backward, *sequences = op(x, *layers, out=[FLOAT32, FLOAT32, *call.outputs])
    _state(call, inputs[3], forward)
    _state(call, inputs[7], backward)
    return sequences


def _lstm_arguments(call: Call) -> tuple[float, float, ActivationType, float, bool]:
    options = call.options
    time_major = bool(options.get("time_major", True))
    return options["cell_clip"], options["proj_clip"], _activation(call), 0.0, time_major


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(call: Call, x: Tensor, *inputs: Tensor | None) -> Tensor:
    """Computed in float32. Not the BASIC kernel, nor diagonal recurrent weights."""
    if call.options.get("kernel_type") == "BASIC" or call.options.get("diagonal_recurrent_tensors"):
        raise UnsupportedError("it has the BASIC kernel or diagonal weights; export a full LSTM")
    sequence = reshaped(x, (*x.shape, 1)) if x.spec.rank == 2 else x
    op = ops.UnidirectionalSequenceLstm(*_lstm_arguments(call), return_sequences=True)
    batch = sequence.shape[1 if op.time_major else 2]
    states = [
        state and reshaped(state, (state.spec.size // batch, batch)) for state in inputs[17:19]
    ]
    layer = _operands(x, [*states, *inputs[:17], *inputs[19:]])
    y, hidden, cell = op(sequence, *layer, out=[call.out, FLOAT32, FLOAT32])
    _state(call, inputs[17], hidden)
    _state(call, inputs[18], cell)
    return reshaped(y, y.shape[: x.spec.rank])


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(call: Call, x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
    op = ops.BidirectionalSequenceLstm(*_lstm_arguments(call), return_sequences=True)
    results = op(x, *_operands(x, inputs), out=[FLOAT32] * 6)
    for state, value in zip(inputs[34:38], (*results[1:3], *results[4:]), strict=True):
        _state(call, state, value)
    return [ops.Concat(0)(*results[::3])] if call.options["merge_outputs"] else results[::3]


@converts("SVDF")
def svdf(
    call: Call, x: Tensor, features: Tensor, times: Tensor, bias: Tensor | None, state: Tensor
) -> Tensor:
    """Computed in float32."""
    rank = call.options["rank"]
    op = ops.Svdf(rank, features.shape[1] // rank, 0)
    y, history = op(x, state, *_operands(x, [features, times, bias]), out=[call.out, FLOAT32])
    _state(call, state, history)
    # TFLite's integer kernel leaves the activation to the output's range.
    return y if y.quantization else call.activate(y)
