"""Softmax and LayerNormalization, with each sum in the order of its shader."""

import math

import numpy as np

from vx._core.program import Node
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx.sim._arithmetic.requantize import scale_of, shader_round
from vx.sim._registry import Compute, exact_kernel

_ONE = np.float32(1)
_LOG2_E = np.float32(math.log2(math.e))
_LEAST_NORMAL = np.finfo(np.float32).smallest_normal
_DOT_PRODUCT_WIDTH = 4
_THREADS_TO_A_LINE = 16


def powers_of(op: Node) -> Array:
    """A Softmax's numerator, for each number of steps below the peak."""
    gain = scale_of(op.input(0).spec) * (np.float32(op.params["beta"]) * _LOG2_E)
    exponents = -np.arange(1 << op.input(0).spec.datatype.bits, dtype=np.float32) * gain
    return _flush(np.exp2(exponents, dtype=np.float64).astype(np.float32))


@exact_kernel("softmax")
def softmax(job: Job, target: Target) -> Compute:
    table, y, axis = powers_of(job.op), job.op.output.spec, job.op.params["axis"]
    is_innermost = math.prod(y.shape[:axis]) == 1

    def compute(x: Array) -> Array:
        lines = np.ascontiguousarray(np.moveaxis(x, ~axis, 0))
        powers = table.take((lines.max(0) - lines).astype(np.uint16))
        powers *= _ONE / sum_in_turn(_sums_of_four(powers) if is_innermost else powers)
        if y.quantization:
            powers *= _ONE / scale_of(y)
        return np.moveaxis(shader_round(powers, y) if y.quantization else _flush(powers), 0, ~axis)

    return compute


@exact_kernel("layer_normalization")
def layer_normalization(job: Job, target: Target) -> Compute:
    length = job.op.output.spec.shape[job.op.params["axis"]]
    eps, share = np.float32(job.op.params["eps"]), _ONE / np.float32(length)

    def average(x: Array) -> Array:
        by_thread = sum_in_turn(in_groups(np.moveaxis(x, -1, 0), _THREADS_TO_A_LINE))
        return np.asarray(sum_in_turn(by_thread) * share)[..., None]

    def compute(x: Array, beta: Array, gamma: Array) -> Array:
        x = x.reshape(-1, length)
        mean = average(x)
        variance = average(x * x) - mean * mean + eps
        gain = gamma.ravel() * (1 / np.sqrt(variance, dtype=np.float64)).astype(np.float32)
        y: Array = beta.ravel() - gain * mean
        gain *= x
        y += gain
        return y.reshape(job.op.output.spec.array_shape)

    return compute


def sum_in_turn(terms: Array) -> Array:
    """Sum over the first axis from first to last, where NumPy's `sum` might pair the terms."""
    if len(terms) > terms[0].size:
        return np.asarray(np.add.accumulate(terms)[-1])
    total = np.array(terms[0])
    for term in terms[1:]:
        total += term
    return total


def _sums_of_four(terms: Array) -> Array:
    """Sum each four along the first axis as a dot product does, which rounds once."""
    return np.asarray(in_groups(terms, _DOT_PRODUCT_WIDTH).sum(1, np.float64), np.float32)


def in_groups(terms: Array, size: int) -> Array:
    """Split the first axis in two, the second of length `size`. Zeros fill the last group."""
    if missing := -len(terms) % size:
        terms = np.concatenate([terms, np.zeros((missing, *terms.shape[1:]), terms.dtype)])
    return terms.reshape(-1, size, *terms.shape[1:])


def _flush(positive: Array) -> Array:
    """A shader has no subnormal numbers."""
    positive[positive < _LEAST_NORMAL] = 0
    return positive
