"""`vx.profile`: where the driver puts each layer, and what that costs on a board."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import TypedDict, Unpack

import numpy as np

from vx._analysis.advice import Advice, advise
from vx._analysis.estimate import Estimate, estimate, milliseconds, rough_layer_work, segments_of
from vx._analysis.jobs.logged_work import work_of
from vx._analysis.jobs.matching import Match, match_jobs
from vx._analysis.layers import Layer, LayerName, find_layers
from vx._analysis.models import ModelOptions, open_graph, refuse_binary
from vx._backend import DRIVER, Options, options_of
from vx._core.files import PathLike
from vx._core.graph import Graph
from vx._core.program import Program
from vx._data.inputs import random_input
from vx._npu.chips import Target
from vx._npu.timing import Work
from vx._passes.pipeline import lower
from vx._progress import waiting
from vx.ffi.interface import (
    CPU,
    Listing,
    LoggedJob,
    MeasuredTime,
    is_board,
    list_jobs,
    time_program,
)

_WORST = 5
_UNKNOWN = "unknown"
_NO_LAYER = "\0"
"""In place of a layer's name, for stray jobs."""


class Prediction(TypedDict):
    cycles: int | None
    read_bytes: int | None
    written_bytes: int | None


class LayerProfile(LayerName):
    macs: int
    engines: list[str]
    predicted: Prediction
    certain: bool
    estimated_ms: float | None
    measured_ms: float | None


class Profile(Estimate):
    target: str
    layers: list[LayerProfile]
    predicted: Prediction
    engines: dict[str, Prediction]
    worst: list[str]
    measured_ms: float | None
    measured_on: str | None
    """Either "board", or "emulator" for a host that has none."""
    unattributed_ms: float | None
    binary_bytes: int | None
    savings: list[Advice]


def profile(
    model: PathLike | Graph,
    *,
    progress: bool = False,
    **opening: Unpack[ModelOptions],
) -> Profile:
    """Estimate the time on a board, of the model and of each layer, from the driver's compiler.

    On a board, or with a host, they are also timed. The other keywords are as for `vx.inspect`.
    The result is what `vx profile --json` prints.
    """
    graph = open_graph(model, DRIVER, **opening)
    program, options = lower(graph).program, options_of(graph)
    refuse_binary(program)
    chip, segments, layers = options.target, segments_of(program), find_layers(program)
    listings: list[Listing] = []
    timings: list[MeasuredTime] = []
    place = "board" if is_board(options) else "emulator" if options.host else None
    with waiting("The driver is compiling") if progress else nullcontext():
        for segment in segments:
            listings.append(list_jobs(options, segment, True))
            timings += [_time(segment, options)] if place else []
    matches = _Matches(segments, listings, timings, chip)
    rows = [matches.describe(layer) for layer in layers]
    jobs = [job for listing in listings for job in listing.jobs]
    sizes = [listing.binary_bytes or 0 for listing in listings]
    binary_bytes = sum(sizes) if sizes and all(sizes) else None
    on_cpu = [row["layer"] for row in rows if CPU in row["engines"]]
    # A board's driver may be built to list nothing.
    work = matches.work if jobs else rough_layer_work(program, chip)
    return {
        "target": chip.name,
        "layers": rows,
        "predicted": _total(jobs),
        "engines": {
            engine: _total([job for job in jobs if job.engine == engine])
            for engine in sorted({job.engine for job in jobs})
        },
        "worst": [row["layer"] for row in sorted(filter(_cost, rows), key=_cost)[::-1][:_WORST]],
        "measured_ms": sum(timing.milliseconds for timing in timings) if place else None,
        "measured_on": place,
        **estimate(program, chip, work, on_cpu, binary_bytes, is_rough=not jobs),
        "unattributed_ms": milliseconds(matches.work[_NO_LAYER], chip, is_rough=False),
        "binary_bytes": binary_bytes,
        "savings": advise(model, program, layers, chip, work, is_rough=not jobs),
    }


def _cost(row: LayerProfile) -> float:
    return row["estimated_ms"] or row["predicted"]["cycles"] or 0


class _Matches:
    """The driver's jobs and their work, by the name of the layer that they serve."""

    def __init__(
        self,
        segments: Sequence[Program],
        listings: Sequence[Listing],
        timings: Sequence[MeasuredTime],
        chip: Target,
    ) -> None:
        self._chip = chip
        self._matches: defaultdict[str, list[Match]] = defaultdict(list)
        self.work: defaultdict[str, Work] = defaultdict(Work)
        self._measured: defaultdict[str, list[float]] = defaultdict(list)
        for index, (segment, listing) in enumerate(zip(segments, listings, strict=True)):
            times = timings[index].jobs if timings else {}
            for match in match_jobs(segment, chip, listing.jobs):
                name = _NO_LAYER if match.is_stray else match.node.origin.layer
                self._matches[name].append(match)
                numbers = (str(job.number) for job in match.jobs)
                self._measured[name] += [times[n] for n in numbers if n in times]
                self.work[name] += work_of(match, chip) if chip.is_listed else Work()

    def describe(self, layer: Layer) -> LayerProfile:
        matches = self._matches[layer.name]
        jobs = [job for match in matches for job in match.jobs]
        engines = list(dict.fromkeys(job.engine for job in jobs))
        # A product is never free, so its job went to another layer, or to none.
        is_unknown = bool(layer.macs) and all(match.is_extra for match in matches)
        engines += [_UNKNOWN] * is_unknown + ["host"] * any(node.on_host for node in layer.nodes)
        is_timed = {CPU, _UNKNOWN, "host"}.isdisjoint(engines)
        return {
            **layer.heading,
            "macs": layer.macs,
            "engines": engines,
            "predicted": _total(jobs),
            "certain": not is_unknown and all(match.certain for match in matches),
            "estimated_ms": milliseconds(self.work[layer.name], self._chip, False)
            if is_timed
            else None,
            "measured_ms": sum(times) if (times := self._measured[layer.name]) else None,
        }


def _total(jobs: Sequence[LoggedJob]) -> Prediction:
    def add(figures: Iterable[int | None]) -> int | None:
        given = [figure for figure in figures if figure is not None]
        return sum(given) if given else None

    return {
        "cycles": add(job.cycles for job in jobs),
        "read_bytes": add(job.read_bytes for job in jobs),
        "written_bytes": add(job.written_bytes for job in jobs),
    }


def _time(program: Program, options: Options) -> MeasuredTime:
    generator = np.random.default_rng(0)
    return time_program(options, program, [random_input(x.spec, generator) for x in program.inputs])
