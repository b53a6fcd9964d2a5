"""The lines on time, memory and advice, which `vx inspect` and `vx profile` share."""

from collections.abc import Sequence

from vx._analysis.advice import Advice
from vx._analysis.estimate import Estimate, rounded
from vx._core.text import printable


def print_estimate(heading: str, report: Estimate) -> None:
    ms, band, rate = (
        report["estimated_ms"],
        report["estimated_range_ms"],
        report["frames_per_second"],
    )
    if ms and band and rate:
        low, high = map(rounded, band)
        print(f"{heading}: {rounded(ms)} ms ({low} to {high}), or {rounded(rate)} frames a second")
    for note in report["estimate_notes"]:
        print(f"  {note}")
    if memory := report["peak_memory_bytes"]:
        print(f"Peak memory: about {megabytes(memory)}")


def print_advice(savings: Sequence[Advice]) -> None:
    for advice in savings:
        print(f"\nAdvice: {printable(advice['text'])}")


def megabytes(size: int) -> str:
    return f"{rounded(size / 1e6)} MB"


def layer_time(ms: float | None) -> str:
    """Blank for a layer that costs nothing."""
    return "unknown" if ms is None else f"{ms:.3f}" if ms else ""
