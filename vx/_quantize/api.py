"""`vx.quantize`: a model and some samples in, an 8-bit graph and its report out.

dequantize ─ calibrate ─ choose precisions ─ choose encodings ─ fit and build ─ measure
                               └──── raise some layers, if a goal is missed ─────┘
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
import numpy.typing as npt
from threadpoolctl import threadpool_limits

from vx._analysis.fidelity.tracer import Tracer
from vx._analysis.fidelity.verdict import Fidelity, best_db, check_goal, measure_fidelity, verdict
from vx._analysis.models import open_graph, reference_context
from vx._backend import SIMULATOR, options_of
from vx._context import Context, with_settings
from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.graph import Graph, initial_state, with_metadata
from vx._core.ir import IR, OpNode
from vx._core.limits import GIB
from vx._core.recipe import Recipe
from vx._core.types import DataType
from vx._data.labels import Labels
from vx._data.samples import MOST_SAMPLES, Sample, Samples, has_pictures, read_samples
from vx._formats.common.importer import InputShapes
from vx._npu.chips import TARGETS, check_simulated
from vx._passes.dequantize import dequantized
from vx._passes.pipeline import CANONICALIZE, NORMALIZE, OPTIMIZE, Pass, run_passes
from vx._progress import progress_bar
from vx._quantize.build import Problem
from vx._quantize.calibrate import Calibration, calibrate
from vx._quantize.encodings import Encodings
from vx._quantize.equalize import equalize
from vx._quantize.execute import Batches, peak_elements
from vx._quantize.fitting_builder import FittingBuilder
from vx._quantize.idle_clips import drop_idle_clips
from vx._quantize.precision import (
    Precision,
    assign,
    protect_outputs,
    resolve_pins,
)
from vx._quantize.report import Report, make_report
from vx._quantize.sensitivity import choose_raised, measure_sensitivity
from vx._quantize.traits import shares_encoding
from vx.vision._recipes import describe_feeding

_HELD_OUT = 8  # every eighth sample
_MEMORY = GIB
_BYTES_A_VALUE = 5  # in float32 and in 8 bits
_FEWEST_SAMPLES = 4
_MARGINS_DB = (0.5, 1, 2, math.inf)  # by which each further attempt aims above the goal


class _Options(TypedDict, total=False):
    mean: Sequence[float] | float | None
    std: Sequence[float] | float | None
    fit: str | None
    bgr: bool | None
    labels: Labels | None
    family: str | None
    anchors: npt.ArrayLike | None
    goal: float | None
    types: Mapping[str, str] | None
    progress: bool
    context: Context | None
    input_shapes: InputShapes | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None


def quantize(
    model: PathLike | Graph,
    samples: Samples,
    target: str | None = None,
    **options: Unpack[_Options],
) -> Graph:
    """Quantize a model, float or already quantized, so that it is fast and accurate on `target`.

    Args:
        samples: A folder of pictures or `.npy` files, or an iterable of arrays (or tuples of them)
            as `model` takes them. A few dozen will do, and they need no labels.
        mean, std, fit, bgr: How a picture becomes the input, as for `vx.vision.with_camera`.
        labels, family, anchors: As for `vx.vision.Detector`. The result keeps all seven.
        goal: The least signal-to-noise ratio of each output, in dB. Layers are raised to 16 bits
            until it is met.
        types: Pins layers, by name, to "uint8", "int16", "float16" or "float32".
        context, input_shapes, inputs, outputs: As for `vx.load`.

    Inputs and outputs keep their order, shapes and layout, but their types may change:
    `spec.quantize()` and `dequantize()` convert. A result that is far from `model`, or misses the
    goal, is logged as a warning. `quantize_with_report` also returns the figures.
    """
    graph, report = quantize_with_report(model, samples, target, **options)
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
    fit: str | None = None,
    bgr: bool | None = None,
    labels: Labels | None = None,
    family: str | None = None,
    anchors: npt.ArrayLike | None = None,
    goal: float | None = None,
    types: Mapping[str, str] | None = None,
    progress: bool = False,
    context: Context | None = None,
    **opening: Any,
) -> tuple[Graph, Report]:
    """As `quantize`, and also return what `vx quantize --json` prints. It logs no warning."""
    check_goal(goal)
    given = open_graph(model, context=context, target=target, **opening)
    context, reference = with_settings(given.context), reference_context()
    check_simulated(options_of(given).target)
    source = open_graph(given, SIMULATOR, context=None if isinstance(model, Graph) else reference)
    options = Recipe.of(mean, std, fit, bgr)
    metadata = describe_feeding(source, options, labels, family, anchors, has_pictures(samples))
    floats = dequantized(source)
    with_metadata(floats, metadata).context = reference
    most = min(
        max(_MEMORY // (_BYTES_A_VALUE * peak_elements(floats)), _FEWEST_SAMPLES), MOST_SAMPLES
    )
    recipe = next(iter(metadata.recipes.values()), Recipe())
    read, warnings = read_samples(samples, source, recipe, not metadata.family, most)
    if len(read) < 2:
        raise Error("one sample cannot both fit and check the result; give a few dozen")
    held_out = read[min(_HELD_OUT // 2, len(read) - 1) :: _HELD_OUT]
    fitted = [sample for sample in read if not any(sample is other for other in held_out)]

    # One thread, since the order of a sum could depend on their number, and the file on that.
    with threadpool_limits(1), np.errstate(all="ignore"):
        problem = Problem(source, floats, _as_feeds(source, floats, fitted), reference, context)
        idle_clips = Pass("drop-idle-clips", partial(drop_idle_clips, feeds=problem.feeds))
        run_passes(floats, (*NORMALIZE, idle_clips, *CANONICALIZE))
        floats.context = context
        run_passes(floats, OPTIMIZE)
        pins = resolve_pins(floats, types or {})
        calibration = _calibrate(problem, progress)
        before = floats.tensors[-1]
        run_passes(floats, [Pass("equalize", partial(equalize, calibration=calibration))])
        if floats.tensors[-1] is not before:  # it has made new weights
            calibration = _calibrate(problem, progress)
        protected = protect_outputs(floats, calibration)
        chosen = {node: precision for node, (precision, _) in protected.items()} | pins
        attempts = _Attempts(problem, calibration, held_out, goal, progress)
        result = attempts.until_goal(chosen)
    reasons = {node: why for node, (_, why) in protected.items() if node not in pins}
    report = make_report(
        result.graph, result.fidelity, problem, calibration, reasons, result.raised
    )
    report["warnings"][:0] = warnings
    return result.graph, report


def _calibrate(problem: Problem, progress: bool) -> Calibration:
    with progress_bar(progress, problem.model.node_count, "op", "calibrate") as bar:
        return calibrate(problem.model, problem.feeds, problem.reference, bar.update)


@dataclass(frozen=True)
class _Result:
    graph: Graph
    fidelity: Fidelity
    candidates: dict[OpNode, OpNode]
    """The float nodes that could be raised, and their 8-bit forms."""
    raised: Sequence[OpNode]


@dataclass(frozen=True)
class _Attempts:
    problem: Problem
    calibration: Calibration
    held_out: Sequence[Sample]
    goal: float | None
    progress: bool

    def until_goal(self, chosen: Mapping[OpNode, Precision]) -> _Result:
        result = self._attempt(chosen, [])
        if self.goal is None or result.fidelity["passed"] or not result.candidates:
            return result
        with progress_bar(self.progress, len(result.candidates), "op", "weigh layers") as bar:
            noise = measure_sensitivity(self.problem, result.candidates, bar.update)
        for margin in _MARGINS_DB:
            worst = min(best_db(row) for row in result.fidelity["outputs"] if not row["passed"])
            left = {node: noise[node] for node in noise if node not in result.raised}
            more = choose_raised(left, 10 ** ((worst - self.goal - margin) / 10))
            if not more:
                break
            result = self._attempt(chosen, [*result.raised, *more])
            if result.fidelity["passed"]:
                break
        return result

    def _attempt(self, chosen: Mapping[OpNode, Precision], raised: Sequence[OpNode]) -> _Result:
        problem, chip = self.problem, TARGETS[self.problem.context.target]
        precisions = assign(problem.model, {**dict.fromkeys(raised, Precision.INT16), **chosen})
        byte = DataType.INT8 if chip.per_channel_on_core else DataType.UINT8
        encodings = Encodings(problem.model, self.calibration, precisions, byte)
        with progress_bar(self.progress, problem.model.node_count, "op", "fit") as bar:
            builder = FittingBuilder(problem, encodings, bar.update)
            graph = builder.build()
        candidates = {
            node: counterpart
            for node, counterpart in builder.counterparts.items()
            if precisions[node] is Precision.BYTE and node not in chosen
            if node.output.datatype.is_float and not shares_encoding(node)
        }
        fidelity = measure_fidelity(graph, problem.source, self.held_out, self.goal, self.progress)
        return _Result(graph, fidelity, candidates, raised)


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
