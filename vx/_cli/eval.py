"""`vx eval`: score a classifier or a detector on a folder of images."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vx
from vx._cli.common import (
    Commands,
    add_command,
    add_image_options,
    add_model_options,
    load_model,
    loading_options,
    picture_options,
    print_json,
    source_options,
)
from vx._cli.table import print_table
from vx._cli.vision import add_detector_options, detector_options, open_detector
from vx._core.graph import metadata_of, with_metadata
from vx._core.text import printable
from vx._formats.common.optional import require_library

if TYPE_CHECKING:
    from vx._analysis.evaluate.classifier import Accuracy, Evaluation
    from vx._analysis.evaluate.workers import Unreadable


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", evaluate)
    add_model_options(parser)
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="the images; for a classifier, one subfolder a class",
    )
    parser.add_argument("--labels", type=Path, help="class names, one a line, to match subfolders")
    add_image_options(parser)
    parser.add_argument("--tflite", action="store_true", help="add TFLite's score on the CPU")
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--annotations", type=Path, help="a COCO file: gives a detector's mAP")
    truth.add_argument(
        "--against", type=Path, metavar="SOURCE", help="take this model's answers for the truth"
    )
    parser.add_argument(
        "--subset", action="store_true", help="the annotations list more pictures than FOLDER has"
    )
    add_detector_options(parser)
    workers = parser.add_mutually_exclusive_group()
    workers.add_argument("--jobs", type=int, help="how many processes (default: one a core)")
    workers.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def evaluate(arguments: argparse.Namespace) -> int:
    """Measure accuracy or mAP over a folder of images, as the NPU would score them."""
    with _connect(arguments.scheduler) if arguments.scheduler else nullcontext() as client:
        if arguments.annotations or detector_options(arguments) or _compares_boxes(arguments):
            return _evaluate_detector(arguments, client)
        report = vx.evaluate(
            arguments.model,
            arguments.folder,
            labels=arguments.labels,
            **picture_options(arguments),
            tflite=arguments.tflite,
            executor=client,
            jobs=arguments.jobs,
            progress=True,
            against=arguments.against,
            **loading_options(arguments),
        )
    (print_json if arguments.json else _print_report)(report)
    return 0


def _compares_boxes(arguments: argparse.Namespace) -> bool:
    if not arguments.against:
        return False
    scores = load_model(arguments).outputs[0].spec
    return max(scores.shape, default=1) != scores.size


def _evaluate_detector(arguments: argparse.Namespace, client: Any) -> int:
    from vx._analysis.models import open_source
    from vx.vision._detector import stages

    if arguments.tflite:
        raise vx.Error("--tflite is for classifiers; leave it out")
    source = arguments.against and open_source(arguments.against, **source_options(arguments))
    detector = open_detector(arguments, load_model(arguments))
    if source and not metadata_of(source).recipes:  # it is fed as the model is
        recipe = replace(stages(detector)[0].recipe, camera=None, size=None, is_calibrated=False)
        with_metadata(source, replace(metadata_of(source), recipes={source.inputs[0].name: recipe}))
    if source and detector.camera:
        source = vx.vision.with_camera(source, detector.camera)
    report = vx.vision.evaluate(
        detector,
        arguments.folder,
        annotations=arguments.annotations,
        subset=arguments.subset,
        against=open_detector(arguments, source) if source else None,
        executor=client,
        jobs=arguments.jobs,
        progress=True,
    )
    if arguments.json:
        print_json(report)
        return 0
    _print_skipped(report["unreadable"])
    scores = (report["map"], report["map50"], report["map75"])
    print_table(
        [f"{report['images']:,} images", ">mAP", ">at IoU 0.5", ">at 0.75"],
        [[f"{report['target']} ({report['backend']})", *(f"{score:.2%}" for score in scores)]],
    )
    return 0


def _print_skipped(unreadable: list[Unreadable]) -> None:
    for entry in unreadable:
        print(printable(f"skipped {entry['path']}: {entry['reason']}"))


def _connect(address: str) -> Any:
    distributed = require_library("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise vx.Error(
            f"cannot reach Dask at {address} ({error}); give the address that `dask scheduler` logs"
        ) from None
    if not client.nthreads():
        client.close()
        raise vx.Error(f"the cluster has no workers; start some with `dask worker {address}`")
    return client


def _print_report(report: Evaluation) -> None:
    _print_skipped(report["unreadable"])
    scores: dict[str, Accuracy | None] = {
        f"{report['target']} ({report['backend']})": report,
        "TFLite (CPU)": report["tflite"],
    }
    print_table(
        [f"{report['images']:,} images", ">top-1", ">top-5"],
        ([name, f"{s['top1']:.2%}", f"{s['top5']:.2%}"] for name, s in scores.items() if s),
    )
