"""Functions along one axis."""

from vx._core.types import DataType
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import is_mean
from vx.sim._engine.lowering import Lowering, lowers
from vx.sim._engine.steps import pieces
from vx.sim._engine.views import BYTE, FLOAT, INDEX, View, element_of, need

_VALUES_IN_A_TASK = 1 << 14
_LONGEST_LINE = (1 << 23) - 1  # that fits a key of reduce.h


@lowers(Kind.SOFTMAX)
def float_softmax(lowering: Lowering, job: Job) -> View:
    op, beta = job.op, job.op.params["beta"]
    need(lowering.may_round_otherwise and 1e-30 < beta < 1e30)
    need(element_of(op.input(0).spec) == FLOAT == element_of(op.output.spec))
    return _reduce(lowering, "SOFTMAX", lowering.view(op.input(0)), op.params["axis"], beta)


@lowers(Kind.REDUCE)
def float_mean(lowering: Lowering, job: Job) -> View:
    op = job.op
    need(lowering.may_round_otherwise and is_mean(op) and len(op.params["axis"]) == 1)
    need(element_of(op.input(0).spec) == FLOAT == element_of(op.output.spec))
    return _reduce(lowering, "MEAN", lowering.view(op.input(0)), op.params["axis"][0])


@lowers("ARGMAX")
def argmax(lowering: Lowering, job: Job) -> View:
    op, x, y = job.op, job.op.input(0).spec, job.op.output.spec
    need(element_of(x) == BYTE and y.datatype is DataType.INT32 and not y.quantization)
    need(1e-30 < x.scale < 1e30)  # so that the real values are as distinct as the bytes
    return _reduce(lowering, "ARGMAX", lowering.view(op.input(0)), op.params["axis"])


def _reduce(lowering: Lowering, function: str, x: View, axis: int, beta: float = 1) -> View:
    """`axis` counts from the innermost."""
    reduced = len(x.shape) - 1 - axis
    order, length = [*(each for each in x.order if each != reduced), reduced], x.shape[reduced]
    need(length <= _LONGEST_LINE)
    shape = (*x.shape[:reduced], 1, *x.shape[reduced + 1 :])
    y = View.new(
        x.shape if function == "SOFTMAX" else shape, INDEX if function == "ARGMAX" else FLOAT, order
    )
    count, chunk = x.size // length, pieces(_VALUES_IN_A_TASK, length)
    fields = {"x": lowering.dense(x, order), "y": y, "count": count, "length": length}
    fields |= {"function": getattr(lowering.c, function), "chunk": chunk, "beta": beta}
    lowering.add("reduce", fields, pieces(count, chunk))
    return y
