"""A program made ready to run: one step a node, and the moment at which each buffer dies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vx._core.errors import Error, blame
from vx._core.program import Node, Program, Value
from vx._core.targets import Target
from vx._core.types import Array
from vx.sim._fusion import fuse
from vx.sim._registry import Step, plan_step
from vx.sim._tabulate import tabulated
from vx.sim._threads import Team
from vx.sim._values import hold, store


@dataclass(frozen=True)
class _Job:
    node: Node
    step: Step
    dead_after: list[Value]


class Plan:
    def __init__(self, program: Program, target: Target, threads: int = 1) -> None:
        _keep_freed_buffers()
        self._team = Team(threads)
        self._inputs, self._outputs = program.inputs, program.outputs
        self._constants: dict[Value | None, Array | None] = {None: None}
        for value in program.values():
            if value.data is not None:
                self._constants[value] = hold(value.data, value.spec)
        self._jobs = []
        for node in fuse(program, target):
            with blame(node.label):
                step = tabulated(node, target) or plan_step(node, target)
                self._jobs.append(_Job(node, step, []))
        last_use = {
            value: job for job in self._jobs for value in (*job.node.inputs, *job.node.outputs)
        }
        for used, job in last_use.items():
            if used and used.is_transient:
                job.dead_after.append(used)

    def run(
        self, inputs: Sequence[Array], tap: Callable[[Value, Array], Array] | None = None
    ) -> list[Array]:
        """`tap` receives each job's stored results, and returns what later jobs read instead."""
        live = dict(self._constants)
        for value, array in zip(self._inputs, inputs, strict=True):
            live[value] = hold(array.reshape(value.spec.array_shape), value.spec)
        # The NPU overflows and divides by zero in silence.
        with np.errstate(all="ignore"), self._team.at_work():
            for job in self._jobs:
                _run_job(job, live)
                for made in job.node.outputs if tap else ():
                    if tap and made and (result := live.get(made)) is not None:
                        live[made] = hold(tap(made, store(result, made.spec)), made.spec)
            held = [live[value] for value in self._outputs]
            return [
                store(array, value.spec)
                for array, value in zip(held, self._outputs, strict=True)
                if array is not None
            ]

    def close(self) -> None:
        self._jobs, self._constants = [], {}
        self._team.pool.shutdown()


def _keep_freed_buffers() -> None:
    """Make glibc reuse a dead tensor's pages, which it would unmap and fault in again each run.

    Its threshold for that rises to the size of the largest block yet freed, up to 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def _run_job(job: _Job, live: dict[Value | None, Array | None]) -> None:
    try:
        results = job.step(*[live[value] for value in job.node.inputs])
    except Error:
        with blame(job.node.label):
            raise
    if isinstance(results, np.ndarray):
        live[job.node.outputs[0]] = results
    else:
        live.update(zip(job.node.outputs, results, strict=True))
    for value in job.dead_after:
        del live[value]
