"""The workers' side of an evaluation. A worker needs vx, but none of the user's files."""

import io
import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from vx._backend import Options, load_backend, options_of
from vx._context import usable_binaries
from vx._core.camera import Camera, as_frame
from vx._core.errors import Error
from vx._core.graph import Graph, initial_state
from vx._core.locks import new_lock
from vx._core.program import Program
from vx._core.types import Array
from vx._data.pictures import decode_picture, reading
from vx._passes.pipeline import lower
from vx._passes.segments import compile_in_segments

_MODELS_KEPT = 4


@dataclass(frozen=True)
class Portable:
    """A model of one input, in the form in which it travels."""

    program: Program
    backend: str
    options: Options
    feeds: Sequence[Array | None]
    """The program's inputs: None for the image, and the first values of any state."""
    outputs: Sequence[int]
    """Which of the program's outputs are the graph's."""
    binaries: Sequence[bytes]

    @classmethod
    def of(cls, graph: Graph) -> Self:
        lowered = lower(graph)
        feeds = [initial_state(graph).get(tensor) for tensor in lowered.inputs]
        outputs = [lowered.outputs.index(y) for y in graph.outputs]
        return cls(
            lowered.program,
            graph.context.backend,
            options_of(graph),
            feeds,
            outputs,
            usable_binaries(graph),
        )


class Runner:
    def __init__(self, model: Portable) -> None:
        self._model = model
        backend = load_backend(model.backend)
        self._executable = compile_in_segments(
            model.program, backend, model.options, model.binaries
        )

    def __call__(self, image: Array) -> list[Array]:
        image = np.ascontiguousarray(image)
        results = self._executable.run([image if x is None else x for x in self._model.feeds])
        return [results[index] for index in self._model.outputs]

    def close(self) -> None:
        self._executable.close()


@dataclass(frozen=True)
class PictureFile:
    name: str
    label: int
    """Its class, or for a detector its id."""
    data: bytes


@dataclass
class Tally:
    images: int = 0
    hits: Array = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    """In a classifier's top 1 and top 5: a row for vx, and one for TFLite."""
    found: dict[int, Any] = field(default_factory=dict)
    """A detector's results, by image."""
    unreadable: list[tuple[str, str]] = field(default_factory=list)

    def add(self, other: Self) -> None:
        self.images += other.images
        self.hits += other.hits
        self.found |= other.found
        self.unreadable += other.unreadable


class Scorer:
    """Runs a model, and perhaps its source, on batches of files."""

    def __init__(self, model: Portable, source: Portable | None, camera: Camera | None) -> None:
        self._camera = camera
        self.model, self.source = Runner(model), Runner(source) if source else None

    def score(self, samples: Sequence[PictureFile]) -> Tally:
        tally = Tally()
        for sample in samples:
            try:
                picture = self._decode(sample)
            except Error as error:
                tally.unreadable.append((sample.name, str(error)))
                continue
            tally.images += 1
            self.count(picture, sample.label, tally)
        return tally

    def _decode(self, file: PictureFile) -> Array:
        """RGB pixels, or for a model with a camera, a frame."""
        if not self._camera:
            return np.asarray(decode_picture(file.data))
        with reading():
            is_array = file.name.lower().endswith(".npy")
            return as_frame(np.load(io.BytesIO(file.data)) if is_array else file.data, self._camera)

    def count(self, picture: Array, label: int, tally: Tally) -> None:
        raise NotImplementedError

    def close(self) -> None:
        for runner in filter(None, (self.model, self.source)):
            runner.close()


class Task(Protocol):
    """What is sent to each worker."""

    @property
    def model(self) -> Portable: ...

    def start(self) -> Scorer: ...


_models: dict[str, bytes] = {}
_models_lock = new_lock()
_local = threading.local()  # a compiled model serves one thread


def install(key: str, model: bytes) -> None:
    """Keep a pickled `Task` in this process."""
    with _models_lock:
        _models[key] = model
        for stale in list(_models)[:-_MODELS_KEPT]:
            del _models[stale]


def score(key: str, samples: Sequence[PictureFile]) -> Tally | None:
    """None asks for the model, which this process has not seen."""
    model = _models.get(key)
    return score_with(key, samples, model) if model else None


def score_with(key: str, samples: Sequence[PictureFile], model: bytes) -> Tally:
    install(key, model)
    if getattr(_local, "key", None) != key:
        _local.scorer, _local.key = pickle.loads(model).start(), key
    scorer: Scorer = _local.scorer
    return scorer.score(samples)
