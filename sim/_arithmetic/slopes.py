"""A LeakyRelu or a Prelu within a convolution: negative sums get a multiplier of their own."""

from typing import NamedTuple, Self

import numpy as np

from vx._core.spec import is_per_channel
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.predicates import centred_limits
from vx.sim._arithmetic import conv
from vx.sim._arithmetic.requantize import outgrows_float32, range_in_steps, round_cut
from vx.sim._registry import Compute, exact_kernel


class Gains(NamedTuple):
    """The multipliers of positive and negative sums, and the range of the layer alone."""

    up: Array
    down: Array
    least: float
    most: float
    floor: Array
    """The result for a sum below that range."""

    @classmethod
    def of(cls, job: Job) -> Self:
        assert job.epilogue.slopes
        assert job.requantization
        x, w, y = job.op.input(0).spec, job.op.input(1).spec, job.op.output.spec
        slopes = job.epilogue.slopes.values.astype(np.float64)
        if w.quantization and (is_per_channel(w) or slopes.size > 1):
            products = x.scale * np.array(w.quantization.scales)
            up, down = products / y.scale, products * slopes / y.scale
        else:
            up = job.requantization.multipliers
            down = up * slopes
        up, down = (np.float32(m).astype(np.float64).reshape(-1, 1, 1) for m in (up, down))
        clamps = not is_per_channel(w)
        least, most = range_in_steps(job.epilogue.slopes.clamp, y) if clamps else (-np.inf, np.inf)
        floor = least * slopes.reshape(-1, 1, 1) if clamps else np.zeros(1)
        return cls(up, down, float(least), float(most), floor)


@exact_kernel("convolution_with_slopes")
def convolution_with_slopes(job: Job, target: Target) -> Compute:
    (up, down, least, most, floor), y = Gains.of(job), job.op.output.spec
    accumulate = conv.plan_accumulator(job)

    def compute(*inputs: Array) -> Array:
        acc = np.asarray(accumulate(*inputs))
        scaled = acc * up
        product = np.where(acc < 0, acc * down, scaled)
        clamped = np.where(scaled < least, floor, np.where(scaled > most, most, product))
        result = round_cut(clamped, outgrows_float32(product))
        return result.clip(*centred_limits(y)).astype(np.float32)

    return compute
