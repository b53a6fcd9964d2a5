"""Tell a detector's family, and the meaning of its outputs, from their shapes and the metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.errors import Error, UnsupportedError
from vx._core.graph import Graph, metadata_of
from vx._core.metadata import Metadata
from vx._core.types import Array
from vx._data.fitting import Size
from vx._data.head_outputs import Grid, Outputs, Rows, find_outputs
from vx._data.heads import Coding, Columns, Head, Level, Levels, Postprocessed

FAMILIES = ("yolov5", "yolov8", "yolo11", "yolo26", "yolox", "darknet", "ssd")

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ULTRALYTICS = ("yolov8", "yolo11", "yolo26")
_ANCHORED = ("yolov5", "darknet")
_WITH_OBJECTNESS = (*_ANCHORED, "yolox")
_DFL_CHANNELS = 64
_COCO_POSE = 4 + 1 + 17 * 3
_STOCK_ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"


class NotADetector(UnsupportedError):
    pass


class AmbiguousDetector(UnsupportedError):
    pass


@dataclass(frozen=True)
class Recognized:
    family: str
    head: Head
    classes: int | None
    """How many there are, unless the model selects its own boxes."""
    prototypes: Grid | None = None
    label_count: int | None = None
    """How many labels it needs, if its ops tell."""


def recognize(
    graph: Graph,
    size: Size | None,
    family: str | None,
    keypoints: Sequence[int] | int | None,
    anchors: npt.ArrayLike | None,
) -> Recognized:
    if family not in (None, *FAMILIES):
        raise Error(f"there is no family {family!r}; use one of {', '.join(FAMILIES)}")
    metadata = metadata_of(graph)
    _check_repeats(metadata, family, anchors)
    family, anchors = family or metadata.family or None, metadata.anchors or anchors
    if metadata.task not in ("", "detect", "pose", "segment"):
        raise NotADetector(
            f"the model's task is {metadata.task!r}; give a detector of upright boxes"
        )
    if keypoints is None and metadata.task:
        keypoints = metadata.keypoints or 0
    shape = (keypoints, 3) if isinstance(keypoints, int) else tuple(keypoints or ())
    if shape and (len(shape) != 2 or shape[0] < 0 or shape[1] not in (2, 3)):
        raise Error(f"keypoints is {keypoints}; give a count, or a count and 2 or 3 values each")
    if size is not None:
        if family in (None, "ssd") and (found := _postprocessed(graph, size)):
            return found
        priors = None if anchors is None else np.asarray(anchors, np.float32)
        if found := _Reader(graph, size, family, shape or None, priors).read():
            return found
    shapes = ", ".join(str(y.spec.array_shape) for y in graph.outputs)
    raise NotADetector(
        f"the model's outputs, of shape {shapes}, are not those of {family or 'a YOLO or an SSD'} "
        "on one picture; give such a detector, or run the graph and decode them yourself"
    )


def _check_repeats(saved: Metadata, family: str | None, anchors: npt.ArrayLike | None) -> None:
    """Ultralytics' own families share their heads, so one may have been saved for another."""
    if (
        family
        and saved.family not in ("", family)
        and not {family, saved.family} <= {*_ULTRALYTICS}
    ):
        raise Error(
            f"family is {family}, but the model was saved as a {saved.family}; leave it out"
        )
    given = () if anchors is None else tuple(np.ravel(anchors).astype(float).tolist())
    if given and saved.anchors and given != saved.anchors:
        raise Error(
            f"the anchors are {list(given[:18])}, but the model was saved with "
            f"{list(saved.anchors[:18])}; leave them out"
        )


def _postprocessed(graph: Graph, size: Size) -> Recognized | None:
    for op in graph.operations:
        if isinstance(op, ops.DetectionPostProcess) and set(op.outputs) <= set(graph.outputs):
            places = tuple(map(graph.outputs.index, op.outputs))
            return Recognized("ssd", Postprocessed(size, places), None, None, op.num_classes)
    return None


def _joins_objectness(graph: Graph) -> bool:
    """Whether it joins a box, one value and the scores at each stride, as only YOLOX does."""
    joins = [op for op in graph.operations if isinstance(op, ops.Concat) and len(op.inputs) == 3]
    return sum([x.shape[op.axis] for x in op.inputs[:2]] == [4, 1] for op in joins) > 1


def _sorts(graph: Graph) -> bool:
    return any(isinstance(op, ops.Topk) for op in graph.operations)


@dataclass
class _Reader:
    graph: Graph
    size: Size
    family: str | None
    keypoints: tuple[int, ...] | None
    anchors: Array | None

    def read(self) -> Recognized | None:
        outputs = find_outputs(self.graph, self.size)
        if outputs is None:
            return None
        self._prototypes, self._metadata = outputs.prototypes, metadata_of(self.graph)
        levels = self._cut(outputs) if outputs.grids else self._whole(outputs.tables)
        if not levels or min(level.scores.count for level in levels) < 1:
            return None
        assert self.family
        classes = None if levels[0].labels else levels[0].scores.count
        return Recognized(self.family, Levels(tuple(levels)), classes, outputs.prototypes, classes)

    def _settle(self, fitting: Sequence[str]) -> bool:
        """Choose among the families that the shapes fit. Only Ultralytics' own name a task."""
        named = [name for name in fitting if name in _ULTRALYTICS]
        if named and self.family in _ULTRALYTICS and self.family not in fitting:
            self.family = named[0]  # whole, their heads are alike, so the saved name is a guess
        if self.family:
            return self.family in fitting
        if named and (self._metadata.task or len(named) == len(fitting)):
            fitting = named[:1]
        elif "yolox" in fitting and _joins_objectness(self.graph):
            fitting = ["yolox"]
        if len(fitting) > 1:
            raise AmbiguousDetector(
                f"the model's outputs fit several families; give --family (family=), one of "
                f"{', '.join(fitting)}"
            )
        self.family = fitting[0] if fitting else None
        return bool(fitting)

    def _whole(self, tables: Sequence[Rows]) -> list[Level]:
        first = tables[0]
        if self.family == "ssd":
            return self._ssd(tables)
        # On a small input it selects as many rows as it has cells.
        is_selected = self._metadata.end_to_end or self.family == "yolo26" or _sorts(self.graph)
        if is_selected and len(tables) == 1 and (levels := self._selected(first)):
            return levels
        for strides in _STRIDES:
            cells = sum(-(-self.size[0] // s) * -(-self.size[1] // s) for s in strides)
            if all(table.shape[1] == cells for table in tables) and self._settle(_ULTRALYTICS):
                return self._by_channel([table.columns(channels_first=True) for table in tables])
            if len(tables) > 1 or first.shape[0] not in (cells, 3 * cells):
                continue
            fitting = ["yolox", *_ULTRALYTICS] if first.shape[0] == cells else ["yolov5"]
            if self._settle(fitting):
                coding: Coding = "yolox" if self.family == "yolox" else "centres"
                level = self._level(coding, self._split(first.columns(channels_first=False), 4))
                return [replace(level, strides=strides)]
        return self._selected(first) if len(tables) == 1 else []

    def _by_channel(self, parts: list[Columns]) -> list[Level]:
        """Cut before the last Concat, the parts are in its order, but for the boxes."""
        parts.sort(key=lambda part: part.count != 4)
        parts = self._split(parts[0], 4) if len(parts) == 1 else parts
        return [self._level("centres", parts)] if parts[0].count == 4 else []

    def _selected(self, table: Rows) -> list[Level]:
        """Rows of corners, score and class: from YOLO26, or a model with its NMS."""
        row = table.columns(channels_first=False)
        if row.count != 6 + sum(self._extras()) or self.family in _WITH_OBJECTNESS:
            return []
        if not (self.family or self._metadata.end_to_end):
            raise AmbiguousDetector(
                "the model's rows could be in any order; if they are left, top, right, bottom, "
                "score and class, give --family yolo26 (family=)"
            )
        self.family = self.family or "yolo26"
        parts = [row.part(0, 4), row.part(4, 1), *self._tail(row)]
        return [replace(self._level("corners", parts), labels=row.part(5, 1))]

    def _ssd(self, tables: Sequence[Rows]) -> list[Level]:
        if len(tables) != 2 or tables[0].shape[0] != tables[1].shape[0]:
            return []
        boxes, scores = sorted(tables, key=lambda table: table.shape[1] != 4)
        anchors = self._anchors((boxes.shape[0], 4), "centre y, centre x, height and width a box")
        classes = scores.columns(channels_first=False, may_be_logits=True)
        parts = (boxes.columns(channels_first=False), classes.part(1, classes.count - 1))
        return [Level("ssd", self.size, *parts, anchors=anchors)] if parts[0].count == 4 else []

    def _cut(self, outputs: Outputs) -> list[Level]:
        by_stride = outputs.by_stride()
        counts, *others = ([grid.channels for grid in grids] for grids in by_stride.values())
        is_alone = not others and self.family not in _ANCHORED and self.anchors is None
        if outputs.tables or is_alone or any(other != counts for other in others):
            return []
        if not self._settle(self._fitting(counts)):
            return []
        if self.family in _ANCHORED:
            stock = f"; stock ones are {_STOCK_ANCHORS}" if len(by_stride) == 3 else ""
            pairs = f"pairs of width and height in pixels, finest stride first{stock}"
            anchors = self._anchors((len(by_stride), 3, 2), pairs)
            coding: Coding = "yolov5" if self.family == "yolov5" else "darknet"
            return [
                replace(level, strides=(stride,), anchors=own)
                for (stride, (grid,)), own in zip(by_stride.items(), anchors, strict=True)
                for level in [self._level(coding, self._split(grid.columns(anchors=3), 4))]
            ]
        levels, box = [], _DFL_CHANNELS if self.family in ("yolov8", "yolo11") else 4
        for stride, grids in by_stride.items():
            parts = sorted((grid.columns() for grid in grids), key=lambda part: part.count != box)
            parts = self._split(parts[0], box) if len(parts) == 1 else parts
            level = self._level("yolox" if self.family == "yolox" else "distances", parts)
            levels.append(replace(level, strides=(stride,)))
        if self.family == "yolo26" and levels[0].keypoints:
            raise NotADetector("vx decodes YOLO26's keypoints only whole; do not cut it")
        return levels

    def _fitting(self, counts: Sequence[int]) -> list[str]:
        """The families whose cut head has tensors of these channels at each stride."""
        if len(counts) == 1:
            fits = dict.fromkeys(_ANCHORED, counts[0] % 3 == 0 and counts[0] > 15)
            fits["yolox"] = counts[0] > 5
            fits |= dict.fromkeys(("yolov8", "yolo11"), counts[0] > _DFL_CHANNELS)
            fits["yolo26"] = counts[0] > 4
            return [name for name in FAMILIES if fits.get(name)]
        if len(counts) == 2 + sum(map(bool, self._extras())):
            if _DFL_CHANNELS in counts:
                return ["yolov8", "yolo11"]
            return ["yolo26"] if 4 in counts else []
        if len(counts) == 3 and _DFL_CHANNELS in counts and self.keypoints is None:
            raise AmbiguousDetector("the model may give keypoints; give their number (--keypoints)")
        return ["yolox"] if len(counts) == 3 and {4, 1} <= set(counts) else []

    def _extras(self) -> tuple[int, int]:
        """How many channels hold keypoints, and how many a mask's coefficients."""
        points = self.keypoints[0] * self.keypoints[1] if self.keypoints else 0
        return points, self._prototypes.channels if self._prototypes else 0

    def _tail(self, row: Columns) -> list[Columns]:
        points, masks = self._extras()
        parts = [row.part(row.count - points - masks, points), row.part(row.count - masks, masks)]
        return [part for part in parts if part.count]

    def _split(self, row: Columns, box: int) -> list[Columns]:
        """Box, objectness where the family has it, scores, and then the extras."""
        if self.keypoints is None and row.count - box + 4 == _COCO_POSE and self.family != "yolox":
            raise AmbiguousDetector(
                "the model has either 52 classes, or one class and 17 keypoints; "
                "give --keypoints 0 or 17 (keypoints=)"
            )
        objectness = [row.part(box, 1)] if self.family in _WITH_OBJECTNESS else []
        start = box + len(objectness)
        scores = row.part(start, row.count - start - sum(self._extras()))
        return [row.part(0, box), *objectness, scores, *self._tail(row)]

    def _level(self, coding: Coding, parts: list[Columns]) -> Level:
        boxes, *rest = parts

        def take(count: int) -> Columns | None:
            fitting = [part for part in rest if part.count == count]
            if count and not fitting:
                raise NotADetector(f"no output has {count} channels; keep all of the head's parts")
            return rest.pop(rest.index(fitting[-1 if count > 1 else 0])) if count else None

        objectness = take(1) if self.family in _WITH_OBJECTNESS else None
        coefficients, keypoints = map(take, self._extras()[::-1])
        if len(rest) != 1:
            raise AmbiguousDetector("the model may give keypoints; give their number (--keypoints)")
        values = self.keypoints[1] if self.keypoints else 3
        return Level(
            coding, self.size, boxes, rest[0], objectness, None, keypoints, values, coefficients
        )

    def _anchors(self, shape: tuple[int, ...], meaning: str) -> Array:
        count = int(np.prod(shape))
        if self.anchors is None or self.anchors.size != count:
            raise AmbiguousDetector(
                f"the cut model lacks its anchors; give {count} numbers (--anchors): {meaning}"
            )
        return self.anchors.reshape(shape)
