"""Find the quickest plan that is accurate enough.

fit in 8 bits ─ measure ─ weigh each edge, once ─ climb the ladder ─ fit ─ measure
                                                        └── if it falls short ──┘
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from vx._analysis.estimate import rough_milliseconds
from vx._analysis.fidelity.tasks import Measure
from vx._analysis.fidelity.verdict import DEFAULT_GOAL, Fidelity, measure_fidelity, severity
from vx._backend import options_of
from vx._core.errors import Error, UnsupportedError
from vx._core.graph import Graph, metadata_of, with_metadata
from vx._core.ir import IR, OpNode
from vx._core.tensor import Tensor
from vx._core.traits import Range
from vx._core.types import Array, DataType
from vx._data.samples import Sample
from vx._npu.chips import TARGETS
from vx._npu.work import runs_on_cpu
from vx._passes.pipeline import lower
from vx._passes.segments import assess_segments
from vx._progress import progress_bar
from vx._quantize.build import Builder, Problem
from vx._quantize.calibrate import Calibration
from vx._quantize.clamps import Clamps, fit_clamps, list_curves
from vx._quantize.encodings import Encodings
from vx._quantize.fitting_builder import FittingBuilder
from vx._quantize.ladder import Ladder, Raised, Rung
from vx._quantize.plan import Choices
from vx._quantize.precision import Precision, Reader, assign
from vx._quantize.sensitivity import Experiments, Sensitivity, list_readers

SAFE = 0.9  # a severity, of which 1 just passes
_PRICE = 7  # a point of accuracy is worth 7% of the time
_NOISE_AT_GOAL = 10 ** (-DEFAULT_GOAL / 10)
_RUINED = 4
_MOST_ATTEMPTS = 4
_LEAST_PROGRESS = 0.03
_HOPELESS = 0.02  # of a severity, for the whole time again
_INEXACT_COST = 0.03


@dataclass(frozen=True)
class Result:
    graph: Graph
    fidelity: Fidelity
    encodings: Encodings
    raised: Raised
    clamps: Clamps
    weight_noise: Mapping[OpNode, Array]
    is_source: bool = False


@dataclass
class Search:
    problem: Problem
    calibration: Calibration
    held_out: Sequence[Sample]
    measures: Sequence[Measure]
    goal: float | None
    pinned: Mapping[OpNode, Precision]
    progress: bool
    has_int16: bool = True
    ranges: Mapping[Tensor, Range] = field(default_factory=dict)
    sensitivities: dict[Reader, Sensitivity] = field(default_factory=dict)

    @property
    def ample(self) -> float:
        return min((each.ample for each in self.measures), default=Measure.ample)

    def run(self, fixed: Sequence[OpNode]) -> Result:
        """The edges into `fixed` nodes are left alone."""
        result = self.attempt({})
        if self.severity(result) <= (1 if self.goal else self.ample):
            return result
        self._weigh(result, fixed)
        ladder = Ladder(self.sensitivities, self._time)
        rung = next(ladder.climb(lambda _: 0))
        tried = [(rung, result)]
        while len(tried) <= _MOST_ATTEMPTS and rung.severity > 0:
            measured = self.severity(result)
            higher = self._choose(ladder, rung, measured)
            gain = self._penalty(rung, measured) - self._penalty(
                higher, measured * higher.severity / rung.severity
            )
            if higher is rung or (measured <= 1 and (self.goal or gain < _LEAST_PROGRESS)):
                break
            rung, result = higher, self.attempt(higher.raised)
            tried.append((rung, result))
        return min(tried, key=self._rank)[1]

    def or_source(self, result: Result) -> Result:
        """A source that is quantized already stays as it is, if that is faster and passes."""
        source = self.problem.source
        if not any(y.quantization for op in source.operations for y in op.outputs):
            return result
        ir, _ = IR.from_graph(source)
        ir.context, own = self.problem.context, metadata_of(self.problem.model)
        graph = with_metadata(
            ir.into_graph(), replace(own, rearranged=metadata_of(source).rearranged)
        )
        try:
            if _cost(graph) >= _cost(result.graph):
                return result
        except UnsupportedError:  # this chip cannot run it
            return result
        fidelity = measure_fidelity(graph, source, self.held_out, self.goal, self.measures, False)
        kept = Result(graph, fidelity, self.encodings({}), {}, {}, {}, is_source=True)
        return kept if fidelity["passed"] else result

    def follow(self, plan: Choices) -> Result:
        problem, self.ranges = self.problem, plan.ranges
        encodings = self.encodings(plan.raised)
        curves = [node for node in list_curves(problem.model, encodings) if node in plan.curves]
        if others := [each for each in plan.curves if each not in curves]:
            raise Error(
                f"the plan makes a clamp of {getattr(others[0], 'origin', others[0])}, which is no "
                "curve after a convolution in 8 bits; take it out of 'clamps'"
            )
        clamps = fit_clamps(problem.model, curves, problem.feeds, encodings, problem.reference)
        return self.attempt(plan.raised, clamps)

    def attempt(self, raised: Raised, clamps: Clamps | None = None) -> Result:
        problem, encodings = self.problem, self.encodings(raised)
        with progress_bar(self.progress, problem.model.node_count, "op", "fit") as bar:
            builder = FittingBuilder(problem, encodings, clamps or {}, bar.update)
            graph = builder.build()
        fidelity = measure_fidelity(
            graph, problem.source, self.held_out, self.goal, self.measures, self.progress
        )
        return Result(graph, fidelity, encodings, raised, clamps or {}, builder.weight_noise)

    def experiments(self) -> Experiments:
        measures = () if self.goal else self.measures
        return Experiments(self.problem, measures, self.goal or DEFAULT_GOAL)

    def _weigh(self, first: Result, fixed: Sequence[OpNode]) -> None:
        readers = list_readers(self.problem.model, first.encodings)
        readers = {reader: edges for reader, edges in readers.items() if reader not in fixed}
        with progress_bar(self.progress, len(readers), "edge", "weigh") as bar:
            self.sensitivities = self.experiments().measure(
                readers, first.encodings, first.weight_noise, bar.update
            )
        for reader, (error, _) in () if self.has_int16 else self.sensitivities.items():
            self.sensitivities[reader] = Sensitivity(error, in_int16=error)

    def _choose(self, ladder: Ladder, last: Rung, measured: float) -> Rung:
        """The rung to try after `last`, whose result had the `measured` severity."""
        factor = measured / last.severity
        if measured > _RUINED:  # where errors no longer add up
            factor = min(max(factor, 1), 3)

        def least_gain(rung: Rung) -> float:
            predicted = factor * rung.severity
            if predicted > SAFE:
                return 0 if self.goal else _HOPELESS / factor
            worth = self._worth(predicted) - self._worth(0.99 * predicted)
            return 0.01 * rung.severity / worth if worth and not self.goal else math.inf

        rungs = list(ladder.climb(least_gain))[last.height :]
        enough = [rung for rung in rungs if factor * rung.severity <= SAFE]
        if not enough or self.goal:
            return enough[0] if enough else rungs[-1]
        return min(enough, key=lambda rung: self._penalty(rung, factor * rung.severity))

    def _penalty(self, rung: Rung, predicted: float) -> float:
        return rung.cost + self._worth(predicted)

    def _worth(self, severity: float) -> float:
        """The time that it is worth to be rid of the loss, as a share of that in 8 bits."""
        first = next(iter(self.measures), None)
        allowed, power = (first.allowed, first.power) if first else (_NOISE_AT_GOAL, 1)
        return float(_PRICE * allowed * max(severity, self.ample) ** (1 / power))

    def _rank(self, tried: tuple[Rung, Result]) -> tuple[bool, float]:
        rung, result = tried
        measured = self.severity(result)
        return not result.fidelity["passed"], measured if self.goal else self._penalty(
            rung, measured
        )

    def severity(self, result: Result) -> float:
        return severity(result.fidelity, has_goal=self.goal is not None)

    def encodings(self, raised: Raised) -> Encodings:
        model, chip = self.problem.model, TARGETS[self.problem.context.target]
        byte = DataType.INT8 if chip.per_channel_on_core else DataType.UINT8
        precisions = assign(model, self.pinned, raised)
        return Encodings(model, self.calibration, precisions, byte, self.ranges)

    def draft(self, raised: Raised) -> Graph:
        return Builder(self.problem, self.encodings(raised), {}).build()

    def _time(self, raised: Raised) -> float:
        return _cost(self.draft(raised))


def _cost(graph: Graph) -> float:
    """`vx inspect`'s time, with a surcharge for layers that are inexact or that it leaves out."""
    program, chip = lower(graph).program, options_of(graph).target
    claims = assess_segments(program, chip).values()
    on_cpu = sum(runs_on_cpu(node, chip) for node in program.nodes)
    inexact = sum(claim.status != "exact" for claim in claims)
    return (rough_milliseconds(program, chip) or 1) * (1 + on_cpu + _INEXACT_COST * inexact)
