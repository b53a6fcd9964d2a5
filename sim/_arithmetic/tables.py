"""Activations and rescaling on the tensor processor, as look-ups in its tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from vx._core.program import Value
from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._npu.chips import Target
from vx._npu.jobs import Job
from vx._npu.predicates import centred_limits, same_grid
from vx._npu.tensor_processor import curve_table, every_value, rectifier_table, rescaling_table
from vx.sim._arithmetic.requantize import scale_of
from vx.sim._registry import Compute, exact_kernel, plan_job

_Table: TypeAlias = Callable[[TensorSpec, TensorSpec], Array]


@exact_kernel("curve_from_a_table", "curve_with_a_doubtful_knot")
@exact_kernel("gelu_from_a_table", "curve_from_two_tables")
def curve(job: Job, target: Target) -> Compute:
    return look_up(job.op.input(0).spec, curve_table(job.op, target))


@exact_kernel("rectifier_from_a_table")
def rectifier(job: Job, target: Target) -> Compute:
    return look_up(job.op.input(0).spec, rectifier_table(job.op, target))


@exact_kernel("rescale")
def rescale(job: Job, target: Target) -> Compute:
    return _rescale_and_move(job, target, rescaling_table)


@exact_kernel("rescale_on_the_core")
def rescale_on_the_core(job: Job, target: Target) -> Compute:
    def table(x: TensorSpec, y: TensorSpec) -> Array:
        scaled = every_value(x) * np.float64(scale_of(x) / scale_of(y))
        return np.asarray(np.rint(scaled).clip(*centred_limits(y)), np.float32)

    return _rescale_and_move(job, target, table)


def _rescale_and_move(job: Job, target: Target, table: _Table) -> Compute:
    """Bring each input to the output's scale, and then only move it."""
    y = job.op.output.spec
    inputs = [value for value in job.op.inputs if value]
    rescalers = [_rescaler(x.spec, y, table) for x in inputs]
    alike = tuple(Value(x.name, replace(y, shape=x.spec.shape)) for x in inputs)
    move = plan_job(Job(replace(job.op, inputs=alike), job.nodes), target)
    return lambda *centred: move(*(f(x) for f, x in zip(rescalers, centred, strict=True)))


def _rescaler(x: TensorSpec, y: TensorSpec, table: _Table) -> Callable[[Array], Array]:
    return (lambda centred: centred) if same_grid(x, y) else look_up(x, table(x, y))


def look_up(x: TensorSpec, results: Array) -> Callable[[Array], Array]:
    """Map centred values to `results`, which has one for each of `x`, from the least on."""
    table, mask = np.roll(results, centred_limits(x)[0]).astype(np.float32), len(results) - 1
    return lambda centred: table[centred.astype(np.intp) & mask]  # even a NaN, from absurd scales
