"""ONNX's and Paddle's non-maximum suppression, as host ops with outputs of a fixed size."""

from collections.abc import Sequence

import numpy as np

from vx._core.errors import GraphError
from vx._core.operation import HostOp
from vx._core.spec import TensorSpec
from vx._core.types import Array, DataType
from vx.ops._suppression import suppress


class NonMaxSuppression(HostOp):
    """From `boxes` (4, M, N) and `scores` (M, classes, N) to rows of image, class and box.

    There is room for `most_per_class` boxes of each class. Unused rows come last and hold -1.
    """

    most_per_class: int
    iou_threshold: float
    score_threshold: float
    has_centres: bool

    def infer(self, boxes: TensorSpec, scores: TensorSpec) -> TensorSpec:
        _check_shapes(boxes, scores)
        return TensorSpec(DataType.INT32, (3, self._capacity(scores.array_shape)))

    def compute(self, boxes: Array, scores: Array) -> Sequence[Array]:
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.has_centres:
            first, second = first - second / 2, first + second / 2
        corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
        found = [
            (image, label, box)
            for image, label in np.ndindex(scores.shape[:2])
            for box in self._select(corners[image], scores[image, label])
        ]
        rows = np.full((self._capacity(scores.shape), 3), -1, np.int32)
        rows[: len(found)] = np.reshape(found, (-1, 3))
        return [rows]

    def _capacity(self, scores_shape: Sequence[int]) -> int:
        images, classes, boxes = scores_shape
        return images * classes * min(boxes, self.most_per_class)

    def _select(self, corners: Array, scores: Array) -> Array:
        rivals = np.flatnonzero(scores > np.float32(self.score_threshold))
        kept = suppress(corners[rivals], scores[rivals], self.iou_threshold, self.most_per_class)
        return rivals[kept]


def _check_shapes(boxes: TensorSpec, scores: TensorSpec) -> None:
    if scores.rank != 3 or boxes.shape != (4, scores.shape[0], scores.shape[2]):
        raise GraphError(
            f"boxes of shape {boxes.array_shape} do not go with scores of {scores.array_shape}"
        )


class MulticlassNms(HostOp):
    """From `boxes` (4, M, N) and `scores` (M, classes, N) to the detections of all N images.

    Outputs: rows of class, score and corners; the index of each row's box; a count for each
    image. Rows that are not needed come last and hold -1.
    """

    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    nms_threshold: float
    nms_eta: float
    normalized: bool
    background_label: int

    def infer(self, boxes: TensorSpec, scores: TensorSpec) -> list[TensorSpec]:
        _check_shapes(boxes, scores)
        rows = self._capacity(scores.array_shape)
        return [
            TensorSpec(DataType.FLOAT32, (6, rows)),
            TensorSpec(DataType.INT32, (1, rows)),
            TensorSpec(DataType.INT32, scores.shape[2:]),
        ]

    def compute(self, boxes: Array, scores: Array) -> Sequence[Array]:
        rows = np.full((self._capacity(scores.shape), 6), -1, np.float32)
        indices = np.full((len(rows), 1), -1, np.int32)
        counts, row = [], 0
        for image, (corners, by_class) in enumerate(zip(boxes, scores, strict=True)):
            found = self._detect(corners, by_class)
            counts.append(len(found))
            for label, box in found:
                rows[row] = label, by_class[label, box], *corners[box]
                indices[row] = image * len(corners) + box
                row += 1
        return rows, indices, np.array(counts, np.int32)

    def _capacity(self, scores_shape: Sequence[int]) -> int:
        images, classes, boxes = scores_shape
        most = classes * (min(boxes, self.nms_top_k) if self.nms_top_k >= 0 else boxes)
        return images * (min(most, self.keep_top_k) if self.keep_top_k >= 0 else most)

    def _detect(self, corners: Array, scores: Array) -> list[tuple[int, int]]:
        """Classes and boxes, by class and then by falling score."""
        found = [
            (label, box)
            for label in range(len(scores))
            if label != self.background_label
            for box in self._suppress(corners, scores[label])
        ]
        best = sorted(found, key=lambda place: -scores[place])
        kept = set(best[: self.keep_top_k] if self.keep_top_k >= 0 else best)
        return [place for place in found if place in kept]

    def _suppress(self, corners: Array, scores: Array) -> list[int]:
        candidates = np.flatnonzero(scores > self.score_threshold)
        candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
        kept: list[int] = []
        threshold = self.nms_threshold
        for box in candidates[: self.nms_top_k if self.nms_top_k >= 0 else None].tolist():
            if (self._overlaps(corners[box], corners[kept]) <= threshold).all():
                kept.append(box)
                if self.nms_eta < 1 and threshold > 0.5:
                    threshold *= self.nms_eta
        return kept

    def _overlaps(self, box: Array, others: Array) -> Array:
        """Intersection over union. In pixels, a box includes its far edges."""

        def area(low: Array, high: Array) -> Array:
            sides = high - low
            return np.where((sides < 0).any(-1), 0, (sides + (not self.normalized)).prod(-1))

        with np.errstate(all="ignore"):
            shared = area(np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:]))
            union = area(box[:2], box[2:]) + area(others[:, :2], others[:, 2:]) - shared
            return np.where(shared > 0, shared / union, 0)
