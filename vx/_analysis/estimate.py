"""A model's time and memory on a board, with what is uncertain about them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from vx._core.program import Node, Program
from vx._npu.chips import Target
from vx._npu.schedule import schedule
from vx._npu.timing import Fit, Work, find_fit
from vx._npu.work import count_bytes, peak_activation_bytes, rough_work
from vx._passes.segments import Segment, split

_ERROR = 3
"""The factor that holds every published time. docs/latency.md has the comparison."""
_UNTESTED_ERROR = 2
"""A further factor, where no published time is like the model or the chip."""
_FEW_TIMES = 5


class Estimate(TypedDict):
    estimated_ms: float | None
    estimated_range_ms: list[float] | None
    frames_per_second: float | None
    estimate_notes: list[str]
    peak_memory_bytes: int | None


def segments_of(program: Program) -> list[Program]:
    return [part.program for part in split(program) if isinstance(part, Segment)]


def rough_layer_work(program: Program, target: Target) -> dict[str, Work]:
    """By the layer's name, from the schedule alone."""
    work: defaultdict[str, Work] = defaultdict(Work)
    if target.is_listed:
        for segment in segments_of(program):
            for job in schedule(segment, target).jobs:
                work[job.nodes[0].origin.layer] += rough_work(job, segment, target)
    return work


def milliseconds(work: Work, target: Target, is_rough: bool = True) -> float | None:
    fit = find_fit(target)
    return (fit.rough if is_rough else fit.listed).milliseconds(work) if fit else None


def rough_milliseconds(program: Program, target: Target) -> float | None:
    work = rough_layer_work(program, target).values()
    return milliseconds(sum(work, Work(runs=len(segments_of(program)))), target)


def rounded(number: float) -> str:
    """To two digits, which is all that an estimate is good for."""
    return f"{float(f'{number:.2g}'):,g}"


def estimate(
    program: Program,
    target: Target,
    work: Mapping[str, Work],
    on_cpu: Sequence[str],
    binary_bytes: int | None = None,
    *,
    is_rough: bool,
) -> Estimate:
    """`work` is by layer, and `on_cpu` names those that the driver computes on the CPU."""
    segments, fit = segments_of(program), find_fit(target)
    if not (fit and segments):
        note = f"vx has no figures for {target.name}" if segments else "No layer runs on the NPU"
        return no_estimate(f"{note}, so there is no estimate.")
    timing = fit.rough if is_rough else fit.listed
    ms = timing.milliseconds(sum(work.values(), Work(runs=len(segments))))
    floats = {node.origin.layer for node in program.nodes if _computes_floats(node)}
    in_floats = timing.milliseconds(sum((work.get(name, Work()) for name in floats), Work()))
    is_mostly_float = in_floats > ms / 2
    error = _ERROR * (_UNTESTED_ERROR if is_mostly_float or not fit.published_times else 1)
    constants = count_bytes(*(x for x in program.values() if x.data is not None))
    ends = count_bytes(*(x for part in segments for x in (*part.inputs, *part.outputs)))
    between = sum(map(peak_activation_bytes, segments))
    return {
        "estimated_ms": ms,
        "estimated_range_ms": [ms / error, ms * error],
        "frames_per_second": 1000 / ms,
        "estimate_notes": list(_notes(program, target, fit, on_cpu, is_mostly_float)),
        "peak_memory_bytes": (binary_bytes or constants) + ends + between,
    }


def no_estimate(reason: str) -> Estimate:
    return {
        "estimated_ms": None,
        "estimated_range_ms": None,
        "frames_per_second": None,
        "estimate_notes": [reason],
        "peak_memory_bytes": None,
    }


def _computes_floats(node: Node) -> bool:
    return all(x.spec.datatype.is_float for x in (*node.inputs[:1], *node.outputs) if x)


def _notes(
    program: Program, target: Target, fit: Fit, on_cpu: Sequence[str], is_mostly_float: bool
) -> Iterator[str]:
    if not fit.published_times:
        yield f"No time has been published for {target.name}, so it has the other chips' average."
    elif fit.published_times < _FEW_TIMES:
        yield f"The figures for {target.name} rest on only {fit.published_times} published times."
    if is_mostly_float:
        yield "Most of the time is float arithmetic, for which only two times have been published."
    if on_cpu:
        yield (
            f"It leaves out {len(on_cpu)} layer(s) that the driver computes on the CPU, which may "
            "take far longer than all the rest."
        )
    if on_host := {node.origin.layer for node in program.nodes if node.on_host}:
        yield f"It leaves out {len(on_host)} layer(s) that vx computes on the host."
