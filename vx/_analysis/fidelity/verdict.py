"""How near a quantized model comes to its source, on the simulator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypedDict

import numpy as np

from vx._analysis.fidelity.layer_errors import (
    EXACT_DB,
    MOST_PROBED,
    LayerError,
    Probes,
    decibels,
    energy,
    layer_errors,
)
from vx._analysis.fidelity.output_parts import find_parts, judged_tensors, matched_rows, sorted_axis
from vx._analysis.fidelity.tally import Tally, TaskScore
from vx._analysis.fidelity.tasks import Measure, token_mask
from vx._analysis.fidelity.tracer import Tracer
from vx._core.errors import GraphError, UnsupportedError
from vx._core.graph import Graph, metadata_of
from vx._core.ir import IR
from vx._core.tensor import Tensor
from vx._core.types import Array
from vx._data.samples import Sample, reencoded
from vx._passes.dequantize import as_graph, dequantized
from vx._progress import progress_bar

DEFAULT_GOAL = 10.0
"""In dB, for an output that has no task."""
_SCORE_STEP = 1 / 128
SILENT_SCORE = 4 * _SCORE_STEP
_SAME_INTEGERS = 0.9


class OutputError(TypedDict):
    output: str
    part: str | None
    """The class of op that computes this part, if the output joins several."""
    type: str
    snr_db: float
    dequantized_db: float | None
    """Against a quantized source run in float, and so without its own rounding noise."""
    largest: float | None
    same_top: float | None
    """For one vector, the share of samples with the same greatest entry. For integers, the share
    that is equal."""
    task: str | None
    """That which judges it in place of the decibels."""
    passed: bool


class Fidelity(TypedDict):
    target: str
    samples: int
    goal_db: float
    task: str | None
    tasks: list[TaskScore]
    outputs: list[OutputError]
    layers: list[LayerError]
    passed: bool
    notes: list[str]


def check_goal(goal: float | None) -> None:
    if goal is not None and not 0 < goal < EXACT_DB:
        raise UnsupportedError(
            f"the goal is {goal}; give a signal-to-noise ratio in dB, such as 20"
        )


def measure_fidelity(
    model: Graph,
    source: Graph,
    samples: Sequence[Sample],
    goal: float | None,
    measures: Sequence[Measure],
    progress: bool,
) -> Fidelity:
    """`samples` are as the source takes them. A `goal` in dB overrules the `measures`."""
    sources = [source]
    if any(y.quantization for op in source.operations for y in op.outputs):
        sources.append(as_graph(dequantized(source)))
    ours, theirs = Tracer(model), [Tracer(graph) for graph in sources]
    parts = [_pair_outputs(model, graph, source) for graph in sources]
    tallies = [[Tally(measure, ours, tracer) for tracer in theirs] for measure in measures]
    our_probes, their_probes = Probes(), Probes()
    with progress_bar(progress, len(samples), "sample", "check") as bar, np.errstate(all="ignore"):
        for sample in samples:
            for tracer in (ours, *theirs):
                tracer.run(tuple(map(reencoded, sample, source.inputs, tracer.graph.inputs)))
                (our_probes if tracer is ours else their_probes).add(tracer.values)
            for tracer, some in zip(theirs, parts, strict=True):
                for part in some:
                    part.add(ours.real(part.ours), tracer.real(part.theirs))
            for tally in chain(*tallies):
                tally.add(token_mask(sample))
            bar.update()
        outputs = [_row(goal or DEFAULT_GOAL, *same) for same in zip(*parts, strict=True)]
        best = [min(same, key=lambda tally: tally.loss) for same in tallies if same[0].has_counted]
        tasks = [tally.score(source) for tally in best]
        if goal is None:
            for tally, score in zip(best, tasks, strict=True):
                _judge_by_task(outputs, parts[0], tally.measure, score)
        layers = layer_errors(
            ours.lowered.program, our_probes, their_probes, metadata_of(model).rearranged
        )
    return {
        "target": model.context.target,
        "samples": len(samples),
        "goal_db": goal or DEFAULT_GOAL,
        "task": measures[0].task if measures else None,
        "tasks": tasks,
        "outputs": outputs,
        "layers": layers,
        "passed": all(row["passed"] for row in (*outputs, *(() if goal else tasks))),
        "notes": [
            f"On these samples the source's scores in {part.theirs.name!r} stay near 0, so they "
            "say little; add some with something to find."
            for part in parts[0]
            if part.is_silent
        ],
    }


def compare_layers(
    model: Graph, floats: Graph, source: Graph, samples: Sequence[Sample]
) -> list[LayerError]:
    """Against the very float model that it was built from, so that rewritten layers have rows."""
    tracers, probes = (Tracer(model), Tracer(floats)), (Probes(), Probes())
    for sample in samples[:MOST_PROBED]:
        for tracer, own in zip(tracers, probes, strict=True):
            tracer.run(tuple(map(reencoded, sample, source.inputs, tracer.graph.inputs)))
            own.add(tracer.values)
    return layer_errors(tracers[0].lowered.program, *probes, ())


def best_db(row: OutputError) -> float:
    return max(
        row["snr_db"], row["snr_db"] if row["dequantized_db"] is None else row["dequantized_db"]
    )


def severity(report: Fidelity, has_goal: bool) -> float:
    """The worst noise's variance, as a multiple of what passes."""
    found = [] if has_goal else [score["severity"] for score in report["tasks"]]
    for row in report["outputs"]:
        by_decibels = 10 ** ((report["goal_db"] - best_db(row)) / 10)
        if not row["task"] and (by_decibels <= 1 or not row["passed"]):
            found.append(by_decibels)
    return max([*found, float(not report["passed"])])


def verdict(report: Fidelity) -> str:
    chip, count = report["target"], report["samples"]
    by_decibels = [row for row in report["outputs"] if not row["task"]]
    failed = [row for row in report["outputs"] if not row["passed"]]
    remedy = (
        "Check how the samples are scaled, or let `vx quantize` raise layers with --goal or --type."
    )
    score = max(report["tasks"], key=lambda score: score["severity"], default=None)
    if score and report["passed"]:
        return f"On {chip}, every output passes. It {score['text']}, on {count} sample(s)."
    if score and not score["passed"] and not (failed and by_decibels == report["outputs"]):
        return (
            f"On {chip}, the result is too far from the source: it {score['text']}, on {count} "
            f"sample(s), where {score['least']:.0%} passes. {remedy}"
        )
    worst = min(failed or by_decibels, key=best_db)
    name = repr(worst["output"]) + (f" (its {worst['part']} part)" if worst["part"] else "")
    found = f"{best_db(worst):.1f} dB on {count} sample(s)"
    if not failed:
        return f"On {chip}, every output passes. The worst is {name}, with {found}."
    return (
        f"On {chip}, the output {name} is too far from the source's: {found}, where "
        f"{report['goal_db']:g} dB is the goal. {remedy}"
    )


@dataclass
class _Part:
    """The error of an output, or of the part that `mask` picks, summed over the samples."""

    ours: Tensor
    theirs: Tensor
    made_by: str
    mask: Array
    sorted_axis: int | None
    signal: float = 0
    noise: float = 0
    largest: float = 0
    peak: float = 0
    agreement: float = 0
    samples: int = 0

    def add(self, actual: Array, expected: Array) -> None:
        actual = matched_rows(actual.reshape(self.mask.shape), expected, self.sorted_axis)
        actual, expected = actual[self.mask], expected[self.mask]
        errors = np.where(actual == expected, 0, np.nan_to_num(abs(actual - expected), nan=np.inf))
        finite = expected[np.isfinite(expected)]
        self.signal += energy(finite)
        self.noise += float(errors @ errors)
        self.largest = max(self.largest, float(errors.max()))
        self.peak = max(self.peak, float(abs(finite).max(initial=0)))
        same_top = actual.argmax() == expected.argmax()
        self.agreement += float(np.mean(errors == 0) if self._is_integer else same_top)
        self.samples += 1

    @property
    def is_silent(self) -> bool:
        """Whether it holds scores, all of which are too low for any 8-bit model to show."""
        return self.made_by == "Sigmoid" and self.peak < SILENT_SCORE

    @property
    def is_ruined(self) -> bool:
        """Whether the error passes the signal. A task's measure sees nothing after the logits."""
        return self.made_by != "Sigmoid" and self.noise > self.signal

    @property
    def _is_integer(self) -> bool:
        return not (self.theirs.datatype.is_float or self.theirs.quantization)

    def row(self, goal: float) -> OutputError:
        snr, same = decibels(self.signal, self.noise), self.agreement / self.samples
        passed = same >= _SAME_INTEGERS if self._is_integer else snr >= goal
        if self.is_silent and self.largest <= 2 * _SCORE_STEP:
            passed |= not self.ours.quantization or self.ours.spec.scale <= _SCORE_STEP
        is_vector = 1 < self.mask.size == max(self.mask.shape, default=1) and self.mask.all()
        return {
            "output": self.theirs.name,
            "part": None if self.mask.all() else self.made_by,
            "type": self.ours.datatype.value,
            "snr_db": snr,
            "dequantized_db": None,
            "largest": self.largest if math.isfinite(self.largest) else None,
            "same_top": same if is_vector or self._is_integer else None,
            "task": None,
            "passed": passed,
        }


def _row(goal: float, part: _Part, in_float: _Part | None = None) -> OutputError:
    row = part.row(goal)
    if in_float:
        other = in_float.row(goal)
        row["dequantized_db"], row["passed"] = other["snr_db"], row["passed"] or other["passed"]
    return row


def _judge_by_task(
    rows: Sequence[OutputError], parts: Sequence[_Part], measure: Measure, score: TaskScore
) -> None:
    for row, part in zip(rows, parts, strict=True):
        if row["output"] in score["outputs"] and measure.replaces_decibels(part.made_by):
            row["task"] = score["task"]
            row["passed"] = score["passed"] and not part.is_ruined


def _pair_outputs(model: Graph, other: Graph, source: Graph) -> list[_Part]:
    """`other` is `source`, which says what the parts are, or its dequantized form."""
    for side in ("inputs", "outputs"):
        ours, theirs = ([x.spec.array_shape for x in getattr(g, side)] for g in (model, source))
        if ours != theirs:
            raise GraphError(
                f"the model's {side} have the shapes {ours}, and the source's {theirs}; give the "
                "model that it was quantized from, cut or reshaped to match"
            )
    judged = []
    for graph in (model, other, source):
        ir, copies = IR.from_graph(graph)
        originals = {copy: tensor for tensor, copy in copies.items()}
        judged.append([originals[y] for y in judged_tensors(ir)])
    if [y.spec.size for y in judged[0]] != [y.spec.size for y in judged[2]]:
        raise GraphError("only one of the two models ends in a host op; cut both before it")
    return [
        _Part(ours, theirs, made_by, mask, sorted_axis(copies[split], ir))
        for ours, theirs, split in zip(*judged, strict=True)
        for made_by, mask in find_parts(copies[split], ir).items()
    ]
