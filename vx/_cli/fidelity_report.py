"""A quantized model's errors against its source, for the terminal and as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vx._cli.page import escape, render, shortened
from vx._cli.table import print_table
from vx._core.files import atomic_write
from vx._core.text import printable

if TYPE_CHECKING:
    from vx._analysis.fidelity.verdict import Fidelity

_LAYER_HEADINGS = ("layer", "op", "type", ">dB", "tensor")
_OUTPUT_HEADINGS = (
    "",
    "output",
    "part",
    "type",
    ">dB",
    ">dequantized",
    ">largest error",
    ">same top",
)
_LEGEND = (
    "dB is the signal-to-noise ratio against the source: each 6 dB halves the error. A quantized "
    "source is also run dequantized, without its own noise, and either figure can pass."
)
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 940, 30, 260
_HIGHEST_DB = 60


def print_fidelity(report: Fidelity, remarks: Sequence[str] = ()) -> None:
    print_table(_LAYER_HEADINGS, _layer_rows(report))
    print()
    print_table(_OUTPUT_HEADINGS, _output_rows(report))
    print()
    for line in (_LEGEND, *remarks, *report["notes"], _verdict(report)):
        print(printable(line))


def write_page(path: Path, report: Fidelity, title: str, remarks: Sequence[str] = ()) -> None:
    notes = "".join(f"<p>{escape(line)}</p>" for line in (_LEGEND, *remarks, *report["notes"]))
    body = f"""<p><strong>{escape(_verdict(report))}</strong></p>
{_table(_OUTPUT_HEADINGS, _output_rows(report))}
{notes}
<svg viewBox="0 0 960 300" role="img" aria-label="The signal-to-noise ratio of each layer">
{"".join(_plot(report))}
</svg>
{_table(_LAYER_HEADINGS, _layer_rows(report))}"""
    with atomic_write(path) as file:
        file.write(render(title, body).encode())


def _verdict(report: Fidelity) -> str:
    from vx._analysis.fidelity.verdict import verdict  # late, so that `vx --help` stays quick

    return verdict(report)


def _layer_rows(report: Fidelity) -> Iterator[list[str]]:
    for row in report["layers"]:
        yield [row["layer"], row["op"], row["type"], f"{row['snr_db']:.1f}", row["tensor"]]


def _output_rows(report: Fidelity) -> Iterator[list[str]]:
    for row in report["outputs"]:
        yield [
            "" if row["passed"] else "FAIL",
            row["output"],
            row["part"] or "",
            row["type"],
            f"{row['snr_db']:.1f}",
            "" if row["dequantized_db"] is None else f"{row['dequantized_db']:.1f}",
            "inf" if row["largest"] is None else f"{row['largest']:.3g}",
            "" if row["same_top"] is None else f"{row['same_top']:.0%}",
        ]


def _table(headings: Sequence[str], rows: Iterator[list[str]]) -> str:
    styles = [
        ' class="number"' if heading.startswith(">") else ' class="name"' * (heading == "tensor")
        for heading in headings
    ]

    def line(tag: str, cells: Sequence[str]) -> str:
        mark = ' class="failed"' * (not headings[0] and cells[0] == "FAIL")
        pairs = zip(styles, cells, strict=True)
        return (
            f"<tr{mark}>{''.join(f'<{tag}{s}>{shortened(cell)}</{tag}>' for s, cell in pairs)}</tr>"
        )

    lines = [line("th", [heading.removeprefix(">") for heading in headings])]
    return "\n".join(["<table>", *lines, *(line("td", row) for row in rows), "</table>"])


def _plot(report: Fidelity) -> Iterator[str]:
    layers = report["layers"]

    def y_of(decibels: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min(max(decibels / _HIGHEST_DB, 0), 1), 1)

    for decibels in (*range(0, _HIGHEST_DB + 1, 10), report["goal_db"]):
        y, style = y_of(decibels), "tolerance" * (decibels is report["goal_db"])
        yield f'<line class="{style}" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{decibels:g}</text>'
    yield f'<text x="{_LEFT}" y="14">dB after each layer; the outputs\' goal is dashed</text>'
    yield f'<text x="500" y="{_BOTTOM + 24}" text-anchor="middle">layers, in running order</text>'
    points = [
        (round(_LEFT + (_RIGHT - _LEFT) * (number + 0.5) / len(layers), 1), y_of(row["snr_db"]))
        for number, row in enumerate(layers)
    ]
    yield f'<g class="isolated"><polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>'
    for row, (x, y) in zip(layers, points, strict=True):
        hint = escape(f"{row['layer']}, {row['op']}: {row['snr_db']:.1f} dB")
        yield f'<circle cx="{x}" cy="{y}" r="3"><title>{hint}</title></circle>'
    yield "</g>"
