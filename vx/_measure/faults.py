"""Run a workaround's example, with the workaround and without."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

import vx
from vx._backend import SIMULATOR
from vx._context import with_settings
from vx._core.types import Array
from vx._passes.workarounds.example import Example
from vx._passes.workarounds.registry import Workaround

HANG_SECONDS = 150
"""Longer than the slowest shader takes to compile on a busy machine."""


@contextmanager
def example_graph(
    entry: Workaround, context: vx.Context, disabled: bool = False
) -> Iterator[tuple[vx.Graph, list[Array]]]:
    off = frozenset([entry.id] * disabled)
    context = with_settings(context, isolate=True, timeout=HANG_SECONDS, disabled_workarounds=off)
    with context.create_graph() as graph:
        example = Example(graph)
        example.output(entry.example(example))
        yield graph, example.feeds


def run_example(
    entry: Workaround, context: vx.Context, disabled: bool = False
) -> tuple[Sequence[vx.Tensor], Sequence[Array]]:
    with example_graph(entry, context, disabled) as (graph, feeds):
        return graph.outputs, graph(*feeds)


def find_difference(entry: Workaround, context: vx.Context, results: Sequence[Array]) -> str:
    """How `results` differ from the simulator's with the workaround, or an empty string."""
    for y, expected, result in zip(
        *run_example(entry, with_settings(context, SIMULATOR)), results, strict=True
    ):
        if y.datatype.is_float:
            allowed = (2e-3 if y.datatype.bits == 16 else 1e-4) * np.abs(expected).max()
        else:
            allowed = 1 if y.quantization and entry.symptom != "bits" else 0
        gaps = np.abs(result.astype(np.float64) - expected)
        if not (gaps <= allowed).all():
            return f"{np.sum(~(gaps <= allowed))} of {gaps.size} are off, by up to {gaps.max():g}"
    return ""


def find_fault(entry: Workaround, context: vx.Context, disabled: bool) -> str:
    """What goes wrong on the driver, or an empty string. A refusal by vx is no fault: it raises."""
    try:
        if entry.symptom == "binary" and not _fits_a_binary(entry, context, disabled):
            return "it fits no binary"
        _, results = run_example(entry, context, disabled)
    except vx.DriverError as error:
        return str(error).splitlines()[0]
    return find_difference(entry, context, results)


def _fits_a_binary(entry: Workaround, context: vx.Context, disabled: bool) -> bool:
    with example_graph(entry, context, disabled) as (graph, _):
        graph.exactness()  # a refusal of the graph itself must not count
        try:
            return bool(graph.compile_to_binary())
        except vx.UnsupportedError:
            return False
