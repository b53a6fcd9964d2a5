"""Pools, and means over an image."""

import math

import numpy as np

from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import (
    is_average_pool,
    is_max_pool,
    is_mean,
    skips_padding,
    unsigned_zero_point,
)
from vx._npu.requantization import AVERAGE_WEIGHT
from vx._npu.windows import window_of
from vx.sim._arithmetic.pool import mean_scaling
from vx.sim._engine.epilogues import EXACT_IN_FLOAT32, epilogue, integer_epilogue
from vx.sim._engine.lowering import Lowering, arithmetic_of, lowers
from vx.sim._engine.moves import keeps_elements
from vx.sim._engine.views import BYTE, FLOAT, View, element_of, need
from vx.sim._engine.windows import slide, windows_of
from vx.sim._windows import Geometry


@lowers(Kind.POOL)
def max_pool(lowering: Lowering, job: Job) -> View:
    op = job.op
    need(is_max_pool(op) and keeps_elements(op.input(0), op.output))
    x, window = lowering.image(op.input(0)), Geometry(*window_of(op))
    need(all(pad < window.ksize[side // 2] for side, pad in enumerate(window.pad)))
    if x.dtype == FLOAT:
        out = epilogue(lowering, "REAL", x.shape[1], least=-np.inf, most=np.inf)
    else:
        out = epilogue(lowering, "CORE", x.shape[1], least=np.iinfo(x.dtype).min)
    return slide(lowering, windows_of(x, window, 0), None, out)


@lowers(Kind.POOL, Kind.REDUCE)
def float_average(lowering: Lowering, job: Job) -> View:
    op = job.op
    is_global = is_mean(op) and op.input(0).spec.rank == 4 and sorted(op.params["axis"]) == [0, 1]
    need(lowering.may_round_otherwise and len(job.nodes) == 1)
    need(is_global or (is_average_pool(op) and not skips_padding(op)))
    need(element_of(op.input(0).spec) == FLOAT == element_of(op.output.spec))
    x, window = lowering.image(op.input(0)), Geometry(*window_of(op))
    out = epilogue(lowering, "REAL", x.shape[1], least=-np.inf, most=np.inf)
    return slide(lowering, windows_of(x, window, 0), 1 / math.prod(window.ksize), out)


@lowers(Kind.POOL, Kind.REDUCE)
def average(lowering: Lowering, job: Job) -> View:
    op, arithmetic = job.op, arithmetic_of(job)
    need(arithmetic in ("average_as_convolution", "mean_in_a_shader"))
    need(op.input(0).spec.rank == 4 and sorted(op.params.get("axis", (0, 1))) == [0, 1])
    need(element_of(op.input(0).spec) == BYTE == element_of(op.output.spec))
    x, window = lowering.image(op.input(0)), Geometry(*window_of(op))
    weight = 1 if arithmetic == "mean_in_a_shader" else AVERAGE_WEIGHT
    peak, zeros = 255 * weight * math.prod(window.ksize), np.zeros(x.shape[1], np.int64)
    need(peak <= EXACT_IN_FLOAT32)
    if arithmetic == "mean_in_a_shader":
        gain, offset = mean_scaling(op)
        out = epilogue(lowering, "SHADER", len(zeros), multiplier=gain, offset=offset)
        return slide(lowering, windows_of(x, window, 0), weight, out)
    zero_point = unsigned_zero_point(op.input(0).spec)
    idle = zeros + weight * math.prod(window.ksize) * zero_point
    out = integer_epilogue(lowering, job, zeros, zeros + peak, idle)
    return slide(lowering, windows_of(x, window, zero_point), weight, out)
