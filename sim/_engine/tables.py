"""A pointwise job on integers, as a table. The job's own kernel fills it, so no bit changes."""

from dataclasses import replace

import numpy as np

from vx._core.program import Value
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.kinds import CURVES, SAMPLED_CURVES, SLOPED, SUMS, Kind
from vx._npu.predicates import centred_limits
from vx.sim._engine.lowering import Lowering, lowers
from vx.sim._engine.transfers import centred_to_elements
from vx.sim._engine.views import BYTE, FLOAT, SHORT, View, element_of, need
from vx.sim._registry import plan_job
from vx.sim._values import add_zero_point, subtract_zero_point

_POINTWISE = CURVES | SAMPLED_CURVES | SLOPED | SUMS
_POINTWISE |= {Kind.ABS, Kind.CAST, Kind.DATACONVERT, Kind.GELU, Kind.LINEAR, Kind.RELU, "MISH"}
_POINTWISE |= {Kind.DIVIDE, Kind.MAXIMUM, Kind.MINIMUM, Kind.MULTIPLY}


@lowers(*_POINTWISE)
def look_up(lowering: Lowering, job: Job) -> View:
    sources = [x for x in job.op.inputs if x]
    need(job.epilogue.bias_offset is None and len(sources) == len(job.op.inputs))
    need(all(element_of(x.spec) != FLOAT for x in sources))
    dtype, varying = element_of(job.op.output.spec), [x for x in sources if not _is_number(x)]
    need(varying and sum(x.spec.datatype.bits for x in varying) <= 16)
    table, views = table_of(job, lowering.target), [lowering.view(x) for x in varying]
    if dtype == BYTE and np.array_equal(table, np.arange(256)):
        return views[0]
    if dtype == SHORT == views[0].dtype:  # such a table is too large for the first cache
        gain = np.float32(varying[0].spec.scale / job.op.output.spec.scale)
        line = np.rint(_range(varying[0]) * gain)
        if np.array_equal(table, line.clip(table[0], table[-1])):
            limits = {"least": table[0], "most": table[-1]}
            return lowering.compute("AFFINE", dtype, views[0], a={"gain": gain}, **limits)
    function = "LOOK_UP_PAIR" if len(views) == 2 else "LOOK_UP"
    return lowering.compute(function, dtype, *views, table=View.of(table))


def table_of(job: Job, target: Target) -> Array:
    """The job's result for every value from the least on, or for every `a + 256 * b`."""
    op = job.op
    sources = [x for x in op.inputs if x]
    probes = [grid.reshape(1, 1, -1, grid.shape[-1]) for grid in np.meshgrid(*map(_range, sources))]
    stand_in = replace(
        op,
        inputs=tuple(_holding(x, probe) for x, probe in zip(sources, probes, strict=True)),
        outputs=(_holding(op.output, probes[0]),),
    )
    results = plan_job(replace(job, op=stand_in), target)(*probes)
    return centred_to_elements(np.array(results, np.float32).ravel(), op.output.spec)


def _is_number(x: Value) -> bool:
    return x.data is not None and x.data.size == 1


def _range(x: Value) -> Array:
    if x.data is not None and _is_number(x):
        return subtract_zero_point(x.data, x.spec).ravel()
    least, most = centred_limits(x.spec)
    return np.arange(least, most + 1, dtype=np.float32)


def _holding(value: Value, probe: Array) -> Value:
    spec = replace(value.spec, shape=probe.shape[::-1])
    return Value(value.name, spec, None if value.data is None else add_zero_point(probe, spec))
