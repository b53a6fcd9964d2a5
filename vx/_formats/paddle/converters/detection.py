"""The heads of SSD and YOLO detectors."""

import math

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._formats.common.arithmetic import cast, clip, linear
from vx._formats.common.movement import concat, reshape, split, swap_axes, take_slices
from vx._formats.common.nms import MulticlassNms
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import Expr, apply, apply_many, constant, like, shape_of, static
from vx._formats.paddle.converters.table import Call, Results, converts


def _times(a: Expr, b: Expr) -> Expr:
    return apply(ops.Multiply(), a, b)


def _corners(centres: Expr, half_sizes: Expr) -> tuple[Expr, Expr]:
    return apply(ops.Sub(), centres, half_sizes), apply(ops.Add(), centres, half_sizes)


@converts("yolo_box")
def yolo_box(call: Call) -> Results:
    """Not `iou_aware`."""
    refuse_if(call.flag("iou_aware", False), "it is iou_aware")
    x, anchors = call["X"], np.reshape(call.ints("anchors"), (-1, 2))
    (batch, _, height, width), classes = shape_of(x), call.integer("class_num")
    check_computable((len(anchors), height, width, 2))
    cells = np.tile(np.indices((height, width))[::-1].reshape(2, -1).T, (len(anchors), 1))
    grid = np.array([width, height])
    priors = anchors.repeat(height * width, axis=0) / (grid * call.integer("downsample_ratio"))

    rows = swap_axes(reshape(x, (batch, len(anchors), 5 + classes, height * width)), 2, 3)
    shifts, growths, objectness, scores = split(
        reshape(rows, (batch, len(cells), 5 + classes)), [2, 2, 1, classes], 2
    )
    shifts, objectness, scores = (apply(ops.Sigmoid(), t) for t in (shifts, objectness, scores))
    stretch = call.real("scale_x_y", 1)
    centres = apply(ops.Add(), linear(shifts, stretch, (1 - stretch) / 2), like(x, cells))
    image = take_slices(cast(call["ImgSize"], np.float32), {1: slice(None, None, -1)})
    image = reshape(image, (batch, 1, 2))
    half_sizes = _times(apply(ops.Exp(), growths), like(x, priors / 2))
    low, high = (_times(t, image) for t in _corners(_times(centres, like(x, 1 / grid)), half_sizes))
    if call.flag("clip_bbox", True):
        low, high = clip(low, 0), apply(ops.Minimum(), high, linear(image, 1, -1))
    is_faint = apply(ops.Less(), objectness, like(x, call.real("conf_thresh")))
    results = {"Boxes": concat([low, high], 2), "Scores": _times(scores, objectness)}
    return {slot: apply(ops.Select(), is_faint, like(x, 0), y) for slot, y in results.items()}


@converts("prior_box")
def prior_box(call: Call) -> Results:
    grid, image = (np.array(shape_of(call[slot])[:1:-1]) for slot in ("Input", "Image"))
    steps = np.array([call.real("step_w", 0), call.real("step_h", 0)])
    steps = steps if steps.all() else image / grid
    halves = np.array(_prior_sizes(call)) / 2
    check_computable((*grid.tolist(), len(halves), 4))
    cells = np.stack(np.meshgrid(*map(np.arange, grid)), axis=-1)[:, :, None]
    centres = (cells + call.real("offset", 0.5)) * steps
    boxes = np.concatenate([(centres - halves) / image, (centres + halves) / image], axis=-1)
    boxes = boxes.clip(0, 1) if call.flag("clip", True) else boxes
    variances = np.broadcast_to(call.numbers("variances"), boxes.shape)
    return {"Boxes": constant(boxes, np.float32), "Variances": constant(variances, np.float32)}


def _prior_sizes(call: Call) -> list[tuple[float, float]]:
    """The width and height of each box of a cell."""
    ratios = [1.0]
    for ratio in call.numbers("aspect_ratios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if call.flag("flip", True) else [ratio]
    sizes, largest = [], call.numbers("max_sizes")
    smallest = call.numbers("min_sizes")
    if 0 < len(largest) < len(smallest):
        raise GraphError(f"it has {len(largest)} max_sizes for {len(smallest)} min_sizes")
    for index, least in enumerate(smallest):
        boxes = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            side = math.sqrt(least * largest[index])
            is_second = call.flag("min_max_aspect_ratios_order", False)
            boxes.insert(1 if is_second else len(boxes), (side, side))
        sizes += boxes
    return sizes


@converts("box_coder")
def box_coder(call: Call) -> Expr:
    """Decoding, with constant priors."""
    call.choice("code_type", {"decode_center_size": None})
    per_prior = (-1, 1, 4) if call.axis(default=0) else (1, -1, 4)
    priors = static(call["PriorBox"], "PriorBox").reshape(per_prior)
    variances = np.reshape(call.numbers("PriorBoxVar", "variance") or [1] * 4, per_prior)
    pixel = 0 if call.flag("box_normalized", True) else 1
    sizes = priors[..., 2:] - priors[..., :2] + pixel
    x = call["TargetBox"]
    shifts, growths = split(_times(x, like(x, variances)), [2, 2], -1)
    centres = apply(ops.Add(), _times(shifts, like(x, sizes)), like(x, priors[..., :2] + sizes / 2))
    low, high = _corners(centres, _times(apply(ops.Exp(), growths), like(x, sizes / 2)))
    return concat([low, linear(high, 1, -pixel)], -1)


@converts("multiclass_nms", "multiclass_nms2", "multiclass_nms3")
def multiclass_nms(call: Call) -> Results:
    """On the host. It gives `keep_top_k` rows for each image; unused ones come last and hold -1."""
    refuse_if(call.optional("RoisNum"), "its images have differing numbers of boxes")
    op = MulticlassNms(
        score_threshold=call.real("score_threshold"),
        nms_top_k=call.integer("nms_top_k"),
        keep_top_k=call.integer("keep_top_k"),
        nms_threshold=call.real("nms_threshold", 0.3),
        nms_eta=call.real("nms_eta", 1),
        normalized=call.flag("normalized", True),
        background_label=call.integer("background_label", 0),
    )
    results = apply_many(op, call["BBoxes"], call["Scores"])
    return dict(zip(("Out", "Index", "NmsRoisNum"), results, strict=True))
