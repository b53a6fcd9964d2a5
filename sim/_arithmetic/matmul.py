"""The product of two quantized matrices."""

import numpy as np

from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx.sim._arithmetic.requantize import (
    CoreRequantizer,
    Requantizer,
    ShaderRequantizer,
    round_stored,
    scale_of,
)
from vx.sim._kernels.matmul import matmul
from vx.sim._registry import Compute, exact_kernel


@exact_kernel("matmul_on_the_core", "stacked_matmul")
def matmul_on_the_core(job: Job, target: Target) -> Compute:
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    return _product(job, CoreRequantizer(0, scale_of(a) * scale_of(b) / scale_of(y), y))


@exact_kernel("matmul_in_a_shader")
def matmul_in_a_shader(job: Job, target: Target) -> Compute:
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    return _product(job, ShaderRequantizer(0, a.scale * b.scale / y.scale, y))


@exact_kernel("int16_matmul_in_one_sum")
def int16_matmul_in_one_sum(job: Job, target: Target) -> Compute:
    multiply = matmul_on_the_core(job, target)
    return lambda a, b: multiply(a.astype(np.float64), b.astype(np.float64))


@exact_kernel("int16_matmul_in_a_shader")
def int16_matmul_in_a_shader(job: Job, target: Target) -> Compute:
    """Add up the float32 products in turn."""
    a, b, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
    gain = np.float32(a.scale * b.scale / y.scale)

    def compute(a: Array, b: Array) -> Array:
        total = np.zeros(y.array_shape, np.float32)
        for index in range(a.shape[-1]):
            total += a[..., :, index, None] * b[..., None, index, :]
        return round_stored(total * gain, y)

    return compute


def _product(job: Job, requantize: Requantizer) -> Compute:
    transpose = job.op.params["transpose"]

    def compute(a: Array, b: Array) -> Array:
        return requantize(np.ascontiguousarray(matmul(a, b, transpose=transpose)))

    return compute
