import numpy as np

from tests.support.case import Case, In
from vx import ops


def decode(coarse, fine, coarse_grid, fine_grid):
    """Darknet's yolo layer, with yolov4-tiny.cfg's anchors and its scale_x_y of 1.05."""
    scores, boxes = [], []
    for head, grid, stride, anchors in (
        (fine, fine_grid, 16, [(23, 27), (37, 58), (81, 82)]),
        (coarse, coarse_grid, 32, [(81, 82), (135, 169), (344, 319)]),
    ):
        for raw, (width, height) in zip(np.split(head[0], 3), anchors, strict=True):
            sigmoid = 1 / (1 + np.exp(-raw))
            x, y = (sigmoid[:2] * 1.05 - 0.025 + grid[0]) * stride
            box = np.stack([x, y, np.exp(raw[2]) * width, np.exp(raw[3]) * height])
            boxes.append(box.reshape(4, -1).T)
            scores.append((sigmoid[4] * sigmoid[5:]).reshape(80, -1).T)
    return np.concatenate(scores)[None], np.concatenate(boxes)[None]


HEADS = [In((1, 255, size, size), -3, 1) for size in (13, 26)]
GRIDS = [In(data=np.indices((size, size))[None, ::-1], const=True) for size in (13, 26)]

# The sigmoids pass through steps of 1/256, which is two steps of the scores here.
CASES = [Case(ops.TinyYolov4Postprocess(), HEADS + GRIDS, decode, ["uint8"], steps=2)]
