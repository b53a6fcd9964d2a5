"""Gated recurrent units."""

from collections.abc import Sequence

import vx.ops._unroll as unroll
from vx._core.operation import CompositeOp, DirectMapOp, ManyOutputs
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx.ops._checks import require_rank
from vx.ops._enums import ActivationType

_KERNELS = tuple(f"{source}2{gate}" for source in "ir" for gate in "zrh")
GRU_INPUTS = ("x", "state", *_KERNELS, *(f"bias_{kernel}" for kernel in _KERNELS))


def _check(inputs: Sequence[TensorSpec | None], units: int, batch: int) -> None:
    given = unroll.by_name(GRU_INPUTS, inputs)
    unroll.require_bound(given, *_KERNELS)
    shapes: dict[str, Shape] = {"state": (units, batch)}
    for kernel in _KERNELS:
        shapes[kernel] = (given["x"].shape[0] if kernel[0] == "i" else units, units)
        shapes[f"bias_{kernel}"] = (units,)
    unroll.require_shapes(given, shapes)


class GRUCell(ManyOutputs, DirectMapOp):
    """One step of a GRU, computed in float32.

    Inputs: `x` (features, batch); `state` (units, batch), zeros if omitted; the input kernels
    (features, units) of the update, reset and candidate gates; their recurrent kernels
    (units, units); and optionally six biases (units) in the same order. Outputs: the new state,
    twice. `reset_after` applies the reset gate after the recurrent kernel, not before.
    """

    kind, member = "GRUCELL", "grucell"

    num_units: int
    activation: ActivationType = ActivationType.TANH
    recurrent_activation: ActivationType = ActivationType.SIGMOID
    reset_after: bool = True

    def infer(self, x: TensorSpec, *rest: TensorSpec | None) -> list[Shape]:
        require_rank("x", x, 2, "(features, batch)")
        _check((x, *rest), self.num_units, x.shape[1])
        return [(self.num_units, x.shape[1])] * 2

    def nn_param(self) -> Params:
        return {
            "num_units": self.num_units,
            "activation": self.activation.value,
            "recurrent_activation": self.recurrent_activation.value,
            "reset_after": self.reset_after,
        }


class UnidirectionalSequenceGRU(ManyOutputs, CompositeOp):
    """A GRUCell at each step of a sequence.

    `x` is (features, batch, time), or (features, time, batch) without `time_major`. The other
    inputs are GRUCell's. Outputs: the sequence if `return_sequences`, else its last step; and
    the last state.
    """

    num_units: int
    activation: ActivationType = ActivationType.TANH
    recurrent_activation: ActivationType = ActivationType.SIGMOID
    reset_after: bool = True
    return_sequences: bool = False
    time_major: bool = True

    def infer(self, x: TensorSpec, *rest: TensorSpec | None) -> list[Shape]:
        state = (self.num_units, unroll.batch_of(x, self.time_major))
        _check((x, *rest), *state)
        return [(self.num_units, *x.shape[1:]) if self.return_sequences else state, state]

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        cell = GRUCell(self.num_units, self.activation, self.recurrent_activation, self.reset_after)
        given = unroll.floats_by_name(GRU_INPUTS, inputs)
        states = []
        for step in unroll.unstack(unroll.in_time_order(given["x"], self.time_major)):
            given["x"] = step
            output, given["state"] = cell.apply(*map(given.get, GRU_INPUTS))
            states.append(output)
        result = states[-1]
        if self.return_sequences:
            result = unroll.sequence_of(states, self.time_major)
        unroll.deliver([result, states[-1]], outputs)
