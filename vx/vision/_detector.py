"""`Detector`: a picture or a frame in, objects out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import numpy.typing as npt
from PIL import Image

from vx._analysis.models import open_graph
from vx._core.camera import Camera, as_frame
from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.graph import Graph
from vx._core.recipe import Recipe
from vx._core.types import Array
from vx._data.families import Recognized, recognize
from vx._data.fitting import Fitting, Size, place
from vx._data.labels import choose_labels
from vx._data.pictures import Picture, as_pixels
from vx._data.preprocessing import Preprocessing, working_size
from vx._formats.common.cut import without_decoding
from vx.ops._suppression import suppress
from vx.vision._front import add_front
from vx.vision._recipes import preprocessing_of

_MOST_DETECTIONS = 300
_OVERLAPS = {"yolov5": 0.45, "yolox": 0.45, "darknet": 0.45, "ssd": 0.6}
"""As each family's own code has them. The others have 0.7."""


@dataclass(frozen=True)
class Detection:
    """One object. Positions are in the pixels of the picture or frame."""

    box: tuple[float, float, float, float]
    """Left, top, right and bottom."""
    score: float
    index: int
    """Of its class."""
    label: str = ""
    keypoints: Array | None = field(default=None, repr=False, compare=False)
    """A row of x, y and score for each."""
    mask: Array | None = field(default=None, repr=False, compare=False)
    """Booleans, of the picture's height and width."""


@dataclass(frozen=True)
class Decoder:
    """All that follows the graph. It is plain data, so it travels to workers."""

    model: Recognized
    size: Size
    threshold: float
    overlap: float
    labels: Mapping[int, str]

    def __call__(
        self, outputs: Sequence[Array], fitting: Fitting, boxes_only: bool = False
    ) -> list[Detection]:
        with np.errstate(all="ignore"):
            found = self.model.head.decode(outputs, self.threshold)
        if not found.scores.size:
            return []
        usable = np.flatnonzero(np.isfinite(found.boxes).all(axis=1))
        overlap = self.overlap if self.model.classes else math.inf  # else the model has selected
        rivals = (found.boxes[usable].astype(np.float32), found.scores[usable])
        kept = usable[suppress(*rivals, overlap, _MOST_DETECTIONS, found.classes[usable])]
        boxes = fitting.to_picture(found.boxes[kept].reshape(-1, 2, 2)).reshape(-1, 4)
        keypoints: Sequence[Array | None] = [None] * len(kept)
        masks = keypoints
        if found.keypoints is not None and not boxes_only:
            points = found.keypoints[kept]
            points[..., :2] = fitting.to_picture(points[..., :2])
            keypoints = list(points)
        if found.coefficients is not None and not boxes_only:
            masks = self._masks(outputs, found.coefficients[kept], boxes, fitting)
        scores, classes = found.scores[kept].tolist(), found.classes[kept].tolist()
        return [
            Detection(tuple(box), score, index, self.labels.get(index, ""), *more)
            for box, score, index, *more in zip(
                boxes.tolist(), scores, classes, keypoints, masks, strict=True
            )
        ]

    def _masks(
        self, outputs: Sequence[Array], coefficients: Array, boxes: Array, fitting: Fitting
    ) -> list[Array]:
        grid = self.model.prototypes
        assert grid
        columns = grid.columns()
        logits = coefficients @ columns.real(columns.stored(outputs)[0]).T
        masks = []
        for plane, box in zip(logits, np.ceil(boxes).astype(int), strict=True):
            left, top, right, bottom = box.tolist()
            masks.append(np.zeros(fitting.picture[::-1], bool))
            corners = (fitting.to_input(box.reshape(2, 2)) / grid.stride).clip(0, grid.size)
            if left < right and top < bottom:
                inside = Image.fromarray(plane.reshape(grid.size[::-1])).resize(
                    (right - left, bottom - top), Image.Resampling.BILINEAR, tuple(corners.flat)
                )
                masks[-1][top:bottom, left:right] = np.asarray(inside) > 0
        return masks


class Detector:
    """Finds objects with a YOLO or an SSD: `Detector("yolov8n.tflite")("street.jpg")`.

    Args:
        model: A file, or a graph from `vx.load`, which chooses the backend and can cut the model.
        camera: With one, the detector takes its frames, and the NPU prepares them. A model that
            was saved with a camera needs none. Otherwise it takes pictures of any size.
        threshold: The score that a detection must pass.
        overlap: The intersection over union past which the weaker box of a class is dropped.
        labels: Names, or a file with one a line. The default is those in the model's file.
        family: "yolov5", "yolov8", "yolo11", "yolo26", "yolox", "darknet" or "ssd".
        keypoints: How many a box has, or that and the number of values in each.
        anchors: Those of a YOLOv5, a Darknet YOLO or an SSD that is cut before its head.
        fit, mean, std, bgr: As for `with_camera`.

    `family`, `keypoints` and `anchors` are needed only where an error asks for them. `overlap`,
    `fit`, `mean`, `std` and `bgr` default to the file's, and then to the family's own code's.
    """

    def __init__(
        self,
        model: PathLike | Graph,
        camera: Camera | None = None,
        *,
        threshold: float = 0.25,
        overlap: float | None = None,
        labels: PathLike | Sequence[str] | None = None,
        family: str | None = None,
        keypoints: int | Sequence[int] | None = None,
        anchors: Sequence[float] | Array | None = None,
        fit: str | None = None,
        mean: Sequence[float] | float | None = None,
        std: Sequence[float] | float | None = None,
        bgr: bool | None = None,
    ) -> None:
        for name, value in (("threshold", threshold), ("overlap", overlap or 0)):
            if not 0 <= value <= 1:
                raise Error(f"{name} is {value}; give a number from 0 to 1")
        graph = without_decoding(open_graph(model))
        size = working_size(graph)
        found = recognize(graph, size, family, keypoints, anchors)
        assert size
        given = replace(Recipe.of(mean, std, fit, bgr), camera=camera)
        self._preprocessing = prepare = preprocessing_of(graph, given, found.family)
        self._camera = prepare.recipe.camera
        self._graph = add_front(graph, prepare) if self._camera else graph
        if self._camera:
            self._preprocessing = preprocessing_of(self._graph, Recipe(), found.family)
        else:
            prepare.check()
        overlap = _OVERLAPS.get(found.family, 0.7) if overlap is None else overlap
        names = choose_labels(labels, graph, found.label_count)
        self._decoder = Decoder(found, size, threshold, overlap, names)

    @property
    def graph(self) -> Graph:
        """What runs on the NPU, with the camera's preprocessing. It can be saved or compiled."""
        return self._graph

    @property
    def camera(self) -> Camera | None:
        return self._camera

    def __call__(self, picture: Picture) -> list[Detection]:
        """The objects in a frame, or in a file, a Pillow image or an RGB array: best first."""
        if self._camera:
            return self.decode(self.infer(picture))  # type: ignore[arg-type]
        x, fitting = self._preprocessing(as_pixels(picture))
        return self._decoder(self._graph(x), fitting)

    def infer(self, frame: npt.ArrayLike) -> tuple[Array, ...]:
        """The NPU's half of a call on a camera's frame. Another thread can `decode` meanwhile."""
        return self._graph(as_frame(frame, self._require_camera()))

    def decode(self, outputs: Sequence[Array]) -> list[Detection]:
        """The host's half: the objects in what `infer` returned."""
        camera, decoder = self._require_camera(), self._decoder
        frame = (camera.width, camera.height)
        return decoder(outputs, place(frame, decoder.size, self._preprocessing.recipe))

    def close(self) -> None:
        self._graph.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_camera(self) -> Camera:
        if not self._camera:
            raise Error("infer() and decode() are for frames; give the Detector a Camera")
        return self._camera


def stages(detector: Detector) -> tuple[Preprocessing, Decoder]:
    """What comes before the graph on a picture, and what comes after it."""
    return detector._preprocessing, detector._decoder  # noqa: SLF001
