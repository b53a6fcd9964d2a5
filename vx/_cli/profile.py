"""`vx profile`: what the driver's compiler makes of a model."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import vx
from vx._backend import DRIVER
from vx._cli.common import (
    Commands,
    add_command,
    add_host_option,
    add_model_options,
    loading_options,
    print_json,
)
from vx._cli.estimate import layer_time, megabytes, print_advice, print_estimate
from vx._cli.table import count, print_table

if TYPE_CHECKING:
    from vx._analysis.profiling import LayerProfile, Prediction, Profile

_FIGURES = (">cycles*", ">share*", ">bytes read*", ">bytes written*")


def register(commands: Commands) -> None:
    parser = add_command(commands, "profile", profile)
    add_model_options(parser, backend=False)
    add_host_option(parser)


def profile(arguments: argparse.Namespace) -> int:
    """Estimate the milliseconds on a board, for the model and for each layer."""
    report = vx.profile(arguments.model, progress=True, **loading_options(arguments, DRIVER))
    (print_json if arguments.json else _print_report)(report)
    return 0


def _print_report(report: Profile) -> None:
    def figures(predicted: Prediction) -> list[str]:
        cycles, total = predicted["cycles"], report["predicted"]["cycles"]
        share = f"{cycles / total:.1%}" if total and cycles is not None else ""
        return [
            count(cycles),
            share,
            count(predicted["read_bytes"]),
            count(predicted["written_bytes"]),
        ]

    is_measured = report["measured_ms"] is not None

    def row(layer: LayerProfile) -> list[str]:
        engines = "+".join(layer["engines"]) + ("" if layer["certain"] else " ?")
        macs = count(layer["macs"] or None)
        ms, total = layer["estimated_ms"], report["estimated_ms"]
        time = [layer_time(ms), f"{ms / total:.1%}" if ms and total else ""]
        time += [layer_time(layer["measured_ms"])] * is_measured
        cycles, _, *sizes = figures(layer["predicted"])
        return [layer["layer"], layer["op"], macs, engines, *time, cycles, *sizes]

    headings = [
        "op",
        ">MACs",
        "engine",
        ">ms",
        ">share",
        *[">measured"] * is_measured,
        _FIGURES[0],
        *_FIGURES[2:],
    ]
    print_table(["layer", *headings], map(row, report["layers"]))
    if report["worst"]:
        layers = {layer["layer"]: layer for layer in report["layers"]}
        print()
        print_table(["worst layers", *headings], (row(layers[name]) for name in report["worst"]))
    print()
    totals = {**report["engines"], "total": report["predicted"]}
    print_table([report["target"], *_FIGURES], ([name, *figures(p)] for name, p in totals.items()))
    print("\n* Predicted by the vendor's compiler, not measured. A blank is a figure it omits.")
    if not report["engines"]:
        print("This driver lists no jobs; profile on the emulator, which `vx sdk install` fetches.")
    if not all(layer["certain"] for layer in report["layers"]):
        print("? The driver does not say which layer a job serves, and this match is doubtful.")
    if unattributed := report["unattributed_ms"]:
        print(f"{unattributed:.3f} ms are in jobs that fit no layer.")
    print()
    print_estimate(f"Estimate for {report['target']}", report)
    size = report["binary_bytes"]
    print(f"Network binary: {megabytes(size) if size else 'the driver cannot write one'}")
    if report["measured_ms"] is not None:
        caveat = ", which says nothing of a board" * (report["measured_on"] != "board")
        place, ms = report["measured_on"], report["measured_ms"]
        print(f"Measured on the {place}: {ms:.3f} ms a run{caveat}.")
    print_advice(report["savings"])
