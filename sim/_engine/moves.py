"""Data movement. Most of it is only another view."""

from dataclasses import replace

import numpy as np

from vx._core.program import Value
from vx._core.spec import same_encoding
from vx._npu.jobs import Job
from vx._npu.kinds import PADS, Kind
from vx._npu.predicates import same_grid
from vx.sim._engine.lowering import Lowering, arithmetic_of, lowers
from vx.sim._engine.tables import table_of
from vx.sim._engine.transfers import centred_to_elements
from vx.sim._engine.views import BYTE, View, element_of, need
from vx.sim._values import from_real


def keeps_elements(x: Value, y: Value) -> bool:
    """Whether each element means the same in both."""
    if element_of(x.spec) == BYTE == element_of(y.spec) and x.spec.quantization:
        return bool(y.spec.quantization) and same_grid(x.spec, y.spec)
    return same_encoding(x.spec, y.spec)


def _rescaling(lowering: Lowering, job: Job, x: Value) -> View | None:
    """The table that brings an input to the output's scale, if it has another."""
    if keeps_elements(x, job.op.output):
        return None
    need(arithmetic_of(job) in ("rescale", "rescale_on_the_core"))
    conversion = replace(job.op, kind=Kind.DATACONVERT, params={}, inputs=(x,))
    return View.of(table_of(replace(job, op=conversion), lowering.target))


@lowers(Kind.RESHAPE2, Kind.PERMUTE, Kind.STRIDED_SLICE, Kind.REVERSE)
def view(lowering: Lowering, job: Job) -> View:
    op, params = job.op, job.op.params
    table, x = _rescaling(lowering, job, op.input(0)), lowering.view(op.input(0))
    if op.kind == Kind.PERMUTE:
        last = len(x.shape) - 1
        need(len(params["perm"]) == len(x.shape))
        x = x.transpose([last - axis for axis in params["perm"][::-1]])
    elif op.kind == Kind.STRIDED_SLICE:
        bounds = (params[name] for name in ("begin_dims", "end_dims", "stride_dims"))
        x = x[list(map(slice, *bounds))[::-1]]
    elif op.kind == Kind.REVERSE:
        need(all(x.shape[~axis] == 1 for axis in params["axis"]))
    return lowering.compute("LOOK_UP", table.dtype, x, table=table) if table else x


@lowers(Kind.CONCAT)
def concat(lowering: Lowering, job: Job) -> View:
    op, spec, start = job.op, job.op.output.spec, 0
    sources = [op.input(index) for index in range(len(op.inputs))]
    parts, axis = [lowering.view(x) for x in sources], spec.rank - 1 - op.params["axis"]
    need(all(len(part.shape) == spec.rank for part in parts))
    y = View.new(spec.array_shape, element_of(spec), max(parts, key=lambda x: x.size).order)
    for source, part in zip(sources, parts, strict=True):
        place = y.along(axis, start, part.shape[axis])
        if table := _rescaling(lowering, job, source):
            lowering.map("LOOK_UP", place, part, table=table)
        else:
            lowering.copy(part, place)
        start += part.shape[axis]
    return y


@lowers(*PADS)
def pad(lowering: Lowering, job: Job) -> View:
    op, params, spec = job.op, job.op.params, job.op.output.spec
    need(params["mode"] == "VSI_NN_PAD_MODE_CONSTANT" and keeps_elements(op.input(0), op.output))
    x = lowering.view(op.input(0))
    fill = View.of(centred_to_elements(from_real(np.array([params["const_val"]]), spec), spec))
    y = inside = View.new(spec.array_shape, x.dtype, x.order)
    for axis in x.order:
        front, size = params["front_size"][~axis], x.shape[axis]
        for start, end in ((0, front), (front + size, y.shape[axis])):
            if start < end:
                lowering.copy(fill, inside.along(axis, start, end - start))
        inside = inside.along(axis, front, size)
    lowering.copy(x, inside)
    return y
