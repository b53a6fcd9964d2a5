"""COCO's annotations, and its mean average precision (mAP) by pycocotools."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vx._core.errors import Error, blame
from vx._data.labels import plain_name
from vx._formats.common.optional import require_library

Entry = dict[str, Any]


@dataclass(frozen=True)
class Annotations:
    files: Mapping[int, str]
    """By image id."""
    categories: Mapping[int, str]
    objects: Sequence[Entry]


def require_pycocotools() -> None:
    require_library("pycocotools", "coco", "a detector's mAP")


def read_annotations(path: Path) -> Annotations:
    with blame(path):
        try:
            document = json.loads(path.read_bytes())
        except OSError as error:
            raise Error(f"{error.strerror}; give a COCO file of instances") from None
        except (ValueError, RecursionError) as error:
            raise _malformed(f"it is not JSON ({error})") from None
        files, categories = _names(document, "images", "file_name"), _names(document, "categories")
        for name in files.values():
            if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
                raise _malformed(f"the image {name!r} lies outside the folder")
        entries = enumerate(_entries(document, "annotations"))
        objects = [_object(index, entry, files, categories) for index, entry in entries]
    return Annotations(files, categories, objects)


def match_categories(
    categories: Mapping[int, str], labels: Mapping[int, str], classes: int | None
) -> dict[int, int]:
    """The category id of each class: by name if the labels have them all, or else in order."""
    ids = {plain_name(name): key for key, name in categories.items()}
    missing = ids.keys() - map(plain_name, labels.values())
    if not missing:
        return {i: ids[plain_name(name)] for i, name in labels.items() if plain_name(name) in ids}
    if len(categories) != (classes or len(labels)):
        raise Error(
            f"the model has no class named {min(missing)!r}, and its classes are not the "
            f"{len(categories)} categories in order; give --labels with the annotations' names"
        )
    return dict(enumerate(sorted(categories)))


def as_entry(image: int, category: int, box: Sequence[float], **more: float) -> Entry:
    left, top, right, bottom = box
    bbox = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": category, "bbox": bbox, **more}


def average_precisions(
    images: Sequence[int], truth: Sequence[Entry], found: Sequence[Entry]
) -> list[float]:
    """Over all overlaps from 0.5 to 0.95, at 0.5, and at 0.75."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def index(entries: Sequence[Entry]) -> Any:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in images],
            "categories": [{"id": key} for key in {entry["category_id"] for entry in truth}],
            "annotations": [  # pycocotools takes an id of 0 for "no match"
                {"area": entry["bbox"][2] * entry["bbox"][3], "iscrowd": 0, **entry, "id": number}
                for number, entry in enumerate(entries, 1)
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(index(truth), index(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return list(map(float, evaluation.stats[:3]))


def _entries(document: object, key: str) -> list[Entry]:
    entries = document.get(key) if isinstance(document, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise _malformed(f"it has no list of {key!r}")
    return entries


def _names(document: object, key: str, field: str = "name") -> dict[int, str]:
    names: dict[int, str] = {}
    for index, entry in enumerate(_entries(document, key)):
        number, name = entry.get("id"), entry.get(field)
        if type(number) is not int or number in names or not isinstance(name, str):
            raise _malformed(f"{key}[{index}] lacks a {field!r}, or an integer 'id' of its own")
        names[number] = name
    return names


def _object(
    index: int, entry: Entry, files: Mapping[int, str], categories: Mapping[int, str]
) -> Entry:
    for key, known in (("image_id", files), ("category_id", categories)):
        if type(entry.get(key)) is not int or entry[key] not in known:
            raise _malformed(
                f"annotations[{index}] has {key} {entry.get(key)!r}, which is unlisted"
            )
    box = entry.get("bbox")
    is_box = isinstance(box, list) and len(box) == 4 and all(map(_is_number, box))
    if not is_box or min(entry["bbox"][2:]) < 0:
        raise _malformed(f"annotations[{index}] has no 'bbox' of left, top, width and height")
    if not _is_number(entry.get("area", 0)) or entry.get("iscrowd", 0) not in (0, 1):
        raise _malformed(f"annotations[{index}] has a bad 'area' or 'iscrowd'")
    return {
        k: entry[k] for k in ("image_id", "category_id", "bbox", "area", "iscrowd") if k in entry
    }


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e15


def _malformed(cause: str) -> Error:
    return Error(f"{cause}; give annotations in COCO's format for instances")
