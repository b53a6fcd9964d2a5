"""Long short-term memory."""

from collections.abc import Mapping, Sequence

import vx.ops._unroll as unroll
from vx._core.operation import CompositeOp, DirectMapOp, ManyOutputs, Operation
from vx._core.program import Params
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import Shape
from vx.ops._enums import ActivationType
from vx.ops._slice import Reverse


def _each(prefix: str, gates: str = "ifco") -> tuple[str, ...]:
    return tuple(prefix + gate for gate in gates)


def _both(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{way}_{name}" for way in ("fw", "bw") for name in names)


_STATES = ("h_state", "c_state")
PLAIN_WEIGHTS = (*_each("i2"), *_each("r2"), *_each("bias_"))
_WEIGHTS = (
    *PLAIN_WEIGHTS[:8],
    *_each("c2", "ifo"),
    *PLAIN_WEIGHTS[8:],
    "projection",
    "projection_bias",
)
LSTM_INPUTS = ("x", *_STATES, *_WEIGHTS, *_each("norm_"), "aux", *_each("aux2"), *_each("bias_r2"))
_TWO_WAY = (
    *("x", *_both(_WEIGHTS), *_both(_STATES)),
    *("aux", *_both(_each("aux2")), *_both(_each("norm_")), *_both(_each("bias_r2"))),
)


class _Lstm(Operation):
    cell_clip: float
    proj_clip: float
    act_type: ActivationType
    forget_bias: float
    time_major: bool = False
    recurrent_act_type: ActivationType = ActivationType.SIGMOID
    return_sequences: bool = False

    def _check_layer(self, given: Mapping[str, TensorSpec], way: str, x: TensorSpec) -> list[Shape]:
        """Returns the outputs' shapes. `way` is the prefix of the layer's inputs."""
        batch, units = unroll.batch_of(x, self.time_major), unroll.units_of(given, f"{way}i2f")
        layer = unroll.with_prefix(way, given)
        gates = "ifco" if "i2i" in layer or "r2i" in layer else "fco"
        unroll.require_bound(given, *_each(f"{way}i2", gates), *_each(f"{way}r2", gates))
        projects = "projection" in layer or "projection_bias" in layer
        width = unroll.units_of(given, f"{way}projection") if projects else units
        shapes: dict[str, Shape] = dict.fromkeys(LSTM_INPUTS[1:], (units,))
        del shapes["aux"]
        shapes |= dict.fromkeys(_each("i2"), (x.shape[0], units))
        shapes |= dict.fromkeys(_each("r2"), (width, units))
        shapes |= {"h_state": (width, batch), "c_state": (units, batch)}
        shapes |= {"projection": (units, width), "projection_bias": (width,)}
        if layer.keys() & _each("aux2"):
            unroll.require_bound(given, "aux")
            shapes |= dict.fromkeys(_each("aux2"), (given["aux"].shape[0], units))
        unroll.require_shapes(given, {way + name: shape for name, shape in shapes.items()})
        output = (width, *x.shape[1:]) if self.return_sequences else (width, batch)
        return [output, (width, batch), (units, batch)]


def _named(names: Sequence[str], x: TensorSpec, *rest: TensorSpec | None) -> dict[str, TensorSpec]:
    given = unroll.by_name(names, (x, *rest))
    unroll.require_shapes(given, {"aux": (*given.get("aux", x).shape[:1], *x.shape[1:])})
    return given


class UnidirectionalSequenceLstm(_Lstm, ManyOutputs, DirectMapOp):
    """An LSTM over a sequence, computed in float32. Gates come as input, forget, cell, output.

    Inputs, by position: 0 `x` (features, time, batch), or (features, batch, time) if
    `time_major`; 1, 2 the first hidden and cell states (size, batch); 3-6 input kernels
    (features, units); 7-10 recurrent kernels (size, units); 11-13 peepholes of the input, forget
    and output gates; 14-17 biases; 18, 19 a projection (units, size) and its bias; 20-23 layer
    norm scales; 24 a second sequence, and 25-28 its kernels; 29-32 recurrent biases.
    Only `x` and the kernels are required. Without the input gate's, it is 1 minus the forget gate.

    Outputs: the sequence if `return_sequences`, else its last step; the hidden state; the cell
    state. A clip of 0 is none.
    """

    kind, member = "LSTM_OVXLIB", "lstm_ovxlib"

    def infer(self, x: TensorSpec, *rest: TensorSpec | None) -> list[Shape]:
        return self._check_layer(_named(LSTM_INPUTS, x, *rest), "", x)

    def nn_param(self) -> Params:
        return {
            "cell_clip": self.cell_clip,
            "proj_clip": 0.0,
            "forget_bias": self.forget_bias,
            "activation": self.act_type.value,
            "recurrent_activation": self.recurrent_act_type.value,
            "time_major": self.time_major,
            "return_sequences": self.return_sequences,
        }


class BidirectionalSequenceLstm(_Lstm, ManyOutputs, CompositeOp):
    """Two of UnidirectionalSequenceLstm, one of which reads the sequence backwards.

    Inputs, by position: 0 `x`; 1-17 the forward layer's kernels, peepholes, biases and
    projection, and 18-34 the backward layer's; 35-38 each layer's hidden and cell states;
    39 a second sequence, and 40-47 each layer's kernels for it; 48-55 layer norm scales;
    56-63 recurrent biases. Without its kernels, the backward layer reads the second sequence
    in place of `x`. Outputs: the forward layer's three, then the backward layer's.
    """

    def infer(self, x: TensorSpec, *rest: TensorSpec | None) -> list[Shape]:
        given = _named(_TWO_WAY, x, *rest)
        source = x if "bw_aux2f" in given else given.get("aux", x)
        return [*self._check_layer(given, "fw_", x), *self._check_layer(given, "bw_", source)]

    def expand(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        given = unroll.floats_by_name(_TWO_WAY, inputs)
        reverse = Reverse([2 if self.time_major else 1])
        x, aux = given["x"], given.get("aux")
        forward = self._layer(unroll.with_prefix("fw_", given), x, aux)
        source = x if "bw_aux2f" in given else aux or x
        layer = unroll.with_prefix("bw_", given)
        output, *states = self._layer(layer, reverse(source), aux and reverse(aux))
        output = reverse(output) if self.return_sequences else output
        unroll.deliver([*forward, output, *states], outputs)

    def _layer(self, layer: dict[str, Tensor], x: Tensor, aux: Tensor | None) -> tuple[Tensor, ...]:
        op = UnidirectionalSequenceLstm(
            self.cell_clip,
            self.proj_clip,
            self.act_type,
            self.forget_bias,
            self.time_major,
            self.recurrent_act_type,
            self.return_sequences,
        )
        named = {**layer, "x": x, "aux": aux if "aux2f" in layer else None}
        return op.apply(*map(named.get, LSTM_INPUTS))
