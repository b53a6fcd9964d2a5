"""`vx.quantize`: a model and some samples in, an 8-bit graph and its report out.

dequantize ─ calibrate ─ rescale ─ plan the types and ranges ─ fit and build ─ measure
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import numpy.typing as npt
from threadpoolctl import threadpool_limits

from vx._analysis.fidelity.recognition import find_measures
from vx._analysis.fidelity.tracer import Tracer
from vx._analysis.fidelity.verdict import check_goal, verdict
from vx._analysis.models import SourceOptions, open_graph, reference_context
from vx._backend import SIMULATOR, options_of
from vx._context import Context, with_settings
from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.graph import Graph, initial_state, with_metadata
from vx._core.ir import IR
from vx._core.limits import GIB
from vx._core.recipe import Recipe
from vx._data.labels import Labels
from vx._data.samples import MOST_SAMPLES, Sample, Samples, has_pictures, read_samples
from vx._formats.save import check_fits_tflite
from vx._npu.chips import check_simulated
from vx._npu.predicates import real_range
from vx._passes.dequantize import dequantized
from vx._passes.pipeline import ARRANGE, CANONICALIZE, NORMALIZE, OPTIMIZE, Pass, run_passes
from vx._progress import progress_bar
from vx._quantize.build import Problem
from vx._quantize.calibrate import Calibration, calibrate
from vx._quantize.centre import centre_attention
from vx._quantize.equalize import equalize
from vx._quantize.execute import Batches, peak_elements
from vx._quantize.idle_clips import drop_idle_clips
from vx._quantize.masks import limit_logits
from vx._quantize.plan import Plan, read_plan
from vx._quantize.precision import (
    Precision,
    protect_outputs,
    resolve_pins,
)
from vx._quantize.report import Report, make_report
from vx._quantize.search import Search
from vx._quantize.smooth import smooth
from vx._quantize.trade import check_trade, trade_curves
from vx._quantize.traits import is_stream
from vx.vision._recipes import describe_feeding

_EVERY, _EVERY_FOR_A_TASK = 8, 4  # which samples are held out; decibels need fewer
_MOST_HELD_OUT = 64
_MOST_FRAMES = 2048
_MEMORY = GIB
_BYTES_A_VALUE = 5  # in float32 and in 8 bits
_FEWEST_SAMPLES = 4
_RESCALINGS = (("equalize", equalize), ("smooth", smooth), ("centre-attention", centre_attention))


class _Options(SourceOptions, total=False):
    mean: Sequence[float] | float | None
    std: Sequence[float] | float | None
    fit: str | None
    bgr: bool | None
    labels: Labels | None
    family: str | None
    anchors: npt.ArrayLike | None
    goal: float | None
    types: Mapping[str, str] | None
    trade: str
    plan: PathLike | Plan | None
    for_tflite: bool
    progress: bool
    context: Context | None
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
        goal: The least signal-to-noise ratio of each output, in dB. Without it, vx judges by the
            model's task. Either way it widens edges to 16 bits where that is needed.
        types: Pins layers, by name, to "uint8", "int16", "float16" or "float32".
        trade: How much spare accuracy goes into speed, by making clamps of curves such as SiLU:
            "none", "some" or "more".
        plan: A report's "plan", or a JSON file of it, to apply in place of a search.
        for_tflite: Widens to float32 in place of int16, which a `.tflite` lacks, and refuses
            what cannot be saved as one before the fitting starts.
        context, input_shapes, input_values, state, fallback, seed, inputs, outputs: As for
            `vx.load`. With state, the samples are the frames of one stream, in order.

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
    trade: str = "some",
    plan: PathLike | Plan | None = None,
    for_tflite: bool = False,
    progress: bool = False,
    context: Context | None = None,
    **opening: Any,
) -> tuple[Graph, Report]:
    """As `quantize`, and also return what `vx quantize --json` prints. It logs no warning."""
    check_goal(goal)
    check_trade(trade)
    given = open_graph(model, context=context, target=target, **opening)
    context, reference = with_settings(given.context), reference_context()
    check_simulated(options_of(given).target)
    source = open_graph(given, SIMULATOR, context=None if isinstance(model, Graph) else reference)
    options = Recipe.of(mean, std, fit, bgr)
    metadata = describe_feeding(source, options, labels, family, anchors, has_pictures(samples))
    floats = dequantized(source)
    with_metadata(floats, metadata).context = reference
    most = max(_MEMORY // (_BYTES_A_VALUE * peak_elements(floats)), _FEWEST_SAMPLES)
    recipe = next(iter(metadata.recipes.values()), Recipe())
    wanted = min(most + _MOST_HELD_OUT, _MOST_FRAMES if is_stream(floats) else MOST_SAMPLES)
    read, warnings = read_samples(samples, source, recipe, not metadata.family, wanted)
    if len(read) < 2:
        raise Error("one sample cannot both fit and check the result; give a few dozen")
    measures = find_measures(source, metadata, read)
    fitted, held_out = _split(read, _EVERY_FOR_A_TASK if measures else _EVERY, most)
    if is_stream(floats):  # whose frames must stay in a row
        fitted, held_out = read[: len(fitted)], read[len(fitted) :]

    # One thread, since the order of a sum could depend on their number, and the file on that.
    with threadpool_limits(1), np.errstate(all="ignore"):
        problem = Problem(source, floats, _as_feeds(source, floats, fitted), reference, context)
        idle_clips = Pass("drop-idle-clips", partial(drop_idle_clips, feeds=problem.feeds))
        run_passes(floats, (*NORMALIZE, idle_clips, *CANONICALIZE))
        floats.context = context
        run_passes(floats, OPTIMIZE)
        calibration = _calibrate(problem, progress)
        before = floats.tensors[-1]
        rescalings = [
            Pass(name, partial(run, calibration=calibration)) for name, run in _RESCALINGS
        ]
        run_passes(floats, (*rescalings, *ARRANGE))
        if floats.tensors[-1] is not before:  # they have made new weights
            calibration = _calibrate(problem, progress)
        pins = resolve_pins(floats, types or {})
        wide = Precision.FLOAT32 if for_tflite else Precision.INT16
        protected = protect_outputs(floats, calibration, wide)
        pinned = {node: precision for node, (precision, _) in protected.items()}
        run_passes(
            floats,
            [Pass("limit-logits", partial(limit_logits, calibration=calibration, pinned=pinned))],
        )
        search = Search(problem, calibration, held_out, measures, goal, pinned | pins, progress)
        choices = None if plan is None else read_plan(plan, floats)
        if for_tflite:
            search.has_int16 = False
            check_fits_tflite(search.draft(choices.raised if choices else {}))
        if choices is None:
            result = trade_curves(search, search.run(list(pins)), trade)
            result = result if pins or for_tflite else search.or_source(result)
        else:
            result = search.follow(choices)
        reasons = {node: why for node, (_, why) in protected.items() if node not in pins}
        report = make_report(search, result, reasons)
    report["warnings"][:0] = warnings
    return result.graph, report


def _split(samples: Sequence[Sample], every: int, most: int) -> tuple[list[Sample], list[Sample]]:
    """Those to fit, and those that judge the result, which include what memory leaves over."""
    numbers = np.arange(len(samples))
    spare = np.delete(numbers, numbers[min(every // 2, len(samples) - 1) :: every])
    fitted = spare[np.linspace(0, len(spare) - 1, min(most, len(spare))).round().astype(int)]
    held_out = np.delete(numbers, fitted)
    return [samples[n] for n in fitted.tolist()], [samples[n] for n in held_out.tolist()]


def _calibrate(problem: Problem, progress: bool) -> Calibration:
    with progress_bar(progress, problem.model.node_count, "op", "calibrate") as bar:
        found = calibrate(problem.model, problem.feeds, problem.reference, bar.update)
    for x, given in zip(problem.model.inputs, problem.source.inputs, strict=True):
        if given.quantization and given.datatype.bits == 8:  # its bytes need no second rounding
            low, high = real_range(given.spec)
            found.histograms[x] = replace(found.histograms[x], low=low, high=high)
    return found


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
