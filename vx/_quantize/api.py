"""`vx.quantize`: a model and some samples in, an 8-bit graph and its report out.

dequantize ─ calibrate ─ choose precisions ─ choose encodings ─ fit and build ─ measure
                               └──── raise some layers, if a goal is missed ─────┘
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from vx._context import Context
from vx._core.errors import Error, UnsupportedError
from vx._core.graph import Graph, check_open, initial_state
from vx._core.ir import IR, OpNode
from vx._core.limits import GIB
from vx._core.types import DataType
from vx._frontend.importer import InputShapes
from vx._npu.chips import TARGETS
from vx._passes.dequantize import dequantized
from vx._quantize.build import Job
from vx._quantize.calibrate import Calibration, calibrate
from vx._quantize.encodings import Encodings
from vx._quantize.equalize import equalize
from vx._quantize.execute import Batches, peak_elements
from vx._quantize.faster import make_faster
from vx._quantize.fitting_builder import FittingBuilder
from vx._quantize.mixed import choose_raised, measure_harm
from vx._quantize.precision import (
    Precision,
    assign,
    protect_outputs,
    resolve_pins,
)
from vx._quantize.prepare import prepare
from vx._quantize.report import Report, make_report
from vx._quantize.traits import shares_encoding
from vx._tools.fidelity import Fidelity, best_db, check_goal, measure_fidelity, open_source, verdict
from vx._tools.inputs import Normalization
from vx._tools.models import PathLike
from vx._tools.progress import progress_bar
from vx._tools.samples import MOST_SAMPLES, Sample, Samples, read_samples
from vx._tools.tracer import Tracer

_HELD_OUT = 8  # every eighth sample
_MEMORY = GIB
_BYTES_A_VALUE = 5  # in float32 and in 8 bits
_FEWEST_SAMPLES = 4
_MARGINS_DB = (0.5, 1, 2, math.inf)  # by which each further attempt aims above the goal


def quantize(
    model: PathLike | Graph,
    samples: Samples,
    target: str | None = None,
    *,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    goal: float | None = None,
    types: Mapping[str, str] | None = None,
    input_shapes: InputShapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    progress: bool = False,
) -> Graph:
    """Quantize a model, float or already quantized, so that it is fast and accurate on `target`.

    Args:
        samples: A folder of pictures or `.npy` files, or an iterable of arrays (or tuples of them)
            as `model` takes them. A few dozen will do, and they need no labels.
        mean, std: A picture's pixels, from 0 to 255, become `(pixel - mean) / std`.
        goal: The least signal-to-noise ratio of each output, in dB. Layers are raised to 16 bits
            until it is met.
        types: Pins layers, by name, to "uint8", "int16", "float16" or "float32".
        input_shapes, inputs, outputs: As for `vx.load`.

    Inputs and outputs keep their order, shapes and layout, but their types may change:
    `spec.quantize()` and `dequantize()` convert. A result that is far from `model`, or misses the
    goal, is logged as a warning. `quantize_with_report` also returns the figures.
    """
    graph, report = quantize_with_report(
        model,
        samples,
        target,
        mean=mean,
        std=std,
        goal=goal,
        types=types,
        input_shapes=input_shapes,
        inputs=inputs,
        outputs=outputs,
        progress=progress,
    )
    for line in report["warnings"] + ([] if report["passed"] else [verdict(report)]):
        logging.getLogger("vx").warning(line)
    return graph


def quantize_with_report(
    model: PathLike | Graph,
    samples: Samples,
    target: str | None = None,
    *,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    goal: float | None = None,
    types: Mapping[str, str] | None = None,
    input_shapes: InputShapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    progress: bool = False,
) -> tuple[Graph, Report]:
    """As `quantize`, and also return what `vx quantize --json` prints. It logs no warning."""
    check_goal(goal)
    context = _context_for(model, target)
    reference = Context("sim", "imx8mp", per_channel="shader")
    source = open_source(model, input_shapes, inputs, outputs)
    floats = dequantized(source)
    floats.context = reference
    most = min(
        max(_MEMORY // (_BYTES_A_VALUE * peak_elements(floats)), _FEWEST_SAMPLES), MOST_SAMPLES
    )
    read, warnings = read_samples(samples, source, Normalization.from_options(mean, std), most)
    if len(read) < 2:
        raise Error("one sample cannot both fit and check the result; give a few dozen")
    held_out = read[min(_HELD_OUT // 2, len(read) - 1) :: _HELD_OUT]
    fitted = [sample for sample in read if not any(sample is other for other in held_out)]

    # One thread, since the order of a sum could depend on their number, and the file on that.
    with threadpool_limits(1), np.errstate(all="ignore"):
        job = Job(source, floats, _as_feeds(source, floats, fitted), reference, context)
        chip = TARGETS[context.target]
        prepare(floats, job.feeds, reference)
        make_faster(floats, chip)
        pins = resolve_pins(floats, types or {})
        calibration = _calibrate(job, progress)
        if equalize(floats, calibration, not chip.per_channel_on_core):
            calibration = _calibrate(job, progress)
        protected = protect_outputs(floats, calibration)
        chosen = {node: precision for node, (precision, _) in protected.items()} | pins
        attempts = _Attempts(job, calibration, held_out, goal, progress)
        result = attempts.until_goal(chosen)
    reasons = {node: why for node, (_, why) in protected.items() if node not in pins}
    report = make_report(result.graph, result.fidelity, job, calibration, reasons, result.raised)
    report["warnings"][:0] = warnings
    return result.graph, report


def _calibrate(job: Job, progress: bool) -> Calibration:
    with progress_bar(progress, job.model.node_count, "op", "calibrate") as bar:
        return calibrate(job.model, job.feeds, job.reference, bar.update)


@dataclass(frozen=True)
class _Result:
    graph: Graph
    fidelity: Fidelity
    candidates: dict[OpNode, OpNode]
    """The float nodes that could be raised, and their 8-bit forms."""
    raised: Sequence[OpNode]


@dataclass(frozen=True)
class _Attempts:
    job: Job
    calibration: Calibration
    held_out: Sequence[Sample]
    goal: float | None
    progress: bool

    def until_goal(self, chosen: Mapping[OpNode, Precision]) -> _Result:
        result = self._attempt(chosen, [])
        if self.goal is None or result.fidelity["passed"] or not result.candidates:
            return result
        with progress_bar(self.progress, len(result.candidates), "op", "weigh layers") as bar:
            harm = measure_harm(self.job, result.candidates, bar.update)
        for margin in _MARGINS_DB:
            worst = min(best_db(row) for row in result.fidelity["outputs"] if not row["passed"])
            left = {node: harm[node] for node in harm if node not in result.raised}
            more = choose_raised(left, 10 ** ((worst - self.goal - margin) / 10))
            if not more:
                break
            result = self._attempt(chosen, [*result.raised, *more])
            if result.fidelity["passed"]:
                break
        return result

    def _attempt(self, chosen: Mapping[OpNode, Precision], raised: Sequence[OpNode]) -> _Result:
        job, chip = self.job, TARGETS[self.job.context.target]
        precisions = assign(job.model, {**dict.fromkeys(raised, Precision.INT16), **chosen})
        byte = DataType.INT8 if chip.per_channel_on_core else DataType.UINT8
        encodings = Encodings(job.model, self.calibration, precisions, byte)
        with progress_bar(self.progress, job.model.node_count, "op", "fit") as bar:
            builder = FittingBuilder(job, encodings, bar.update)
            graph = builder.build()
        candidates = {
            node: twin
            for node, twin in builder.twins.items()
            if precisions[node] is Precision.BYTE and node not in chosen
            if node.output.datatype.is_float and not shares_encoding(node)
        }
        fidelity = measure_fidelity(graph, job.source, self.held_out, self.goal, self.progress)
        return _Result(graph, fidelity, candidates, raised)


def _context_for(model: PathLike | Graph, target: str | None) -> Context:
    """A graph's own context, unless `target` names a chip."""
    if isinstance(model, Graph):
        check_open(model)
    if isinstance(model, Graph) and not target and isinstance(model.context, Context):
        context = model.context
    else:
        context = Context(model.context.backend if isinstance(model, Graph) else None, target)
    if context.target not in TARGETS:
        raise UnsupportedError(
            f"the simulator does not know the arithmetic of {context.target}; "
            f"quantize for the nearest of {', '.join(TARGETS)}"
        )
    return context


def _as_feeds(source: Graph, floats: IR, samples: Sequence[Sample]) -> Batches:
    """The float model's inputs on each sample, and the state that the source has by then."""
    rows = list(samples)
    if initial_state(source):
        tracer = Tracer(source)
        for number, sample in enumerate(samples):
            rows[number] = (*sample, *tracer.state.values())
            tracer.run(sample)
    given, columns = (*source.inputs, *initial_state(source)), zip(*rows, strict=True)
    return {
        x: np.stack([old.spec.dequantize(a) if x.datatype.is_float else a for a in column])
        for x, old, column in zip(
            (*floats.inputs, *initial_state(floats)), given, columns, strict=True
        )
    }
