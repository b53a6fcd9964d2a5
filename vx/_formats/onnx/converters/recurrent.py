"""RNN, GRU and LSTM layers."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vx import ops
from vx._formats.common.movement import (
    concat,
    expand_dims,
    gather,
    size_along,
    split,
    swap_axes,
    take_slices,
    transpose,
)
from vx._formats.common.refusals import choose, refuse_if
from vx._formats.common.values import Expr, apply_many, constant, static_ints
from vx._formats.onnx.converters.table import Call, converts
from vx.ops._enums import ActivationType

_ACTIVATIONS = {
    "Relu": ActivationType.RELU,
    "Sigmoid": ActivationType.SIGMOID,
    "Tanh": ActivationType.TANH,
}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class _Pass:
    """One direction of a layer. It runs forwards over `x`, which is (time, batch, features)."""

    x: Expr
    kernel: Expr
    recurrent: Expr
    bias: Expr | None
    h: Expr | None
    c: Expr | None
    peepholes: Expr | None
    activations: Sequence[ActivationType]


def _gates(weights: Expr | None, count: int, order: Sequence[int] = ()) -> list[Expr | None]:
    if weights is None:
        return [None] * count
    parts = split(weights, [size_along(weights, 0) // count] * count, 0)
    return [parts[index] for index in order or range(count)]


def _rnn(p: _Pass) -> Sequence[Expr]:
    op = ops.UnidirectionalSequenceRnn(p.activations[0], time_major=True)
    return apply_many(op, p.x, p.kernel, p.recurrent, *_gates(p.bias, 2), p.h)[::-1]


def _gru(p: _Pass, reset_after: bool) -> Sequence[Expr]:
    gate, candidate = p.activations
    op = ops.UnidirectionalSequenceGRU(
        size_along(p.recurrent, 1), candidate, gate, reset_after, return_sequences=True
    )
    kernels = *_gates(p.kernel, 3), *_gates(p.recurrent, 3)
    return apply_many(op, p.x, p.h, *kernels, *_gates(p.bias, 6))


def _lstm(p: _Pass) -> Sequence[Expr]:
    gate, cell, output = p.activations
    refuse_if(cell != output, "its second and third activations differ; the NPU has one for both")
    op = ops.UnidirectionalSequenceLstm(0, 0, cell, 0, True, gate, return_sequences=True)
    order = (0, 2, 3, 1)  # ONNX has input, output, forget, cell
    kernels = *_gates(p.kernel, 4, order), *_gates(p.recurrent, 4, order)
    biases, recurrent_biases = (_gates(half, 4, order) for half in _gates(p.bias, 2))
    peepholes, unused = _gates(p.peepholes, 3, (0, 2, 1)), [None] * 11
    return apply_many(op, p.x, p.h, p.c, *kernels, *peepholes, *biases, *unused, *recurrent_biases)


@converts("RNN", "GRU", "LSTM")
def layer(
    call: Call,
    x: Expr,
    kernel: Expr,
    recurrent: Expr,
    bias: Expr | None = None,
    lengths: Expr | None = None,
    h: Expr | None = None,
    c: Expr | None = None,
    peepholes: Expr | None = None,
    *,
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Sequence[Expr]:
    """Sequences of full length. Sigmoid, Tanh and Relu; no `clip` or `input_forget`."""
    refuse_if(input_forget, "its input and forget gates are coupled")
    if layout:
        x = swap_axes(x, 0, 1)
        h, c = (state and swap_axes(state, 0, 1) for state in (h, c))
    ragged = set(static_ints(lengths or (), "sequence_lens")) - {size_along(x, 0)}
    refuse_if(ragged, "its sequences are shorter than its input")
    cells: dict[str, tuple[Callable[[_Pass], Sequence[Expr]], list[str]]] = {
        "RNN": (_rnn, ["Tanh"]),
        "GRU": (
            functools.partial(_gru, reset_after=bool(linear_before_reset)),
            ["Sigmoid", "Tanh"],
        ),
        "LSTM": (_lstm, ["Sigmoid", "Tanh", "Tanh"]),
    }
    run, usual = cells[call.name]

    passes = []
    for index, backwards in enumerate(choose("direction", direction, _BACKWARDS)):
        time = {0: slice(None, None, -1 if backwards else 1)}
        names = activations[index * len(usual) :][: len(usual)] or usual
        stacked = (kernel, recurrent, bias, h, c, peepholes)
        own: list[Any] = [both and gather(both, constant(index), 0) for both in stacked]
        own.append([choose("activation", name, _ACTIVATIONS) for name in names])
        sequence, *states = run(_Pass(take_slices(x, time), *own))
        passes.append([expand_dims(y, [0]) for y in (take_slices(sequence, time), *states)])
    sequence, *states = (concat(parts, 0) for parts in zip(*passes, strict=True))
    if layout:
        return transpose(sequence, (2, 1, 0, 3)), *(swap_axes(state, 0, 1) for state in states)
    return swap_axes(sequence, 0, 1), *states
