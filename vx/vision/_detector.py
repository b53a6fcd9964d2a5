"""`Detector`: a picture or a frame in, objects out."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import numpy.typing as npt
from PIL import Image

from vx._analysis.models import open_graph
from vx._core.errors import Error
from vx._core.files import PathLike
from vx._core.graph import Graph, metadata_of
from vx._core.types import Array
from vx._data.inputs import Normalization, check_takes_images, image_geometry, is_image
from vx._data.labels import check_label_count, read_labels
from vx.ops._suppression import suppress
from vx.vision._camera import Camera, as_frame, read_input_name
from vx.vision._families import Recognized, recognize
from vx.vision._front import with_camera
from vx.vision._pictures import Picture, Preprocessing, as_pixels
from vx.vision._placement import Fitting, Size, check_fit, place

_MOST_DETECTIONS = 300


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
class _FamilyDefaults:
    """How a family's own code runs it."""

    fit: str = "letterbox"
    std: float = 255
    mean: float = 0
    bgr: bool = False
    overlap: float = 0.7


_DEFAULTS = {
    "yolov5": _FamilyDefaults(overlap=0.45),
    "yolox": _FamilyDefaults("corner", std=1, bgr=True, overlap=0.45),
    "ssd": _FamilyDefaults("stretch", std=127.5, mean=127.5, overlap=0.6),
}


@dataclass(frozen=True)
class Decoder:
    """All that follows the graph. It is plain data, so it travels to workers."""

    model: Recognized
    size: Size
    threshold: float
    overlap: float
    labels: Mapping[int, str]

    def __call__(
        self, outputs: Sequence[Array], placement: Fitting, boxes_only: bool = False
    ) -> list[Detection]:
        with np.errstate(all="ignore"):
            found = self.model.head.decode(outputs, self.threshold)
        if not found.scores.size:
            return []
        usable = np.flatnonzero(np.isfinite(found.boxes).all(axis=1))
        overlap = self.overlap if self.model.classes else math.inf  # else the model has selected
        rivals = (found.boxes[usable].astype(np.float32), found.scores[usable])
        kept = usable[suppress(*rivals, overlap, _MOST_DETECTIONS, found.classes[usable])]
        boxes = placement.to_picture(found.boxes[kept].reshape(-1, 2, 2)).reshape(-1, 4)
        keypoints: Sequence[Array | None] = [None] * len(kept)
        masks = keypoints
        if found.keypoints is not None and not boxes_only:
            points = found.keypoints[kept]
            points[..., :2] = placement.to_picture(points[..., :2])
            keypoints = list(points)
        if found.coefficients is not None and not boxes_only:
            masks = self._masks(outputs, found.coefficients[kept], boxes, placement)
        scores, classes = found.scores[kept].tolist(), found.classes[kept].tolist()
        return [
            Detection(tuple(box), score, index, self.labels.get(index, ""), *more)
            for box, score, index, *more in zip(
                boxes.tolist(), scores, classes, keypoints, masks, strict=True
            )
        ]

    def _masks(
        self, outputs: Sequence[Array], coefficients: Array, boxes: Array, placement: Fitting
    ) -> list[Array]:
        grid = self.model.prototypes
        assert grid
        columns = grid.columns()
        logits = coefficients @ columns.real(columns.stored(outputs)[0]).T
        masks = []
        for plane, box in zip(logits, np.ceil(boxes).astype(int), strict=True):
            left, top, right, bottom = box.tolist()
            masks.append(np.zeros(placement.picture[::-1], bool))
            corners = (placement.to_input(box.reshape(2, 2)) / grid.stride).clip(0, grid.size)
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
        family: "yolov5", "yolov8", "yolo11", "yolo26", "yolox" or "ssd".
        keypoints: How many a box has, or that and the number of values in each.
        anchors: Those of a YOLOv5 or an SSD that is cut before its head.
        fit, mean, std, bgr: As for `with_camera`.

    `family`, `keypoints` and `anchors` are needed only where an error asks for them. `overlap`,
    `fit`, `mean`, `std` and `bgr` default to what the family's own code uses.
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
        graph = open_graph(model)
        front = read_input_name(graph.inputs[0].name) if graph.inputs else None
        size = front.size if front else _input_size(graph)
        found = recognize(graph, size, family, keypoints, anchors)
        assert size
        defaults, spec = _DEFAULTS.get(found.family, _FamilyDefaults()), graph.inputs[0].spec
        if front and (
            camera not in (None, front.camera) or any(map(_given, (fit, mean, std, bgr)))
        ):
            raise Error(
                f"the model was saved with its preprocessing, for {front.camera}; leave out "
                "camera, fit, mean, std and bgr, or give the model that it was made from"
            )
        if mean is None and std is None and spec.dtype.itemsize > 1:
            mean, std = defaults.mean, defaults.std
        fit = front.fit if front else check_fit(fit or defaults.fit)
        bgr = defaults.bgr if bgr is None else bgr
        self._preprocessing = Preprocessing(spec, fit, Normalization.from_options(mean, std), bgr)
        if not front:
            check_takes_images(spec, self._preprocessing.normalization)
        if camera and not front:
            graph = with_camera(graph, camera, fit=fit, mean=mean, std=std, bgr=bgr)
        self._graph, self._camera = graph, front.camera if front else camera
        overlap = defaults.overlap if overlap is None else overlap
        names = _labels(labels, graph, found.classes)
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
        x, placement = self._preprocessing(as_pixels(picture))
        return self._decoder(self._graph(x), placement)

    def infer(self, frame: npt.ArrayLike) -> tuple[Array, ...]:
        """The NPU's half of a call on a camera's frame. Another thread can `decode` meanwhile."""
        return self._graph(as_frame(frame, self._require_camera()))

    def decode(self, outputs: Sequence[Array]) -> list[Detection]:
        """The host's half: the objects in what `infer` returned."""
        camera, decoder = self._require_camera(), self._decoder
        frame = (camera.width, camera.height)
        return decoder(outputs, place(frame, decoder.size, self._preprocessing.fit))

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


def _given(option: object) -> bool:
    return option is not None


def _input_size(graph: Graph) -> Size | None:
    if len(graph.inputs) != 1 or not is_image(graph.inputs[0].spec):
        return None
    height, width, *_ = image_geometry(graph.inputs[0].spec.array_shape)
    return width, height


def _labels(
    given: PathLike | Sequence[str] | None, graph: Graph, classes: int | None
) -> Mapping[int, str]:
    if given is None:
        return dict(enumerate(metadata_of(graph).labels))
    is_file = isinstance(given, str | os.PathLike)
    labels = read_labels(Path(given)) if is_file else dict(enumerate(given))  # type: ignore[arg-type]
    if classes and labels:
        check_label_count(labels, classes)
    return labels
