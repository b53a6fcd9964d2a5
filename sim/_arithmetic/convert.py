"""Quantizing and dequantizing at a model's float32 ends."""

import numpy as np

from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx.sim._arithmetic.requantize import scale_of, shader_round
from vx.sim._registry import Compute, exact_kernel
from vx.sim._values import to_real


def _without_nan(real: Array) -> Array:
    """Make NaN the least value, as the other conversions do."""
    return np.asarray(np.fmax(real, np.float32(-np.inf)))


@exact_kernel("quantize")
def quantize(job: Job, target: Target) -> Compute:
    y = job.op.output.spec
    inverse = np.float32(1) / scale_of(y)
    return lambda real: shader_round(_without_nan(real) * inverse, y)


@exact_kernel("dequantize")
def dequantize(job: Job, target: Target) -> Compute:
    return lambda x: to_real(x, job.op.input(0).spec)
