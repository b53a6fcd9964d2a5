"""Unroll the recurrent ops that the driver's fused gates do not serve."""

from collections.abc import Mapping

import numpy as np

import vx.ops._unroll as unroll
from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._passes.legalize.registry import legalizes
from vx.ops._enums import ActivationType
from vx.ops._gru import GRU_INPUTS
from vx.ops._lstm import LSTM_INPUTS, PLAIN_WEIGHTS

_NORM_EPSILON = 1e-8  # as in TFLite and ovxlib


@legalizes(ops.GRUCell)
def unfuse_gru(node: NodeOf[ops.GRUCell]) -> bool:
    """The fused gates have only the usual activations, and need a state."""
    op = node.op
    usual = op == ops.GRUCell(op.num_units, reset_after=op.reset_after)
    if usual and _is_whole_in_float32(node) and not node.input(1).is_placeholder:
        return False
    given = unroll.floats_by_name(GRU_INPUTS, node.inputs)
    if usual and "state" in given:
        unroll.deliver(op.apply(*map(given.get, GRU_INPUTS)), node.outputs)
    else:
        unroll.deliver([_unfused(op, given)] * 2, node.outputs)
    return True


def _unfused(op: ops.GRUCell, given: dict[str, Tensor]) -> Tensor:
    def fed_back(gate: str, h: Tensor | None) -> Tensor | None:
        return unroll.dense(h, given[f"r2{gate}"], given.get(f"bias_r2{gate}"))

    def gated(gate: str, activation: ActivationType, term: Tensor | None) -> Tensor:
        drive = ops.FullyConnected()(given["x"], given[f"i2{gate}"], given.get(f"bias_i2{gate}"))
        return unroll.activate(activation, unroll.total(drive, term))

    state = given.get("state")
    update = gated("z", op.recurrent_activation, fed_back("z", state))
    reset = gated("r", op.recurrent_activation, fed_back("r", state))
    if op.reset_after:
        recalled = unroll.times(reset, fed_back("h", state))
    else:
        recalled = fed_back("h", unroll.times(reset, state))
    candidate = gated("h", op.activation, recalled)
    fresh = ops.Sub()(candidate, ops.Multiply()(update, candidate))
    return unroll.total(fresh, unroll.times(update, state))


@legalizes(ops.UnidirectionalSequenceLstm)
def unroll_lstm(node: NodeOf[ops.UnidirectionalSequenceLstm]) -> bool:
    """The fused gates always apply tanh. They serve the plain form, and no other."""
    op, named = node.op, zip(LSTM_INPUTS, node.inputs, strict=False)
    bound = {name for name, x in named if not x.is_placeholder} - {"x", "h_state", "c_state"}
    usual = (op.act_type.name, op.recurrent_act_type.name) == ("TANH", "SIGMOID")
    fused = usual and bound == set(PLAIN_WEIGHTS)
    if fused and _is_whole_in_float32(node):
        return False
    given = unroll.floats_by_name(LSTM_INPUTS, node.inputs)
    results = op.apply(*map(given.get, LSTM_INPUTS)) if fused else _unrolled(op, given)
    unroll.deliver(results, node.outputs)
    return True


def _is_whole_in_float32(node: OpNode) -> bool:
    is_whole = not any(y.is_placeholder for y in node.outputs)
    return is_whole and all(x.datatype is DataType.FLOAT32 for x in node.tensors)


def _unrolled(
    op: ops.UnidirectionalSequenceLstm, given: Mapping[str, Tensor]
) -> tuple[Tensor, ...]:
    x = unroll.in_time_order(given["x"], op.time_major)
    aux = unroll.in_time_order(given["aux"], op.time_major) if "aux" in given else None
    gates = [gate for gate in "ifco" if f"i2{gate}" in given]
    drives = []
    for gate in gates:
        bias = None if f"norm_{gate}" in given else given.get(f"bias_{gate}")
        drive = ops.FullyConnected()(x, given[f"i2{gate}"], bias)
        drive = unroll.total(drive, unroll.dense(aux, given.get(f"aux2{gate}")))
        drives.append(unroll.unstack(drive))
    hidden, cell, steps = given.get("h_state"), given.get("c_state"), []
    for step in zip(*drives, strict=True):
        hidden, cell = _step(op, given, dict(zip(gates, step, strict=True)), hidden, cell)
        steps.append(hidden)
    assert cell is not None
    output = unroll.sequence_of(steps, op.time_major) if op.return_sequences else steps[-1]
    return output, steps[-1], cell


def _step(
    op: ops.UnidirectionalSequenceLstm,
    given: Mapping[str, Tensor],
    drives: Mapping[str, Tensor],
    hidden: Tensor | None,
    cell: Tensor | None,
) -> tuple[Tensor, Tensor]:
    def gate(name: str, peeped: Tensor | None) -> Tensor:
        fed_back = unroll.dense(hidden, given[f"r2{name}"], given.get(f"bias_r2{name}"))
        y = unroll.total(drives[name], fed_back, unroll.times(peeped, given.get(f"c2{name}")))
        if scale := given.get(f"norm_{name}"):
            bias = given.get(f"bias_{name}") or np.zeros(scale.shape, np.float32)
            y = ops.LayerNormalization(0, _NORM_EPSILON)(y, bias, scale)
        if name == "f" and op.forget_bias:
            y = ops.Linear(1, op.forget_bias)(y)
        return unroll.activate(op.act_type if name == "c" else op.recurrent_act_type, y)

    forget = gate("f", cell)
    admit = gate("i", cell) if "i" in drives else ops.Linear(-1, 1)(forget)
    cell = unroll.total(ops.Multiply()(admit, gate("c", None)), unroll.times(forget, cell))
    cell = _clipped(cell, op.cell_clip)
    output = ops.Multiply()(gate("o", cell), unroll.activate(op.act_type, cell))
    if "projection" in given:
        output = ops.FullyConnected()(output, given["projection"], given.get("projection_bias"))
        output = _clipped(output, op.proj_clip)
    return output, cell


def _clipped(x: Tensor, limit: float) -> Tensor:
    return ops.Clip(-limit, limit)(x) if limit > 0 else x
