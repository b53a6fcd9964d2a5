"""A scene small enough to work out by hand. tests/tflite compares random ones with TFLite."""

import numpy as np

from tests.support.case import Case, In
from vx import ops

# Box 1 covers nine tenths of box 0, and box 2 lies apart.
ANCHORS = [[0.5, 0.5, 1, 1], [0.5, 0.6, 1, 1], [0.5, 2.5, 1, 1]]
SCORES = [[[0.95, 0.9, 0.1], [0, 0.7, 0.8], [0, 0.2, 0.4]]]
INPUTS = [In(data=np.zeros((1, 3, 4))), In(data=SCORES), In(data=ANCHORS, const=True)]


def detections(*rows, count):
    """Each row is a box and its class, or None where it stays unused."""

    def reference(encodings, scores, anchors):
        corners = np.hstack([anchors[:, :2] + side * anchors[:, 2:] for side in (-0.5, 0.5)])
        table = np.array(
            [[*corners[r[0]], r[1], scores[0, r[0], r[1] + 1]] if r else [0] * 6 for r in rows]
        )
        return table[None, :, :4], table[None, :, 4], table[None, :, 5], np.array([count])

    return reference


CASES = [
    Case(
        ops.DetectionPostProcess(2, 3, 0.3, 0.5), INPUTS, detections((0, 0), (2, 1), None, count=2)
    ),
    Case(
        ops.DetectionPostProcess(2, 2, 0.3, 0.5, max_classes_per_detection=2),
        INPUTS,
        detections((0, 0), (0, 1), (2, 1), (2, 0), count=2),
    ),
    Case(
        ops.DetectionPostProcess(2, 4, 0.3, 0.5, use_regular_nms=True),
        INPUTS,
        detections((0, 0), (1, 1), (2, 1), None, count=3),
    ),
]
