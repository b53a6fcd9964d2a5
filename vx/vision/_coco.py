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
class Picture:
    name: str
    size: tuple[int, int] | None
    """Its width and height as it was labelled."""


@dataclass(frozen=True)
class Annotations:
    pictures: Sequence[Picture]
    categories: Sequence[str]
    """Those that some object has."""
    objects: Sequence[Entry]
    """Their `image_id` and `category_id` are places in those two lists."""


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
        images, kinds = (
            _by_id(document, "images", "file_name"),
            _by_id(document, "categories", "name"),
        )
        places = {key: place for place, key in enumerate(images)}
        names: dict[str, int] = {}
        objects = []
        for index, entry in enumerate(_entries(document, "annotations")):
            image, kind = (
                _listed(index, entry, *each)
                for each in (("image_id", images), ("category_id", kinds))
            )
            category = names.setdefault(plain_name(kinds[kind]["name"]), len(names))
            objects.append(
                {"image_id": places[image], "category_id": category, **_box(index, entry)}
            )
    return Annotations(list(map(_picture, images.values())), list(names), objects)


def match_categories(
    categories: Sequence[str], labels: Mapping[int, str], classes: int | None
) -> dict[int, int]:
    """The category of each class, by name. Only one class with no name needs none."""
    if not labels and classes == len(categories) == 1:
        return {0: 0}
    own = {index: plain_name(name) for index, name in labels.items()}
    if missing := [name for name in categories if name not in own.values()]:
        cause = f"has no class named {missing[0]!r}" if labels else "does not name its classes"
        raise Error(
            f"the model {cause}; give --labels: a file with the annotations' names, in the order "
            "of the model's classes"
        )
    return {index: categories.index(name) for index, name in own.items() if name in categories}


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


def _by_id(document: object, key: str, field: str) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for index, entry in enumerate(_entries(document, key)):
        own = _as_id(entry.get("id"))
        if own is None or own in found or not isinstance(entry.get(field), str):
            raise _malformed(f"{key}[{index}] lacks a {field!r}, or an 'id' of its own")
        found[own] = entry
    return found


def _as_id(value: object) -> str | None:
    """1, 1.0 and "1" are the same, since a table on the way may have changed the type."""
    return str(value).removesuffix(".0") if type(value) in (int, float, str) else None


def _listed(index: int, entry: Entry, key: str, known: Mapping[str, Entry]) -> str:
    if (own := _as_id(entry.get(key))) is None or own not in known:
        raise _malformed(f"annotations[{index}] has {key} {entry.get(key)!r}, which is unlisted")
    return own


def _picture(entry: Entry) -> Picture:
    size = _numbers([entry.get("width"), entry.get("height")])
    return Picture(
        entry["file_name"], (round(size[0]), round(size[1])) if size and all(size) else None
    )


def _box(index: int, entry: Entry) -> Entry:
    """Without its area, on which the overall mAP does not depend."""
    box, crowd = _numbers(entry.get("bbox")), _numbers([entry.get("iscrowd") or 0])
    if len(box) != 4 or min(box[2:]) < 0:
        raise _malformed(f"annotations[{index}] has no 'bbox' of left, top, width and height")
    if crowd not in ([0], [1]):
        raise _malformed(f"annotations[{index}] has a bad 'iscrowd'")
    return {"bbox": box, "iscrowd": int(crowd[0])}


def _numbers(values: object) -> list[float]:
    """None of them unless all are numbers, which some tools write as text."""
    try:
        numbers = list(map(float, values)) if isinstance(values, list) else []
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if all(abs(number) < 1e15 for number in numbers) else []


def _malformed(cause: str) -> Error:
    return Error(f"{cause}; give annotations in COCO's format for instances")
