"""`vx.evaluate`: a classifier's accuracy over a folder of images."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from vx._analysis.compare.runtimes import Interpreter, read_tflite
from vx._analysis.evaluate.scoring import Portable, Scorer, Tally
from vx._analysis.evaluate.workers import Client, Unreadable, check_jobs, score_files, unreadable_in
from vx._analysis.models import ModelOptions, open_graph, open_source, source_options
from vx._core.errors import Error, UnsupportedError
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of
from vx._core.recipe import Recipe
from vx._core.types import Array
from vx._data.dataset import files_in, find_classes
from vx._data.labels import choose_labels
from vx._data.preprocessing import Preprocessing


class Accuracy(TypedDict):
    top1: float
    top5: float


class Evaluation(Accuracy):
    backend: str
    target: str
    images: int
    tflite: Accuracy | None
    unreadable: list[Unreadable]


def evaluate(
    model: PathLike,
    folder: PathLike,
    *,
    labels: PathLike | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    fit: str | None = None,
    bgr: bool | None = None,
    tflite: bool = False,
    executor: Executor | Client | None = None,
    jobs: int | None = None,
    backend: str | None = None,
    progress: bool = False,
    against: PathLike | None = None,
    **options: Unpack[ModelOptions],
) -> Evaluation:
    """Top-1 and top-5 accuracy over `folder`, which has one subfolder of images a class.

    The work goes to `executor`, which may be a Dask client, or else to `jobs` new processes: by
    default one a core, and none on the driver or with `jobs=1`. `tflite` adds the score of TFLite
    on the CPU. With `against`, the model's source, an image's class is the source's answer, and
    `folder` needs no subfolders. The other keywords are as for `vx.inspect`.
    The result is what `vx eval --json` prints.
    """
    check_jobs(jobs)
    if tflite and (options.get("inputs") or options.get("outputs")):
        raise Error("TFLite runs only the whole model; leave out --tflite, or the cut")
    graph = open_graph(model, backend, **options)
    source = open_source(against, **source_options(options)) if against else None
    graphs = [graph, source] if source else [graph]
    count, *others = {_count_classes(each) for each in graphs}
    if others:
        raise Error("the source scores another number of classes; give the model's own source")
    steps = [Preprocessing.of(graph, graph.inputs[0], Recipe.of(mean, std, fit, bgr))]
    if source and steps[0].recipe.camera:
        raise Error(
            "the source takes no frames; sort them into a folder a class, without --against"
        )
    if source:  # which is fed as the model is
        steps.append(Preprocessing.of(source, source.inputs[0], steps[0].recipe))
    for prepare in () if steps[0].recipe.camera else steps:
        prepare.check()
    names = (
        choose_labels(labels, graph, count) if labels or metadata_of(graph).has_own_labels else None
    )
    classes = {Path(folder): 0} if source else find_classes(Path(folder), count, names)
    flatbuffer = read_tflite(Path(model)) if tflite else None
    if flatbuffer:
        Interpreter(flatbuffer, reference=False)  # a missing runtime is named before work starts
    task = _Task(Portable.of(graph), Portable.of(source) if source else None, steps, flatbuffer)
    files = ((path, label) for place, label in classes.items() for path in files_in(place))
    file_count = sum(1 for place in classes for _ in files_in(place))
    total = score_files(task, files, file_count, executor, jobs, progress)
    unreadable = unreadable_in(total, folder, "put images into its subfolders")
    ours, theirs = (total.hits / total.images).tolist()
    return {
        "backend": graph.context.backend,
        "target": graph.context.target,
        "images": total.images,
        "top1": ours[0],
        "top5": ours[1],
        "tflite": {"top1": theirs[0], "top5": theirs[1]} if tflite else None,
        "unreadable": unreadable,
    }


def _count_classes(graph: Graph) -> int:
    scores = graph.outputs[0].spec
    if len(graph.inputs) != 1 or scores.size < 2 or max(scores.shape) != scores.size:
        raise UnsupportedError(
            f"the model has {len(graph.inputs)} input(s), and a first output of shape "
            f"{scores.array_shape}; give a classifier, from one image to one score a class, "
            "or for a detector --annotations or --against"
        )
    return scores.size


@dataclass(frozen=True)
class _Task:
    model: Portable
    source: Portable | None
    steps: Sequence[Preprocessing]
    """For the model, and then for the source."""
    tflite: bytes | None

    def start(self) -> Scorer:
        return _Scorer(self)


class _Scorer(Scorer):
    def __init__(self, task: _Task) -> None:
        super().__init__(task.model, task.source, task.steps[0].recipe.camera)
        self._task = task
        self._tflite = Interpreter(task.tflite, reference=False) if task.tflite else None

    def count(self, picture: Array, label: int, tally: Tally) -> None:
        image, *others = (prepare(picture)[0] for prepare in self._task.steps)
        if self.source:
            label = int(self.source(*others)[0].argmax())
        tally.hits[0] += _hits(self.model(image)[0], label)
        if self._tflite:
            tally.hits[1] += _hits(self._tflite.run([np.ascontiguousarray(image)])[0], label)


def _hits(scores: Array, label: int) -> tuple[bool, bool]:
    """Of equal scores the lower index wins, as in argmax. A NaN never does."""
    scores = scores.ravel()
    own = scores[label]
    rank = int(np.count_nonzero(scores > own) + np.count_nonzero(scores[:label] == own))
    return (False, False) if np.isnan(own) else (rank < 1, rank < 5)
