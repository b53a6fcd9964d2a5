"""`vx quantize`: make a model fast and accurate on one chip."""

import argparse
import itertools
import json
import os
import sys
from pathlib import Path

import vx
from vx._cli.common import (
    Commands,
    add_command,
    add_image_options,
    add_model_options,
    check_output,
    loading_options,
    picture_options,
    print_json,
)
from vx._cli.fidelity_report import print_fidelity, write_page
from vx._cli.vision import add_camera_options, add_family_options, with_given_camera
from vx._core.files import atomic_write
from vx._core.text import printable


def register(commands: Commands) -> None:
    parser = add_command(commands, "quantize", quantize)
    add_model_options(parser, backend=False)
    parser.add_argument(
        "samples", type=Path, nargs="+", metavar="SAMPLES", help="pictures, .npy files or a folder"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .vx or .tflite file")
    add_image_options(parser)
    parser.add_argument("--labels", type=Path, help="class names, one a line, for the file to keep")
    add_family_options(parser)
    parser.add_argument(
        "--goal",
        type=float,
        metavar="DB",
        help="the signal-to-noise ratio to give each output (default: judge by the task)",
    )
    parser.add_argument(
        "--type",
        action="append",
        type=_pin,
        default=[],
        dest="types",
        metavar="LAYER=TYPE",
        help="pin a layer to uint8, int16, float16 or float32; * matches any text",
    )
    parser.add_argument(
        "--trade",
        choices=("none", "some", "more"),
        default="some",
        help="how much spare accuracy to spend on making clamps of curves such as SiLU",
    )
    parser.add_argument("--plan", type=Path, help="apply these types and ranges, with no search")
    parser.add_argument(
        "--save-plan", type=Path, metavar="PLAN", help="write those chosen, as JSON"
    )
    add_camera_options(parser)
    parser.add_argument("--html", type=Path, help="also write the report as a page")


def quantize(arguments: argparse.Namespace) -> int:
    """Quantize a model for the NPU, from a few dozen unlabelled samples, and check the result."""
    from vx._formats.save import check_format  # late, so that `vx --help` stays quick

    sources = [arguments.model, *arguments.samples, arguments.labels, arguments.plan]
    check_output(arguments.output, sources)
    check_format(arguments.output)
    written = [arguments.output]
    for path in filter(None, (arguments.html, arguments.save_plan)):
        check_output(path, [*sources, *written])
        written.append(path)
    graph, report = vx.quantize_with_report(
        arguments.model,
        arguments.samples,
        **picture_options(arguments),
        labels=arguments.labels,
        family=arguments.family,
        anchors=arguments.anchors,
        goal=arguments.goal,
        types=dict(arguments.types),
        trade=arguments.trade,
        plan=arguments.plan,
        for_tflite=(is_tflite := arguments.output.suffix.lower() == ".tflite"),
        progress=True,
        **loading_options(arguments),
    )
    path = arguments.output if report["passed"] else _unused_name(arguments.output)
    with_given_camera(arguments, graph).save(path)
    if path != arguments.output:
        spared = (
            f"The result fails its check, so it is in {path}, and {arguments.output} is as it was."
        )
        print(printable(spared), file=sys.stderr)
    if arguments.save_plan:
        with atomic_write(arguments.save_plan) as file:
            file.write(json.dumps(report["plan"], indent=1).encode())
    total = sum(report["macs"].values())
    shares = ", ".join(f"{n / total:.1%} in {kind}" for kind, n in report["macs"].items())
    remarks = [
        *(
            f"The input {x['name']!r} is {x['type']}, with scale {x['scale']:.6g} and zero point "
            f"{x['zero_point']}."
            for x in report["inputs"]
            if not arguments.camera
        ),
        f"{path} was fitted to {report['fitted_samples']} sample(s). It has "
        f"{report['conversions']} conversion(s), and {total:,} MACs{shares and f': {shares}'}.",
        f"It takes an estimated {report['estimated_ms'] or 0:.3g} ms, which `vx profile` refines.",
        *(
            f"`Detector` decodes its head on the host, which leaves the NPU {ms:.3g} ms."
            for ms in filter(None, [report["detector_ms"]])
        ),
        *report["warnings"],
    ]
    if is_tflite and report["raised"]:
        remarks.append("A .tflite holds no int16. A .vx file would use that in place of float32.")
    if arguments.json:
        print_json({"path": str(path), **report})
    else:
        print_fidelity(report, remarks)
    if arguments.html:
        write_page(arguments.html, report, f"{path.name} against its source", remarks)
    return 0 if report["passed"] else 1


def _unused_name(path: Path) -> Path:
    """`path` if that is free, or else a name beside it."""
    others = (path.with_stem(f"{path.stem}.failed{n if n > 1 else ''}") for n in itertools.count(1))
    return next(name for name in itertools.chain([path], others) if not os.path.lexists(name))


def _pin(text: str) -> tuple[str, str]:
    name, _, datatype = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form LAYER=int16")
    return name, datatype
