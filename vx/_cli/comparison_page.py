"""A comparison as one HTML page."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from vx._cli.page import escape, render, shortened

if TYPE_CHECKING:
    from vx._analysis.compare.implementations import Comparison, LayerComparison

FIGURES = ("largest", "differ", "cosine")
_KINDS: tuple[Literal["isolated", "cumulative"], ...] = ("isolated", "cumulative")
_MOST_NAMED = 5
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 940, 30, 260


def figures(layer: LayerComparison) -> list[str]:
    """`FIGURES` for the isolated error, then for the cumulative one."""
    return [
        text
        for error in (layer[kind] for kind in _KINDS)
        for text in (_steps(error["largest"]), f"{error['share']:.2%}", f"{error['cosine']:.6f}")
    ]


def remarks(report: Comparison) -> list[str]:
    """The notes, and a sentence for each surprise."""
    from vx._analysis.jobs.surprises import describe  # late, so that `vx --help` stays quick

    return [*report["notes"], *map(describe, report["surprises"])]


def verdict(report: Comparison) -> str:
    limit = f"{report['tolerance']:g} step(s) of {report['against']}"
    if any(layer["strict"] for layer in report["layers"]):
        limit += ", or 0 where claimed exact"
    failed = [layer for layer in report["layers"] if not layer["passed"]]
    if not failed:
        return f"On {report['target']}, every layer is within {limit}."
    first = failed[0]
    names = first["includes"]
    listed = names if len(names) <= _MOST_NAMED else [names[0], "...", names[-1]]
    others = f" Its row includes {', '.join(listed)}." if names else ""
    return (
        f"On {report['target']}, {len(failed)} layer(s) are not within {limit}. The first is "
        f"{first['layer']}, {first['op']}, which writes {first['tensor']}.{others}"
    )


def render_page(report: Comparison, model: str) -> str:
    notes = "".join(f"<p>{escape(note)}</p>" for note in remarks(report))
    figure_headings = "".join(f'<th class="number">{name}</th>' for name in FIGURES)
    rows = "\n".join(_row(*entry) for entry in enumerate(report["layers"]))
    body = f"""<p><strong>{escape(verdict(report))}</strong></p>
{notes}
<svg viewBox="0 0 960 300" role="img" aria-label="The largest error of each layer">
{"".join(_plot(report))}
</svg>
<p>The isolated error is a layer's own, given the same inputs on both sides. The cumulative error
is what has built up since the model's inputs.</p>
<table>
<tr><th colspan="3"></th><th colspan="3" class="number isolated">isolated</th>
<th colspan="3" class="number cumulative">cumulative</th><th></th></tr>
<tr><th class="number">row</th><th>layer</th><th>op</th>{figure_headings * 2}<th>tensor</th></tr>
{rows}
</table>"""
    return render(f"{model}: the simulator against {report['against']}", body)


def _row(number: int, layer: LayerComparison) -> str:
    includes = f"<br><small>with {', '.join(map(shortened, layer['includes']))}</small>"
    cells = "".join(f'<td class="number">{figure}</td>' for figure in figures(layer))
    return (
        f'<tr id="row{number}"{_mark(layer["passed"])}><td class="number">{number}</td>'
        f"<td>{shortened(layer['layer'])}{includes if layer['includes'] else ''}</td>"
        f"<td>{escape(layer['op'])}</td>{cells}"
        f'<td class="name">{shortened(layer["tensor"])}</td></tr>'
    )


def _plot(report: Comparison) -> Iterator[str]:
    """The scale is logarithmic above one step and keeps 0, so that 1 and 200 both show."""
    layers = report["layers"]
    errors = [layer[kind]["largest"] or 0 for layer in layers for kind in _KINDS]
    octaves = math.ceil(math.log2(max(2, report["tolerance"], *errors)))

    def x_of(row: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (row + 0.5) / len(layers), 1)

    def y_of(steps: float | None) -> float:
        height = 1 if steps is None else math.log1p(steps) / math.log1p(2**octaves)
        return round(_BOTTOM - (_BOTTOM - _TOP) * height, 1)

    def rule(steps: float, style: str = "") -> str:
        y = y_of(steps)
        return f'<line class="{style}" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'

    for steps in (0, *(2**n for n in range(0, octaves + 1, octaves // 9 + 1))):
        yield rule(steps)
        yield f'<text x="{_LEFT - 8}" y="{y_of(steps) + 4}" text-anchor="end">{steps:g}</text>'
    yield rule(report["tolerance"], "tolerance")
    for row in range(0, len(layers), len(layers) // 20 + 1):
        yield f'<text x="{x_of(row)}" y="{_BOTTOM + 18}" text-anchor="middle">{row}</text>'
    yield f'<text x="{_LEFT}" y="14">largest error in steps; the tolerance is dashed</text>'
    yield f'<text x="500" y="{_BOTTOM + 36}" text-anchor="middle">row, in running order</text>'
    for place, kind in enumerate(reversed(_KINDS)):
        points = [(x_of(row), y_of(layer[kind]["largest"])) for row, layer in enumerate(layers)]
        yield f'<g class="{kind}"><text x="{_RIGHT - 90 * (place + 1)}" y="14">● {kind}</text>'
        yield f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>'
        for row, (layer, (x, y)) in enumerate(zip(layers, points, strict=True)):
            mark = _mark(layer["passed"] or kind == "cumulative")
            hint = escape(f"{layer['layer']}, {layer['op']}: {_steps(layer[kind]['largest'])}")
            dot = f'<circle{mark} cx="{x}" cy="{y}" r="3"><title>{hint}</title></circle>'
            yield f'<a href="#row{row}">{dot}</a>'
        yield "</g>"


def _mark(passed: bool) -> str:
    return "" if passed else ' class="failed"'


def _steps(steps: float | None) -> str:
    if steps is None:
        return "inf"
    return f"{steps:.3f}".rstrip("0").rstrip(".") if steps < 1e6 else f"{steps:.2g}"
