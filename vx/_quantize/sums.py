"""Learn how the chip will run each Add and Sub of the whole graph.

The driver runs a sum in a shader, as a convolution, or inside the layer before it, as its
neighbours allow. Each way is off by its own fraction of a step, and always to the same side. The
next layer's bias can cancel that only if the sum is simulated in the way that it will really run.
"""

from collections.abc import Mapping
from typing import NamedTuple

from vx._backend import options_of
from vx._core.graph import Graph
from vx._core.ir import OpNode
from vx._core.program import Value
from vx._npu.jobs import Job
from vx._npu.kinds import SUMS
from vx._npu.schedule import schedule
from vx._passes.pipeline import trace
from vx._passes.segments import Segment, split


class SumRoute(NamedTuple):
    as_convolution: bool = False
    inside: OpNode | None = None
    """The float model's layer whose job takes the sum in."""


def route_sums(draft: Graph, counterparts: Mapping[OpNode, OpNode]) -> dict[OpNode, SumRoute]:
    """For the float model's sums. `counterparts` leads from its nodes to those of `draft`."""
    lowered, locations = trace(draft)
    segments = [part for part in split(lowered.program) if isinstance(part, Segment)]
    jobs: dict[Value, Job] = {}
    for segment in segments:
        outer = dict(zip(segment.program.outputs, segment.outputs, strict=True))
        for each in schedule(segment.program, options_of(draft).target).jobs:
            jobs |= {outer.get(y, y): each for part in each.nodes for y in part.outputs if y}
    job_of = {
        node: jobs.get(locations[counterpart.output].value)
        for node, counterpart in counterparts.items()
        if counterpart.output in locations
    }
    routes = {}
    for node, job in job_of.items():
        if job and node.kind in SUMS:
            sources = filter(None, map(node.ir.producer, node.inputs))
            inside = next((layer for layer in sources if job_of.get(layer) is job), None)
            routes[node] = SumRoute(job.as_convolution, inside if job.epilogue.residual else None)
    return routes
