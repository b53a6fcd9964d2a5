"""What `vx run` does for a detector."""

from __future__ import annotations

import argparse
import sys
from typing import Any

import numpy as np
from PIL import Image

import vx
from vx._cli.common import check_output
from vx._cli.vision import detector_options, open_detector
from vx._core.files import atomic_write
from vx._core.graph import metadata_of
from vx._core.recipe import Recipe
from vx._core.text import printable
from vx._data.inputs import read_inputs


def find_detector(arguments: argparse.Namespace, model: vx.Graph) -> vx.vision.Detector | None:
    """None for any other model, unless an option asks for detections."""
    from vx._data.families import AmbiguousDetector, NotADetector

    has_camera = any(metadata_of(model).recipe(x.name).camera for x in model.inputs)
    is_array = arguments.inputs[0].suffix.lower() in (".npy", ".npz") and not has_camera
    if arguments.draw or detector_options(arguments):
        if is_array or len(arguments.inputs) > 1:
            raise vx.Error("detections are for one picture; give an image file")
        return open_detector(arguments, model)
    try:
        return None if is_array or len(arguments.inputs) > 1 else open_detector(arguments, model)
    except AmbiguousDetector as error:
        if arguments.labels:
            raise
        print(f"If this is a detector: {printable(str(error))}.", file=sys.stderr)
    except NotADetector:
        pass
    return None


def detect(arguments: argparse.Namespace, detector: vx.vision.Detector) -> list[dict[str, Any]]:
    (path,) = arguments.inputs
    if arguments.draw:
        check_output(arguments.draw, [arguments.model, path, arguments.labels, arguments.output])
        kind = Image.registered_extensions().get(arguments.draw.suffix.lower())
        if kind not in ("PNG", "JPEG", "WEBP", "BMP", "TIFF"):
            raise vx.Error(f"cannot draw into {arguments.draw}; end its name in .png or .jpg")
        if detector.camera:
            raise vx.Error("--draw takes a picture; give the model without its camera")
    found = detector(read_inputs([path], detector.graph, Recipe())[0] if detector.camera else path)
    if arguments.draw:
        with atomic_write(arguments.draw) as file:
            vx.vision.draw(path, found).save(file, kind)
    return [_describe(each) for each in found]


def _describe(found: vx.vision.Detection) -> dict[str, Any]:
    entry = {"box": found.box, "score": found.score, "index": found.index, "label": found.label}
    if found.keypoints is not None:
        entry["keypoints"] = np.nan_to_num(found.keypoints).tolist()
    if found.mask is not None:
        entry["mask_area"] = int(found.mask.sum())
    return entry


def print_detections(detections: list[dict[str, Any]]) -> None:
    for entry in detections:
        box = " ".join(f"{side:6.0f}" for side in entry["box"])
        print(f"{entry['score']:9.4f}  {entry['index']:5}  {box}  {printable(entry['label'])}")
    if not detections:
        print("No detections.", file=sys.stderr)
