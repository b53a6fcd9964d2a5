"""`vx.vision.evaluate`: a detector's mAP over a folder of images."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

from vx._analysis.evaluate.scoring import Portable, Scorer, Tally
from vx._analysis.evaluate.workers import Client, Unreadable, check_jobs, score_files, unreadable_in
from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.types import Array
from vx._data.dataset import files_in
from vx._data.preprocessing import Preprocessing
from vx.vision._coco import (
    Entry,
    as_entry,
    average_precisions,
    match_categories,
    read_annotations,
    require_pycocotools,
)
from vx.vision._detector import Decoder, Detector, stages
from vx.vision._labelled import find_pictures, upright_objects

_FAINTEST = 0.001  # mAP counts every detection, however weak


class Evaluation(TypedDict):
    backend: str
    target: str
    images: int
    map: float
    map50: float
    map75: float
    unreadable: list[Unreadable]


def evaluate(
    detector: Detector,
    folder: PathLike,
    *,
    annotations: PathLike | None = None,
    against: Detector | None = None,
    subset: bool = False,
    executor: Executor | Client | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """COCO's mAP of `detector`'s boxes, down to a score of 0.001, on the images in `folder`.

    The truth is either a COCO file of `annotations`, or what the detector `against` finds at its
    own threshold. With `subset`, the annotations may list pictures that the folder lacks.
    `executor` and `jobs` are as for `vx.evaluate`.
    """
    check_jobs(jobs)
    require_pycocotools()
    if (annotations is None) == (against is None):
        raise Error("give either --annotations or --against, as the truth to score by")
    detectors = [detector, against] if against else [detector]
    if len({each.camera for each in detectors}) > 1:
        raise Error("only one of the two models takes this camera's frames; give both the camera")
    (before, after), *others = map(stages, detectors)
    if others and others[0][1].model.classes not in (None, after.model.classes):
        raise Error("the source has another number of classes; give the model's own source")
    if annotations:
        given = read_annotations(Path(annotations))
        categories = match_categories(given.categories, after.labels, after.model.classes)
        paths, camera = find_pictures(given, Path(folder), subset), detector.camera
        truth = upright_objects(given, paths, (camera.width, camera.height) if camera else None)
        files = [(path, image) for image, path in paths.items()]
    else:
        files = [(path, image) for image, path in enumerate(sorted(files_in(Path(folder))))]
    task = _Task(
        Portable.of(detector.graph),
        Portable.of(against.graph) if against else None,
        [(before, replace(after, threshold=_FAINTEST)), *others],
    )
    total = score_files(task, files, len(files), executor, jobs, progress)
    unreadable = unreadable_in(total, folder, "give the folder that holds the images")
    if annotations:
        for entry in unreadable:
            raise Error(
                f"{entry['path']}: {entry['reason']}; repair it, or take it out of the annotations"
            )
        found = list(_entries(total.found, 0, categories))
    else:
        truth, found = list(_entries(total.found, 1)), list(_entries(total.found, 0))
    if all(entry.get("iscrowd") for entry in truth):
        raise Error(f"the truth has no object in the images of {folder}; give some that show one")
    overall, loose, strict = average_precisions(sorted(total.found), truth, found)
    return {
        "backend": detector.graph.context.backend,
        "target": detector.graph.context.target,
        "images": total.images,
        "map": overall,
        "map50": loose,
        "map75": strict,
        "unreadable": unreadable,
    }


def _entries(
    found: Mapping[int, Any], model: int, categories: Mapping[int, int] | None = None
) -> Iterator[Entry]:
    for image in sorted(found):
        for each in found[image][model]:
            if categories is None or each.index in categories:
                category = each.index if categories is None else categories[each.index]
                yield as_entry(image, category, each.box, score=each.score)


@dataclass(frozen=True)
class _Task:
    model: Portable
    source: Portable | None
    stages: Sequence[tuple[Preprocessing, Decoder]]

    def start(self) -> Scorer:
        return _Scorer(self)


class _Scorer(Scorer):
    def __init__(self, task: _Task) -> None:
        super().__init__(task.model, task.source, task.stages[0][0].recipe.camera)
        self._stages = task.stages

    def count(self, picture: Array, label: int, tally: Tally) -> None:
        tally.found[label] = []
        runners = filter(None, (self.model, self.source))
        for run, (prepare, decode) in zip(runners, self._stages, strict=True):
            x, fitting = prepare(picture)
            tally.found[label].append(decode(run(x), fitting, boxes_only=True))
