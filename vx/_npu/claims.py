"""What may be said of each layer: how the arithmetic of its job fared against the emulator.

`claims.json` is written by the measuring tool, tests/npu/arithmetic/measure.py, and never by hand.
"""

import functools
import json
from importlib import resources

from vx._core.exactness import LayerExactness
from vx._core.program import Node, Program
from vx._npu.chips import Target
from vx._npu.jobs import Arithmetic, Job
from vx._npu.schedule import schedule


def assess(program: Program, target: Target) -> dict[Node, LayerExactness]:
    """The claim for each node, in the program's order."""
    jobs = schedule(program, target).jobs_by_node()
    return {node: _assess(node, jobs[node], target) for node in program.nodes}


def claimed_arithmetic(job: Job) -> Arithmetic | None:
    """The arithmetic that answers for a job's bits, if any does."""
    return job.arithmetic if job.is_modelled else None


def claimed_steps(target: Target, arithmetic: Arithmetic) -> int | None:
    """How far off the simulator may be. None if that was not measured."""
    return _measured().get(target.name, {}).get(arithmetic.name)


def _assess(node: Node, job: Job, target: Target) -> LayerExactness:
    arithmetic, layer = claimed_arithmetic(job), str(node.origin)
    steps = claimed_steps(target, arithmetic) if arithmetic else None
    if steps is None:
        return LayerExactness(layer, node.kind, None, "unmeasured", None)
    engine = job.engine and job.engine.value
    return LayerExactness(layer, node.kind, engine, "within" if steps else "exact", steps)


@functools.cache
def _measured() -> dict[str, dict[str, int]]:
    """For each chip and arithmetic, the greatest difference from the emulator, in steps."""
    claims: dict[str, dict[str, int]] = json.loads(
        resources.files("vx._npu").joinpath("claims.json").read_text()
    )
    return claims
