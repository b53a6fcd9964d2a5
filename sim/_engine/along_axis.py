"""Functions along one axis."""

import math
from typing import Any

import numpy as np

from vx._core.types import DataType
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import is_mean, unsigned_zero_point
from vx.sim._arithmetic.normalization import powers_of
from vx.sim._arithmetic.requantize import scale_of
from vx.sim._engine.lowering import Lowering, lowers
from vx.sim._engine.steps import pieces
from vx.sim._engine.views import BYTE, FLOAT, INDEX, View, element_of, need

_VALUES_IN_A_TASK = 1 << 12
_LONGEST_LINE = (1 << 23) - 1  # that fits a key of reduce.h


@lowers(Kind.SOFTMAX)
def float_softmax(lowering: Lowering, job: Job) -> View:
    op, beta = job.op, job.op.params["beta"]
    need(lowering.may_round_otherwise and 1e-30 < beta < 1e30)
    need(element_of(op.input(0).spec) == FLOAT == element_of(op.output.spec))
    return _reduce(lowering, "SOFTMAX", lowering.view(op.input(0)), op.params["axis"], gain=beta)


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
    return _reduce(lowering, "ARGMAX", lowering.view(op.input(0)), op.params["axis"], INDEX)


@lowers("softmax")
def shader_softmax(lowering: Lowering, job: Job) -> View:
    op, y, axis = job.op, job.op.output.spec, job.op.params["axis"]
    need(y.quantization)
    fields = {
        "table": View.of(powers_of(op)),
        "sums_in_fours": math.prod(y.shape[:axis]) == 1,
        "gain": np.float32(1) / scale_of(y),
        "offset": unsigned_zero_point(y),
        "least": np.iinfo(element_of(y)).min,
    }
    x = lowering.view(op.input(0))
    return _reduce(lowering, "SHADER_SOFTMAX", x, axis, element_of(y), **fields)


@lowers("layer_normalization")
def layer_normalization(lowering: Lowering, job: Job) -> View:
    op = job.op
    x, beta, gamma = (lowering.view(op.input(index)) for index in range(3))
    need(beta.size == gamma.size == x.shape[~op.params["axis"]])
    fields = {"beta": lowering.dense(beta), "gamma": lowering.dense(gamma)}
    return _reduce(lowering, "LAYER_NORM", x, op.params["axis"], offset=op.params["eps"], **fields)


def _reduce(
    lowering: Lowering, function: str, x: View, axis: int, dtype: Any = FLOAT, **fields: Any
) -> View:
    """`axis` counts from the innermost."""
    reduced = len(x.shape) - 1 - axis
    order, length = [*(each for each in x.order if each != reduced), reduced], x.shape[reduced]
    need(length <= _LONGEST_LINE)
    kept = 1 if function in ("ARGMAX", "MEAN") else length
    y = View.new((*x.shape[:reduced], kept, *x.shape[reduced + 1 :]), dtype, order)
    count, chunk = x.size // length, pieces(_VALUES_IN_A_TASK, length)
    fields |= {"x": lowering.dense(x, order), "y": y, "count": count, "length": length}
    fields |= {"x_element": x.dtype.itemsize, "y_element": y.dtype.itemsize}
    fields |= {"function": getattr(lowering.c, function), "chunk": chunk}
    scratch_bytes = FLOAT.itemsize * (length + 4) * chunk if "table" in fields else 0
    lowering.add("reduce", fields, pieces(count, chunk), scratch_bytes)
    return y
