"""Detectors whose outputs are planted: each encodes `OBJECTS` as its family's training would."""

import numpy as np

import vx
from vx._core.graph import with_metadata
from vx._core.metadata import Metadata

WIDTH, HEIGHT, CLASSES, STRIDES = 96, 64, 7, (8, 16, 32)
ANCHORS = np.array([[[10, 13], [16, 30], [33, 23]]]) * np.array([1, 1.5, 2])[:, None, None]
# Centre, size, class, score, and the level that finds it. The last is a weaker twin of the first.
OBJECTS = [
    ((30, 28), (24, 20), 2, 0.9, 0),
    ((70, 38), (30, 36), 5, 0.6, 1),
    ((31, 28), (24, 20), 2, 0.5, 2),
]
BOXES = np.array([[18, 18, 42, 38], [55, 20, 85, 56]])
POINTS = np.array(
    [[[20, 22, 0.8], [40, 30, 0.3]], [[60, 25, 0.7], [80, 50, 0.9]], [[1, 1, 0.5]] * 2]
)


def logit(p):
    p = np.clip(p, 1e-3, 1 - 1e-3)
    return np.log(p / (1 - p))


def grids(channels, encode, anchors=1):
    """For each stride, (anchors, height, width, channels) with `encode`'s row at each object."""
    levels = []
    for level, stride in enumerate(STRIDES):
        grid = np.zeros((anchors, HEIGHT // stride, WIDTH // stride, channels), np.float32)
        for cell in np.ndindex(grid.shape[1:3]):
            middle = (np.array(cell[::-1]) + 0.5) * stride
            grid[:, *cell] = encode(None, middle, np.array([8, 8]), np.zeros(CLASSES), level)
        for number, (centre, size, index, score, at) in enumerate(OBJECTS):
            if at == level:
                row = encode(
                    number, np.array(centre), np.array(size), np.eye(CLASSES)[index] * score, at
                )
                grid[-1, centre[1] // stride, centre[0] // stride] = row
        levels.append(grid)
    return levels


def table(levels):
    return np.concatenate([grid.reshape(-1, grid.shape[-1]) for grid in levels])[None]


def yolov8(unit=(1, 1), pose=False, masks=0):
    def encode(number, centre, size, scores, level):
        points = np.tile([*centre, 0], (2, 1)) if number is None else POINTS[number]
        tail = (points / (*unit, 1)).ravel() if pose else np.eye(4)[number or 0][:masks]
        return [*centre / unit, *size / unit, *scores, *tail]

    return table(grids(4 + CLASSES + 6 * pose + masks, encode)).transpose(0, 2, 1)


def yolov5(unit=(1, 1)):
    def encode(number, centre, size, scores, level):
        return [*centre / unit, *size / unit, scores.max() ** 0.5, *scores**0.5]

    return table(grids(5 + CLASSES, encode, anchors=3))


def yolov5_cut():
    def encode(number, centre, size, scores, level):
        shift = centre / STRIDES[level] % 1
        box = (*(shift + 0.5) / 2, *np.sqrt(size / ANCHORS[level, -1]) / 2)
        return logit([*box, scores.max() ** 0.5, *scores**0.5])

    return grids(5 + CLASSES, encode, anchors=3)


def darknet():
    def encode(number, centre, size, scores, level):
        shift, odds = centre / STRIDES[level] % 1, logit(np.array([scores.max(), *scores]) ** 0.5)
        return [*logit(shift), *np.log(size / ANCHORS[level, -1]), *odds]

    return grids(5 + CLASSES, encode, anchors=3)


def yolox(decoded=False, squash=lambda scores: scores):
    def encode(number, centre, size, scores, level):
        stride = STRIDES[level]
        box = (*centre, *size) if decoded else (*centre / stride % 1, *np.log(size / stride))
        return [*box, *squash(np.array([scores.max(), *scores]) ** 0.5)]

    return grids(5 + CLASSES, encode)


def distances(bins, pose=False):
    """YOLOv8's cut head, or with one bin YOLO26's."""

    def encode(number, centre, size, scores, level):
        stride = STRIDES[level]
        cell = centre // stride
        shift = centre / stride - cell - 0.5
        sides = np.concatenate([size / stride / 2 - shift, size / stride / 2 + shift])
        if bins > 1:
            sides = np.log(np.maximum(1 - abs(sides.clip(0)[:, None] - np.arange(bins)), 1e-6))
        points = POINTS[number or 0]
        tail = np.column_stack([(points[:, :2] / stride - cell) / 2, logit(points[:, 2])])
        return [*sides.ravel(), *logit(scores), *tail.ravel()[: 6 * pose]]

    return grids(4 * bins + CLASSES + 6 * pose, encode)


def selected(unit=(1, 1)):
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, :2] = np.column_stack([BOXES / (unit * 2), (0.9, 0.6), (2, 5)])
    return rows


def planted(*outputs, dtype="float32", metadata=Metadata(), backend="sim"):  # noqa: B008
    """A graph from a picture to constant outputs."""
    graph = vx.Context(backend).create_graph()
    pixels = vx.Quantization.asymmetric(1 / 255, 0)
    x = graph.create_tensor(vx.TensorSpec("uint8", (3, WIDTH, HEIGHT, 1), "input", pixels))
    corner = vx.ops.Reshape((1,))(vx.ops.Slice(0, (0, 0, 0, 0), (1, 1, 1, 1))(x))
    real = vx.ops.DataConvert()(corner, out=vx.TensorSpec("float32"))
    zero = vx.ops.Multiply()(real, graph.create_constant(np.zeros(1, np.float32)))
    for output in outputs:
        y = vx.ops.Add()(graph.create_constant(np.asarray(output, np.float32).ravel()), zero)
        if dtype == "int8":
            least, most = min(output.min(), 0), output.max()
            scale = float(most - least) / 255
            encoding = vx.Quantization.asymmetric(scale, round(-least / scale) - 128)
            y = vx.ops.DataConvert()(y, out=vx.TensorSpec("int8", quantization=encoding))
        graph.mark_output(vx.ops.Reshape(output.shape[::-1])(y))
    return with_metadata(graph, metadata)
