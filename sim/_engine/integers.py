"""Conversions, sums and products of integers, with the constants of their exact kernels."""

from typing import Any

import numpy as np

from vx._npu.jobs import Engine, Job
from vx._npu.predicates import unsigned_zero_point
from vx.sim._arithmetic.elementwise import convolution_terms, product_terms, sum_gains
from vx.sim._arithmetic.requantize import scale_of
from vx.sim._engine.epilogues import EXACT_IN_FLOAT32
from vx.sim._engine.lowering import Lowering, are_finite, lowers
from vx.sim._engine.views import View, element_of, need


def _apply(lowering: Lowering, job: Job, function: str, *gains: Any, **fields: Any) -> View:
    """`gains` are the two inputs' and the result's."""
    need(are_finite(*gains, *fields.values()) and job.epilogue.bias_offset is None)
    sources, y = [x for x in job.op.inputs if x], job.op.output.spec
    fields = {"offset": unsigned_zero_point(y), **fields, "y": {"gain": gains[-1]}}
    for name, x, gain in zip("ab", sources, gains, strict=False):
        fields[name] = {"zero_point": unsigned_zero_point(x.spec), "gain": gain}
    if job.epilogue.relu:
        fields["least"] = unsigned_zero_point(y)
    return lowering.compute(function, element_of(y), *map(lowering.view, sources), **fields)


@lowers("quantize")
def quantize(lowering: Lowering, job: Job) -> View:
    return _apply(lowering, job, "AFFINE", np.float32(1) / scale_of(job.op.output.spec))


@lowers("dequantize")
def dequantize(lowering: Lowering, job: Job) -> View:
    return _apply(lowering, job, "AFFINE", scale_of(job.op.input(0).spec))


@lowers("add_in_a_shader", "int16_add")
def add_in_a_shader(lowering: Lowering, job: Job) -> View:
    return _apply(lowering, job, "SHADER_SUM", *sum_gains(job.op))


@lowers("add_as_convolution")
def add_as_convolution(lowering: Lowering, job: Job) -> View:
    (*weights, bias), how = convolution_terms(job.op), job.requantization
    assert how
    need(how.engine is Engine.CORE and job.op.input(0).spec.datatype.bits == 8)
    need(255 * np.abs(weights).sum() + abs(bias) <= EXACT_IN_FLOAT32)
    return _apply(lowering, job, "CORE_SUM", *weights, how.multipliers.item(), bias=bias)


@lowers("multiply", "scaled_multiply")
def multiply(lowering: Lowering, job: Job) -> View:
    bias, gain, offset = product_terms(job.op)
    return _apply(lowering, job, "PRODUCT", gain, gain, bias=bias, offset=offset)


@lowers("int16_multiply")
def int16_multiply(lowering: Lowering, job: Job) -> View:
    gain = np.float32(
        job.op.input(0).spec.scale * job.op.input(1).spec.scale / job.op.output.spec.scale
    )
    return _apply(lowering, job, "SHORT_PRODUCT", gain, gain)
