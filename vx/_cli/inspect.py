"""`vx inspect`: describe a model."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import vx
from vx._backend import SIMULATOR
from vx._cli.common import Commands, add_command, add_model_options, loading_options, print_json
from vx._cli.estimate import layer_time, print_advice, print_estimate
from vx._cli.table import clip, count, print_table
from vx._cli.vision import as_options
from vx._core.text import printable

if TYPE_CHECKING:
    from vx._analysis.inspection import Inspection, LayerInfo, TensorInfo


def register(commands: Commands) -> None:
    parser = add_command(commands, "inspect", inspect)
    add_model_options(parser, backend=False)
    parser.add_argument("--dot", action="store_true", help="print the graph for Graphviz")
    parser.add_argument("--ovxlib", metavar="1.1.36", help="also list what a board's version lacks")


def inspect(arguments: argparse.Namespace) -> int:
    """Show a model's layers, where each runs, and the ops that vx lacks."""
    if arguments.dot and arguments.json:
        raise vx.Error("--dot and --json both go to standard output; give one of them")
    report = vx.inspect(
        arguments.model, ovxlib=arguments.ovxlib, **loading_options(arguments, SIMULATOR)
    )
    if arguments.dot:
        print(*_dot_lines(report), sep="\n")
    else:
        (print_json if arguments.json else _print_report)(report)
    return 1 if report["unsupported"] else 0


def _print_report(report: Inspection) -> None:
    for role, tensors in (("input", report["inputs"]), ("output", report["outputs"])):
        for tensor in tensors:
            print(f"{role} {printable(tensor['name'])}: {_type(tensor)}")
    for name, recipe in report["preprocessing"].items():
        if options := as_options(recipe):
            print(printable(f"{name} is fed with {options}"))
    print()
    headings = [
        "layer",
        "op",
        "inputs",
        "outputs",
        ">MACs",
        ">ms",
        "runs on",
        "simulator",
        "tensor",
    ]
    print_table(headings, map(_row, report["layers"]))
    print(f"\n{len(report['layers'])} layers and {report['macs']:,} MACs on {report['target']}")
    print_estimate("Rough estimate, which `vx profile` refines", report)
    if report["unsupported"]:
        print(f"\n{len(report['unsupported'])} op(s) are unsupported:")
    for entry in report["unsupported"]:
        print(printable(f"  {entry['op']} ({entry['layer']}): {entry['reason']}"))
    if report["on_host"]:
        print(f"\n{len(report['on_host'])} layer(s) run on the host:")
    for part in report["on_host"]:
        cost = f"{part['copied_bytes']:,} bytes are copied, in about {part['copy_ms'] or 0:.2g} ms"
        print(printable(f"  {part['op']} ({part['layer']}): {part['reason']}. {cost}."))
    if pairs := report["likely_state"]:
        options = " ".join(f"--state {shlex.quote(f'{x}={y}')}" for x, y in pairs.items())
        print(f"\nIf it is a streaming model, its state is likely: {printable(options)}")
    if report["workarounds"]:
        print(f"\n{len(report['workarounds'])} workaround(s) for faults of the driver:")
    for applied in report["workarounds"]:
        print(
            printable(
                f"  {applied['op']} ({applied['layer']}): {applied['id']}. {applied['remedy']}"
            )
        )
    print_advice(report["savings"])


def _row(layer: LayerInfo) -> list[str]:
    return [
        layer["layer"],
        layer["op"],
        _shapes(layer["inputs"]),
        _shapes(layer["outputs"]),
        count(layer["macs"] or None),
        layer_time(layer["estimated_ms"]),
        _place(layer),
        f"within {layer['steps']}" if layer["steps"] else layer["exactness"],
        ", ".join(tensor["name"] for tensor in layer["outputs"]),
    ]


def _place(layer: LayerInfo) -> str:
    elsewhere = {"host": "host", "cpu": "CPU, in the driver"}
    return elsewhere.get(layer["place"], f"NPU {'+'.join(layer['engines'])}".strip())


def _shapes(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join("x".join(map(str, tensor["shape"])) or "scalar" for tensor in tensors)


def _type(tensor: TensorInfo) -> str:
    text, scales = f"{tensor['dtype']} {_shapes([tensor])}", tensor["scales"]
    if len(scales) == 1:
        return f"{text}, scale {scales[0]:.6g}, zero point {tensor['zero_points'][0]}"
    return f"{text}, {len(scales)} scales" if scales else text


def _dot_lines(report: Inspection) -> Iterator[str]:
    """Nodes go by number, so that a model's text stands only in labels."""
    yield "digraph model {"
    yield '  node [shape=box, style="rounded,filled", fillcolor=white, fontname="sans-serif"];'
    yield '  edge [fontname="sans-serif", fontsize=10];'
    sources: dict[str, str] = {}
    for number, tensor in enumerate(report["inputs"]):
        sources[tensor["name"]] = f"input{number}"
        yield f"  input{number} [shape=ellipse, label={_label(tensor['name'], _type(tensor))}];"
    for number, layer in enumerate(report["layers"]):
        color = "lightblue" if layer["place"] == "npu" else "wheat"
        label = _label(layer["op"], layer["layer"], _place(layer))
        yield f"  layer{number} [fillcolor={color}, label={label}];"
        yield from _edges(layer["inputs"], f"layer{number}", sources)
        sources |= {tensor["name"]: f"layer{number}" for tensor in layer["outputs"]}
    for number, tensor in enumerate(report["outputs"]):
        yield f"  output{number} [shape=ellipse, label={_label(tensor['name'], _type(tensor))}];"
        yield from _edges([tensor], f"output{number}", sources)
    for number, entry in enumerate(report["unsupported"]):
        label = _label(entry["op"], entry["layer"], "unsupported")
        yield f"  unsupported{number} [fillcolor=salmon, label={label}];"
    yield "}"


def _edges(tensors: Sequence[TensorInfo], reader: str, sources: dict[str, str]) -> Iterator[str]:
    for tensor in tensors:
        if source := sources.get(tensor["name"]):
            yield f"  {source} -> {reader} [label={_label(tensor['name'], _shapes([tensor]))}];"


def _label(*lines: str) -> str:
    """In a quoted label Graphviz acts on backslashes and on HTML's entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(clip(line).translate(escapes) for line in lines) + '"'
