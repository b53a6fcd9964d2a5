"""`vx compare`: hold the simulator against another implementation."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vx
from vx._backend import DRIVER, SIMULATOR
from vx._cli.common import (
    Commands,
    add_command,
    add_host_option,
    add_image_options,
    add_model_options,
    check_output,
    context_of,
    load_model,
    picture_options,
    print_json,
    read_given_inputs,
    source_options,
)
from vx._cli.comparison_page import FIGURES, figures, remarks, render_page, verdict
from vx._cli.fidelity_report import print_fidelity, write_page
from vx._cli.table import print_table
from vx._core.files import atomic_write
from vx._core.text import printable

if TYPE_CHECKING:
    from vx._analysis.compare.implementations import Comparison

_IMPLEMENTATIONS = ("tflite", "onnxruntime", "driver")


def register(commands: Commands) -> None:
    parser = add_command(commands, "compare", compare)
    add_model_options(parser, backend=False)
    add_host_option(parser)
    inputs = parser.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="an image or .npy; default: noise"
    )
    # With nargs="*", argparse would refuse files that come after an option.
    inputs.required, inputs.default = False, []
    parser.add_argument(
        "--against",
        required=True,
        metavar="|".join((*_IMPLEMENTATIONS, "SOURCE_MODEL")),
        help="another implementation, or the model that this one was quantized from",
    )
    parser.add_argument(
        "--goal", type=float, metavar="DB", help="against a model, what each output needs (10)"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        help="the steps that a layer may be off (default: 1; against the driver, 0 if exact)",
    )
    add_image_options(parser)
    parser.add_argument("--html", type=Path, help="also write a page with a plot")


def compare(arguments: argparse.Namespace) -> int:
    """Find the layer at which the simulator parts from TFLite, ONNX Runtime or the driver, or a
    quantized model from its source."""
    if arguments.host and arguments.against != "driver":
        raise vx.Error("--host says where the driver runs; give --against driver, or no host")
    arguments.backend = DRIVER if arguments.against == DRIVER else SIMULATOR
    if arguments.against not in _IMPLEMENTATIONS:
        return _compare_with_source(arguments)
    if arguments.html:
        check_output(arguments.html, [arguments.model, *arguments.inputs])
    inputs = None
    if arguments.inputs:
        with load_model(arguments) as model:
            inputs = read_given_inputs(arguments, model)
    report = vx.compare(
        arguments.model,
        inputs,
        against=arguments.against,
        **_options(arguments),
    )
    (print_json if arguments.json else _print_report)(report)
    if arguments.html:
        with atomic_write(arguments.html) as file:
            file.write(render_page(report, arguments.model.name).encode())
    return 0 if report["first_failure"] is None else 1


def _compare_with_source(arguments: argparse.Namespace) -> int:
    source = Path(arguments.against)
    if arguments.html:
        check_output(arguments.html, [arguments.model, source, *arguments.inputs])
    report = vx.compare(
        arguments.model,
        against=source,
        samples=arguments.inputs or None,
        **picture_options(arguments),
        **_options(arguments),
    )
    (print_json if arguments.json else print_fidelity)(report)
    if arguments.html:
        write_page(arguments.html, report, f"{arguments.model.name} against {source.name}")
    return 0 if report["passed"] else 1


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("tolerance", "goal", "cut_inputs", "cut_outputs")
    given = {name: getattr(arguments, name) for name in names}
    return given | {
        **source_options(arguments),
        "progress": True,
        "context": context_of(arguments),
    }


def _print_report(report: Comparison) -> None:
    errors = [
        f">{heading}" for kind in ("isolated", "cumulative") for heading in (kind, *FIGURES[1:])
    ]
    rows = (
        [
            "" if layer["passed"] else "FAIL",
            layer["layer"] + (f" (+{len(layer['includes'])})" if layer["includes"] else ""),
            layer["op"],
            *figures(layer),
            layer["tensor"],
        ]
        for layer in report["layers"]
    )
    print_table(["", "layer", "op", *errors, "tensor"], rows)
    print("\nErrors are in steps. (+n) counts earlier layers that have no row of their own.")
    for line in (*remarks(report), verdict(report)):
        print(printable(line))
