"""Resizing and sampling."""

import numpy as np

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common.resize import resize_linear, resize_nearest
from vx._formats.common.values import Expr, apply, shape_of
from vx._formats.paddle.converters.table import Call, converts
from vx.ops._enums import PadMode, ResizeType

_SAMPLINGS = {"bilinear": ResizeType.BILINEAR, "nearest": ResizeType.NEAREST_NEIGHBOR}
_BORDERS = {"zeros": PadMode.CONSTANT, "border": PadMode.EDGE, "reflection": PadMode.REFLECT}


@converts("bilinear_interp", "bilinear_interp_v2", "nearest_interp", "nearest_interp_v2")
def interpolate(call: Call) -> Expr:
    x = call.channels_first()
    _, _, height, width = shape_of(x)
    given = [] if call.optional("SizeTensor") else call.numbers("Scale", "scale")
    scales = np.broadcast_to(np.asarray(given or 0, np.float32), 2)
    counts = call.ints("SizeTensor", "OutSize")
    if not counts and scales.min() > 0:
        counts = [int(np.float32(height) * scales[0]), int(np.float32(width) * scales[1])]
    counts = counts or [call.integer("out_h"), call.integer("out_w")]
    if min(counts) < 1:
        raise GraphError(f"its output size is {counts}")
    if counts == [height, width]:
        return call["X"]
    axes = zip((height, width), counts, scales, strict=True)
    places = {axis: _places(call, *sizes) for axis, sizes in enumerate(axes, 2)}
    resize = resize_nearest if call.op.startswith("nearest") else resize_linear
    return call.in_own_layout(resize(x, places))


def _places(call: Call, size: int, count: int, scale: np.float32) -> Array:
    """Where each output element lies in the input. float32 decides ties, as in Paddle."""
    check_computable([count])
    index, half = np.arange(count, dtype=np.float32), np.float32(0.5)
    corners = call.flag("align_corners", True)
    if count == 1:
        step = np.float32(0)
    elif corners:
        step = np.float32(size - 1) / np.float32(count - 1)
    elif scale > 0 and call.op.endswith("_v2"):
        step = np.float32(1) / scale
    else:
        step = np.float32(size) / np.float32(count)
    places: Array = index * step
    if call.op.startswith("nearest"):
        places = np.floor(places + half if corners else places)
    elif not corners and call.integer("align_mode", 1) == 0:
        places = (index + half) * step - half
    return places


@converts("grid_sampler")
def grid_sampler(call: Call) -> Expr:
    """2-D, in every mode."""
    op = ops.GridSample(
        call.choice("mode", _SAMPLINGS, "bilinear"),
        call.flag("align_corners", True),
        call.choice("padding_mode", _BORDERS, "zeros"),
    )
    return apply(op, call["X"], call["Grid"])
