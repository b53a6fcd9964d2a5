"""The end of a detector."""

import math

import numpy as np

from vx._formats.common.arithmetic import cast
from vx._formats.common.nms import NonMaxSuppression
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import Expr, apply, static
from vx._formats.onnx.converters.table import Call, converts


@converts("NonMaxSuppression")
def non_max_suppression(
    call: Call,
    boxes: Expr,
    scores: Expr,
    most: Expr | None = None,
    iou_threshold: Expr | None = None,
    score_threshold: Expr | None = None,
    *,
    center_point_box: int = 0,
) -> Expr:
    """On the host, with constant limits. Rows past the last box hold -1."""
    count = int(_number(most, "max_output_boxes_per_class", 0))
    refuse_if(count < 1, "it selects no box, so its result is empty")
    op = NonMaxSuppression(
        count,
        _number(iou_threshold, "iou_threshold", 0),
        _number(score_threshold, "score_threshold", -math.inf),
        bool(center_point_box),
    )
    return cast(apply(op, boxes, scores), np.int64)


def _number(x: Expr | None, what: str, default: float) -> float:
    return default if x is None else float(static(x, what).item())
