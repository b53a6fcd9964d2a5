"""`vx run`: run a model on files."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

import vx
from vx._cli.common import (
    Commands,
    add_command,
    add_image_options,
    add_model_options,
    check_output,
    load_model,
    print_json,
    read_given_inputs,
)
from vx._cli.detections import detect, find_detector, print_detections
from vx._cli.vision import add_detector_options
from vx._core.files import atomic_write
from vx._core.graph import initial_state
from vx._core.recipe import Recipe
from vx._core.text import printable
from vx._core.types import Array
from vx._data.inputs import read_stacks, stored_array
from vx._data.labels import choose_labels, count_scores
from vx._data.preprocessing import Preprocessing


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", run)
    add_model_options(parser)
    parser.add_argument(
        "inputs", type=Path, nargs="+", metavar="INPUT", help="a picture, a raw frame, .npy or .npz"
    )
    parser.add_argument("--labels", type=Path, help="class names, one a line: show the top classes")
    parser.add_argument("--top", type=int, default=5, help="how many classes to show (default: 5)")
    add_image_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, help="save the output as .npy, or all outputs as .npz"
    )
    parser.add_argument("--draw", type=Path, metavar="PICTURE", help="draw the detections there")
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Run a model on one file for each of its inputs. A detector's boxes are decoded, and a model
    with state steps through a stack of frames."""
    with load_model(arguments) as model:
        _check_arguments(arguments, model)
        detector = find_detector(arguments, model)
        labels = None if detector else _class_labels(arguments, model)
        if arguments.output or not detector:
            results = _step(arguments, model) or model(*read_given_inputs(arguments, model))
        detections = detect(arguments, detector) if detector else None
    if arguments.output:
        _save(arguments.output, results)
    outputs = [_describe(y) for y in model.outputs]
    report: dict[str, Any] = {"backend": model.context.backend, "target": model.context.target}
    report["outputs"] = outputs
    if detections is not None:
        report["detections"] = detections
    elif labels and results[0].size == model.outputs[0].spec.size:
        report["top"] = _top_classes(model.outputs[0], results[0], labels, arguments.top)
    (print_json if arguments.json else _print_report)(report)
    if not (arguments.json or arguments.output or labels or detector):
        print("For the values, add -o FILE or --labels FILE.", file=sys.stderr)
    return 0


def _step(arguments: argparse.Namespace, model: vx.Graph) -> tuple[Array, ...]:
    """For a model with state and stacks of frames, the stacks of results. Otherwise nothing."""
    stacks = read_stacks(arguments.inputs, model) if initial_state(model) else None
    steps = [Preprocessing.of(model, x, Recipe()) for x in model.inputs] if stacks else []
    results = [model(*map(stored_array, frame, steps)) for frame in zip(*stacks or (), strict=True)]
    return tuple(map(np.stack, zip(*results, strict=True)))


def _class_labels(arguments: argparse.Namespace, model: vx.Graph) -> dict[int, str]:
    """Those given, or those in the file if they name the first output's scores."""
    count, y = count_scores(model), model.outputs[0]
    if arguments.labels and not count:
        raise vx.Error(
            f"--labels needs one score a class, but {y.name!r} has shape {y.spec.array_shape}; "
            "leave it out, and save the outputs with -o"
        )
    labels = choose_labels(arguments.labels, model, count)
    return labels if labels and max(labels) + 1 == count else {}


def _check_arguments(arguments: argparse.Namespace, model: vx.Graph) -> None:
    if arguments.top < 1:
        raise vx.Error(f"--top is {arguments.top}; give 1 or more")
    if arguments.output:
        suffixes = (".npy", ".npz") if len(model.outputs) == 1 else (".npz",)
        if arguments.output.suffix.lower() not in suffixes:
            raise vx.Error(
                f"the model has {len(model.outputs)} output(s); give -o a name that ends in "
                + " or ".join(suffixes)
            )
        check_output(arguments.output, [arguments.model, *arguments.inputs, arguments.labels])


def _save(path: Path, results: tuple[Array, ...]) -> None:
    with atomic_write(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, results[0])
        else:
            np.savez(file, *results)


def _describe(y: vx.Tensor) -> dict[str, Any]:
    return {"name": y.name, "dtype": y.spec.dtype.name, "shape": list(y.spec.array_shape)}


def _top_classes(
    tensor: vx.Tensor, result: Array, labels: dict[int, str], count: int
) -> list[dict[str, Any]]:
    scores = tensor.spec.dequantize(result).ravel().tolist()
    best = np.argsort(np.negative(scores), kind="stable")[:count].tolist()
    return [
        {
            "index": i,
            "label": labels.get(i, ""),
            "score": scores[i] if math.isfinite(scores[i]) else None,
        }
        for i in best
    ]


def _print_report(report: dict[str, Any]) -> None:
    for entry in report.get("top", ()):
        score = math.nan if entry["score"] is None else entry["score"]
        print(f"{score:9.4f}  {entry['index']:5}  {printable(entry['label'])}")
    if "detections" in report:
        print_detections(report["detections"])
    elif "top" not in report:
        for output in report["outputs"]:
            print(f"{printable(output['name'])}: {output['dtype']} {tuple(output['shape'])}")
