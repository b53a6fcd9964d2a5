"""Read a program's inner values from either backend, without changing how they are computed."""

from collections.abc import Sequence
from contextlib import closing

from vx._backend import DRIVER, Options, load_backend
from vx._core.program import Program, Value
from vx._core.types import Array, TensorAttribute
from vx._npu.chips import Target
from vx._npu.schedule import schedule
from vx._passes.segments import Segment, compile_in_segments, run_on_host, split
from vx.sim.interface import Tap as Tap
from vx.sim.interface import plan


class Simulation:
    """A program on the simulator, planned once, whose every result passes through a tap."""

    def __init__(self, program: Program, target: Target) -> None:
        self._inputs, self._parts = program.inputs, split(program)
        segments = (part for part in self._parts if isinstance(part, Segment))
        self._plans = {part: plan(part.program, target, tapped=True) for part in segments}

    def run(self, inputs: Sequence[Array], tap: Tap) -> None:
        stored: dict[Value | None, Array] = dict(zip(self._inputs, inputs, strict=True))
        for part in self._parts:
            if isinstance(part, Segment):
                results = self._run_segment(part, [stored[x] for x in part.inputs], tap)
                stored.update(zip(part.outputs, results, strict=True))
            else:
                stored |= {y: tap(y, array) for y, array in run_on_host(part, stored).items() if y}

    def _run_segment(self, segment: Segment, inputs: Sequence[Array], tap: Tap) -> list[Array]:
        outer = dict(zip(segment.program.outputs, segment.outputs, strict=True))
        return self._plans[segment].run(inputs, lambda y, array: tap(outer.get(y, y), array))


def simulate(program: Program, inputs: Sequence[Array], target: Target, tap: Tap) -> None:
    Simulation(program, target).run(inputs, tap)


def run_on_driver(
    program: Program, inputs: Sequence[Array], options: Options, exposed: Sequence[Value] = ()
) -> dict[Value, Array]:
    """The program's outputs, and the transient values `exposed`."""
    with closing(
        compile_in_segments(_expose(program, exposed), load_backend(DRIVER), options)
    ) as graph:
        return dict(zip((*program.outputs, *exposed), graph.run(inputs), strict=True))


def safe_to_expose(program: Program, values: Sequence[Value], target: Target) -> list[Value]:
    """Those of `values` that can be outputs with no change in what the driver fuses, or where."""
    expected = _decisions(program, target)
    safe: list[Value] = []
    pending = [[value for value in values if value.is_transient]]
    while pending:
        some = pending.pop()
        if _decisions(_expose(program, [*safe, *some]), target) == expected:
            safe += some
        elif half := len(some) // 2:
            pending += [some[half:], some[:half]]
    return safe


def _decisions(program: Program, target: Target) -> list[object]:
    """The schedule's choices, in a form that compares across programs."""
    segments = [part.program for part in split(program) if isinstance(part, Segment)]
    return [
        (job.op.origin, len(job.nodes), job.epilogue.stages, job.arithmetic, job.is_modelled)
        for segment in segments
        for job in schedule(segment, target).jobs
    ]


def _expose(program: Program, values: Sequence[Value]) -> Program:
    outputs = {value: value.in_role(TensorAttribute.OUTPUT) for value in values}
    nodes = tuple(node.with_values(outputs) for node in program.nodes)
    return Program(nodes, program.inputs, (*program.outputs, *outputs.values()))
