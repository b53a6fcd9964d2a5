"""Products of two computed matrices. Centred integers go through float32, as in NumPy."""

import math

import numpy as np

from vx._core.program import Value
from vx._npu.jobs import Job
from vx._npu.kinds import Kind
from vx._npu.predicates import unsigned_zero_point
from vx.sim._arithmetic.requantize import scale_of
from vx.sim._engine.epilogues import epilogue
from vx.sim._engine.lowering import Lowering, are_finite, arithmetic_of, lowers
from vx.sim._engine.views import CHANNEL_LAST, FLOAT, View, element_of, need
from vx.sim._engine.windows import POINTWISE, convolve, windows_of


@lowers(Kind.MATRIXMUL)
def in_floats(lowering: Lowering, job: Job) -> View:
    need(lowering.may_round_otherwise and len(job.nodes) == 1)
    need(all(x and element_of(x.spec) == FLOAT for x in (*job.op.inputs, job.op.output)))
    return _sums(lowering, job)


@lowers("matmul_in_a_shader", "int16_matmul_in_a_shader")
def in_a_shader(lowering: Lowering, job: Job) -> View:
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    gain = np.float32(a.scale * b.scale / y.scale)
    need(are_finite(gain))
    fields = {"a": {"gain": gain}, "offset": unsigned_zero_point(y)}
    return lowering.compute("AFFINE", element_of(y), _sums(lowering, job), **fields)


@lowers("matmul_on_the_core", "stacked_matmul")
def on_the_core(lowering: Lowering, job: Job) -> View:
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    gain = scale_of(a) * scale_of(b) / scale_of(y)
    need(are_finite(gain))
    fields = {"a": {"gain": 1}, "y": {"gain": gain}, "offset": unsigned_zero_point(y)}
    return lowering.compute("CORE_SUM", element_of(y), _sums(lowering, job), **fields)


def _sums(lowering: Lowering, job: Job) -> View:
    op, (swap_a, swap_b) = job.op, job.op.params["transpose"]
    need(op.input(0).spec.shape[2:] == op.input(1).spec.shape[2:])
    a, b = _matrices(lowering, op.input(0), swap_a), _matrices(lowering, op.input(1), not swap_b)
    pixels = lowering.reshape(lowering.dense(a), (1, *a.shape)).transpose((0, 3, 1, 2))
    out = epilogue(lowering, "REAL", b.shape[1], least=-np.inf, most=np.inf)
    is_unfused = arithmetic_of(job) == "int16_matmul_in_a_shader"
    y = convolve(lowering, windows_of(pixels, POINTWISE, 0), b, out, is_unfused=is_unfused)
    return y.transpose(CHANNEL_LAST)


def _matrices(lowering: Lowering, x: Value, is_swapped: bool) -> View:
    """A stack of them, in centred floats."""
    view = lowering.view(x)
    need(len(view.shape) > 1)
    if view.dtype != FLOAT:
        centring = {"gain": 1, "zero_point": unsigned_zero_point(x.spec)}
        view = lowering.map("AFFINE", View.new(view.shape, FLOAT), view, a=centring)
    stack = lowering.reshape(view, (math.prod(view.shape[:-2]), *view.shape[-2:]))
    return stack.transpose((0, 2, 1)) if is_swapped else stack
