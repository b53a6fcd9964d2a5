"""The adder of newer convolution cores, which adds a tensor to a result before that is rounded.

It works in short floats: 10 significant bits, cut and not rounded, from 2^-6 up to 2^9.
Each remembers whether it lost any bits. With a stream processor they have 16 bits, and any size.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.predicates import centred_limits, unsigned_zero_point
from vx._npu.ranges import ADDER_VALUE
from vx.sim._arithmetic import conv
from vx.sim._arithmetic.requantize import outgrows_float32, range_in_steps, round_cut, scale_of
from vx.sim._registry import Compute, exact_kernel

_BITS = 10


class _Format(NamedTuple):
    bits: int
    least: float
    greatest: float


_PLAIN, _STREAM = _Format(_BITS, 2.0**-6, ADDER_VALUE), _Format(16, 0, np.inf)


class _Short(NamedTuple):
    value: Array
    is_cut: Array
    format: _Format

    @classmethod
    def of(cls, exact: Array, format: _Format, was_cut: Array | bool = False) -> Self:
        value = _cut(exact, format.bits).clip(-format.greatest, format.greatest)
        value[np.abs(value) < format.least] = 0
        return cls(value, (value != exact) | was_cut, format)

    def plus(self, other: Self) -> Self:
        total = self._against(other) + other._against(self)
        return self.of(total, self.format, self.is_cut | other.is_cut)

    def _against(self, other: Self) -> Array:
        """The lesser of two that cancel borrows a last place for the bits that it lost."""
        borrows = self.is_cut & (self.value * other.value < 0)
        borrows = borrows & (np.abs(self.value) < np.abs(other.value))
        bits: Array = self.value.view(np.uint64) + borrows * _last_place(self.format.bits)
        return bits.view(np.float64)


def _last_place(bits: int) -> np.uint64:
    return np.uint64(1 << 53 - bits)


def _cut(exact: Array, bits: int) -> Array:
    """float64 values with only their first `bits` significant bits."""
    return (exact.view(np.uint64) & ~(_last_place(bits) - np.uint64(1))).view(np.float64)


class Adder(NamedTuple):
    """The constants of a job's sum, in steps of its result."""

    least: float
    most: float
    """The range of the first term."""
    gain: float
    constant: float
    """The second term is its unsigned byte times the gain, plus this."""
    relu_first: bool

    @classmethod
    def of(cls, job: Job) -> Self:
        residual, second, y = job.epilogue.residual, job.op.input(-1).spec, job.op.output.spec
        assert residual
        gain = float(scale_of(second) / scale_of(y)) * residual.sign
        fraction, exponent = np.frexp(np.array([-unsigned_zero_point(second) * gain], np.float32))
        constant = np.ldexp(round_cut(fraction * np.float64(2**_BITS), True), exponent - _BITS)
        least, most = range_in_steps(residual.clamp, y).tolist()
        return cls(least, most, gain, constant.item(), residual.relu_first)


def _adder(job: Job, target: Target) -> Callable[[Array, Array], Array]:
    """Map the first term, in steps of the sum, and the second, in its own, to the sum."""
    least, most, gain, constant, relu_first = Adder.of(job)
    format = _STREAM if target.has_stream_processor else _PLAIN
    zero_point = unsigned_zero_point(job.op.input(-1).spec)
    offset = _Short.of(np.array([constant]), format)
    floor, ceiling = centred_limits(job.op.output.spec)
    floor = 0 if job.epilogue.relu else floor

    def add(a: Array, b: Array) -> Array:
        a = np.maximum(a, 0) if relu_first else a
        first = _Short.of(a.clip(least, most), format, outgrows_float32(a))
        other = _Short.of((b.astype(np.float64) + zero_point) * gain, format)
        second, third = (other, offset) if format is _STREAM else (offset, other)
        total = round_cut(*first.plus(second).plus(third)[:2])
        return np.asarray(total.clip(floor, ceiling), b.dtype)

    return add


@exact_kernel("convolution_and_add")
def convolution_and_add(job: Job, target: Target) -> Compute:
    assert job.requantization
    accumulate, add = conv.plan_accumulator(job), _adder(job, target)
    multiplier = job.requantization.multipliers.astype(np.float64)[:, None, None]
    return lambda x, weights, bias, b: add(np.asarray(accumulate(x, weights, bias)) * multiplier, b)


@exact_kernel("add_on_the_core")
def add_on_the_core(job: Job, target: Target) -> Compute:
    """Add after a convolution that only copies the first term, as the driver does."""
    gain = float(scale_of(job.op.input(0).spec) / scale_of(job.op.output.spec))
    add = _adder(job, target)
    return lambda a, b: add(a.astype(np.float64) * gain, b)
