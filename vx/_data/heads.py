"""Decode a detector's outputs into candidate boxes. Only rows past the threshold become floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from vx._core.spec import TensorSpec
from vx._core.types import Array
from vx._data.fitting import Size

Coding = Literal["centres", "corners", "distances", "yolov5", "darknet", "yolox", "ssd"]

_SAMPLED_ROWS = 31  # of a dense head, every 31st row tells the units
_SSD_SCALES = np.array([10, 10, 5, 5], np.float32)


class Candidates(NamedTuple):
    """Rows of equal number. Positions are in the pixels of the model's input."""

    boxes: Array
    scores: Array
    classes: Array
    keypoints: Array | None = None
    coefficients: Array | None = None


NOTHING = Candidates(np.empty((0, 4)), np.empty(0), np.empty(0, np.intp))


class Head(Protocol):
    def decode(self, outputs: Sequence[Array], threshold: float) -> Candidates: ...


@dataclass(frozen=True)
class Columns:
    """Some channels of an output, seen as (anchors, cells, channels)."""

    output: int
    spec: TensorSpec
    stored_as: tuple[int, int, int]
    axes: tuple[int, int, int]
    start: int
    count: int
    are_logits: bool = False

    def part(self, start: int, count: int) -> Self:
        return replace(self, start=self.start + start, count=count)

    def stored(self, outputs: Sequence[Array]) -> Array:
        table = outputs[self.output].reshape(self.stored_as).transpose(self.axes)
        return table[..., self.start : self.start + self.count]

    def real(self, stored: Array) -> Array:
        if self.spec.quantization:
            stored = (stored.astype(np.float32) - self.spec.zero_point) * self.spec.scale
        return np.asarray(stored, np.float32)

    def probability(self, stored: Array) -> Array:
        return _sigmoid(self.real(stored)) if self.are_logits else self.real(stored)

    def floor(self, threshold: float) -> float:
        """No stored value below this has a probability of `threshold`."""
        if self.are_logits:
            threshold = np.log(threshold / (1 - threshold + 1e-6)) - 1e-3
        if not self.spec.quantization:
            return float(threshold)
        least, most = self.spec.datatype.limits
        return int(np.clip(threshold // self.spec.scale + self.spec.zero_point, least, most))


@dataclass(frozen=True)
class Level:
    """Rows that are decoded alike: all of a whole head, or one stride of a cut one."""

    coding: Coding
    size: Size
    boxes: Columns
    scores: Columns
    objectness: Columns | None = None
    labels: Columns | None = None
    keypoints: Columns | None = None
    keypoint_values: int = 3
    coefficients: Columns | None = None
    strides: tuple[int, ...] = ()
    anchors: Array | None = None

    def decode(self, outputs: Sequence[Array], threshold: float) -> Candidates:
        gate = self.objectness or self.scores
        best = gate.stored(outputs).max(axis=2)
        rows = np.divmod(np.flatnonzero(best >= gate.floor(threshold)), best.shape[1])
        if not rows[0].size:
            return NOTHING
        by_class = self.scores.stored(outputs)[rows]
        scores = self.scores.probability(by_class.max(axis=1))
        if self.objectness:
            scores = scores * self.objectness.probability(best[rows])
        passed = scores > threshold
        rows = (rows[0][passed], rows[1][passed])

        def read(columns: Columns) -> Array:
            return columns.real(columns.stored(outputs)[rows])

        points = self.keypoints
        labels = np.rint(read(self.labels)[:, 0]) if self.labels else by_class[passed].argmax(1)
        return Candidates(
            self._corners(read(self.boxes), rows, outputs),
            scores[passed],
            labels.astype(np.intp),
            self._points(read(points), points, rows, outputs) if points else None,
            read(self.coefficients) if self.coefficients else None,
        )

    def _corners(self, values: Array, rows: tuple[Array, Array], outputs: Sequence[Array]) -> Array:
        centres, sizes = values[:, :2], values[:, 2:]
        if self.coding == "corners":
            return np.asarray(values * np.tile(self._unit(self.boxes, outputs), 2))
        if self.coding == "ssd":
            assert self.anchors is not None
            priors, shifts = self.anchors[rows[1]], values / _SSD_SCALES
            centres = (shifts[:, :2] * priors[:, 2:] + priors[:, :2])[:, ::-1] * self.size
            sizes = (np.exp(shifts[:, 2:]) * priors[:, 2:])[:, ::-1] * self.size
        elif self.coding == "centres" or (self.coding == "yolox" and self._is_decoded(outputs)):
            unit = self._unit(self.boxes, outputs)
            centres, sizes = centres * unit, sizes * unit
        elif self.coding == "distances":
            cells, stride = self._cells(rows[1])
            return np.asarray(
                (np.tile(cells + 0.5, 2) + _distances(values) * [-1, -1, 1, 1]) * stride
            )
        elif self.coding == "yolox":
            cells, stride = self._cells(rows[1])
            centres, sizes = (centres + cells) * stride, np.exp(sizes) * stride
        elif self.coding == "darknet":
            assert self.anchors is not None
            cells, stride = self._cells(rows[1])
            centres = (_sigmoid(centres) + cells) * stride
            sizes = np.exp(sizes) * self.anchors[rows[0]]
        else:
            assert self.anchors is not None
            cells, stride = self._cells(rows[1])
            doubled = 2 * (_sigmoid(values) if self.boxes.are_logits else values)
            centres = (doubled[:, :2] - 0.5 + cells) * stride
            sizes = doubled[:, 2:] ** 2 * self.anchors[rows[0]]
        return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)

    def _points(
        self, values: Array, columns: Columns, rows: tuple[Array, Array], outputs: Sequence[Array]
    ) -> Array:
        """(rows, keypoints, 3): x, y and a score, which is 1 where the model gives none."""
        given = values.reshape(
            len(values), columns.count // self.keypoint_values, self.keypoint_values
        )
        points = np.ones((*given.shape[:2], 3), np.float32)
        points[..., : self.keypoint_values] = given
        if self.coding != "distances":
            points[..., :2] *= self._unit(columns, outputs)
            return points
        cells, stride = self._cells(rows[1])
        points[..., :2] = (2 * points[..., :2] + cells[:, None]) * stride[:, None]
        points[..., 2 : self.keypoint_values] = _sigmoid(given[..., 2:])
        return points

    def _cells(self, rows: Array) -> tuple[Array, Array]:
        """Each row's column and line in its grid, and the grid's stride."""
        strides = np.array(self.strides)
        across, down = (-(-side // strides) for side in self.size)
        ends = np.cumsum(across * down)
        level = np.searchsorted(ends, rows, side="right")
        line, column = np.divmod(rows - (ends - across * down)[level], across[level])
        return np.stack([column, line], axis=1), strides[level, None]

    def _typical_x(self, columns: Columns, outputs: Sequence[Array]) -> float:
        """A dense head covers the whole input, so this is about half the width in its units."""
        sample = columns.real(columns.stored(outputs)[0, ::_SAMPLED_ROWS, 0])
        return float(sample.sum()) / len(sample)

    def _is_decoded(self, outputs: Sequence[Array]) -> bool:
        return self._typical_x(self.boxes, outputs) > self.size[0] / 8

    def _unit(self, columns: Columns, outputs: Sequence[Array]) -> Size:
        """Exporters give pixels or shares of the input, and do not say which. The values do."""
        if self.coding == "corners":
            in_pixels = columns.real(columns.stored(outputs)).max() > 4
        else:
            in_pixels = self._typical_x(columns, outputs) > 2
        return (1, 1) if in_pixels else self.size


@dataclass(frozen=True)
class Levels:
    levels: tuple[Level, ...]

    def decode(self, outputs: Sequence[Array], threshold: float) -> Candidates:
        decoded = (level.decode(outputs, threshold) for level in self.levels)
        first, *others = [found for found in decoded if found.scores.size] or [NOTHING]
        if not others:
            return first
        fields = zip(first, *others, strict=True)
        return Candidates._make(None if f[0] is None else np.concatenate(f) for f in fields)


@dataclass(frozen=True)
class Postprocessed:
    """The four results of `ops.DetectionPostProcess`, by their places among the outputs."""

    size: Size
    places: tuple[int, ...]

    def decode(self, outputs: Sequence[Array], threshold: float) -> Candidates:
        boxes, classes, scores, _ = (outputs[place][0] for place in self.places)
        passed = scores > threshold
        corners = boxes[passed][:, [1, 0, 3, 2]] * (self.size * 2)
        return Candidates(corners, scores[passed], classes[passed].astype(np.intp))


def _distances(values: Array) -> Array:
    """To the four sides. With a distribution over bins (DFL), each is its mean."""
    bins = values.shape[1] // 4
    if bins == 1:
        return values
    logits = values.reshape(len(values), 4, bins)
    weights = np.exp(logits - logits.max(axis=2, keepdims=True))
    return np.asarray(weights @ np.arange(bins) / weights.sum(axis=2))


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))
