"""The options for detectors and cameras."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import Any

import vx
from vx._cli.common import add_numbers, picture_options
from vx._core.camera import Camera

_DETECTOR = ("family", "keypoints", "anchors", "threshold", "overlap")


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detectors")
    group.add_argument("--threshold", type=float, help="the score to pass (default: 0.25)")
    group.add_argument("--overlap", type=float, help="the IoU past which NMS drops a box")
    group.add_argument("--keypoints", type=int, help="how many a box has, if the file does not say")
    add_family_options(group)


def add_family_options(parser: Any) -> None:
    parser.add_argument("--family", help="yolov5, yolov8, yolo11, yolo26, yolox, darknet or ssd")
    add_numbers(parser, "--anchors", "those of a YOLOv5 or Darknet head, in pixels")


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("preprocessing on the NPU")
    group.add_argument(
        "--camera",
        type=Camera.parse,
        metavar="nv12:1280x720",
        help="make the model take such frames: rgb, bgr, grey, yuyv, nv12, nv21 or i420; "
        "add any of ,stride=BYTES ,bt709 and ,full",
    )


def detector_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    return {name: value for name in _DETECTOR if (value := getattr(arguments, name)) is not None}


def open_detector(arguments: argparse.Namespace, model: vx.Graph) -> vx.vision.Detector:
    options = picture_options(arguments) | detector_options(arguments)
    return vx.vision.Detector(model, labels=arguments.labels, **options)


def with_given_camera(arguments: argparse.Namespace, model: vx.Graph) -> vx.Graph:
    if not arguments.camera:
        return model
    return vx.vision.with_camera(model, arguments.camera, **picture_options(arguments))


def as_options(recipe: Mapping[str, Any]) -> str:
    """What a recipe states, as it would be typed."""
    words = [
        f"--{key} {' '.join(f'{x:.7g}' for x in recipe[key])}"
        for key in ("mean", "std")
        if recipe[key]
    ]
    words += [f"--{key} {recipe[key]}" for key in ("fit", "camera") if recipe[key]]
    return " ".join(words + ["--bgr"] * bool(recipe["bgr"]))
