"""The steps that slide a window over an image, and what they share."""

from typing import Any

import numpy as np
import numpy.typing as npt

from vx._core.types import Array
from vx.sim._engine.lowering import Lowering
from vx.sim._engine.steps import pieces
from vx.sim._engine.views import BYTE, CHANNEL_LAST, FLOAT, SHORT, View, allocate, need
from vx.sim._windows import Geometry

Fields = dict[str, Any]

POINTWISE = Geometry((1, 1), (1, 1), (0, 0, 0, 0))
_LINE = 64  # channels; two threads must not write into one cache line
_ENOUGH_TASKS = 8
_BAND = 1024  # pixels
_ABREAST = 4  # as in slide.h


def windows_of(x: View, geometry: Geometry, zero_point: int) -> Fields:
    images, channels, *sizes = x.shape
    fields: Fields = {"data": x, "images": images, "channels": channels, "zero_point": zero_point}
    for axis, name in enumerate(("across", "down")):
        size, before = sizes[~axis], geometry.pad[2 * axis]
        steps = geometry.ksize[axis], geometry.stride[axis], geometry.dilation[axis]
        need(min(*steps, geometry.output(axis, size)) > 0 and before >= 0)
        fields[name] = (size, geometry.output(axis, size), *steps, before)
    strides = {"image_stride": x.strides[0], "row_stride": x.strides[2]}
    return {**fields, **strides, "pixel_stride": x.strides[3], "element": x.dtype.itemsize}


def by_channel(lowering: Lowering, values: npt.ArrayLike, channels: int, dtype: Any) -> View:
    """One value for each channel, and zeros up to a whole panel."""
    panel = lowering.instruction_set.panel
    padded = np.zeros(pieces(channels, panel) * panel, dtype)
    padded[:channels] = np.ravel(values)
    return View.of(padded)


def _with_output(x: Fields, out: Fields, channels: int) -> tuple[View, Fields]:
    shape = x["images"], channels, x["down"][1], x["across"][1]
    dtype = {1: BYTE, 2: SHORT, 4: FLOAT}[(x | out)["element"]]
    y = View.new(shape, dtype, CHANNEL_LAST)
    return y, {"x": x, "out": {**out, "y": y, "channels": channels, "element": dtype.itemsize}}


def _planes(weights: Array, element: int) -> list[Array]:
    return [weights & 255, weights >> 8] if element == SHORT.itemsize else [weights]


def convolve(lowering: Lowering, x: Fields, rows: Array | View, out: Fields, **more: Any) -> View:
    """`rows` has each output channel's (H, W, Ic), in float32 or as centred integers.

    A view is a stack of such matrices, which share the pixels out evenly.
    """
    channels, block = rows.shape[-2], lowering.c.BLOCK
    y, fields = _with_output(x, out, channels)
    if isinstance(rows, View):
        matrices, planes = rows.shape[0], [{"words": _pack_each_run(lowering, rows)}]
    else:
        matrices = 1
        planes = [_pack(lowering.instruction_set, each) for each in _planes(rows, x["element"])]
    pixels, depth = y.size // channels // matrices, planes[0]["words"].shape[1]
    blocks = matrices * pieces(pixels, block)
    # Each part of the channels gathers the same windows again, so there are as few as will do.
    span = _LINE * pieces(pieces(channels, _LINE), pieces(_ENOUGH_TASKS, blocks))
    fields |= {"weights": planes, "depth": depth, "span": span, "pixels": pixels, **more}
    fields["is_direct"] = _lies_as_rows(x, lowering.instruction_set.group)
    lowering.add(
        "convolve", fields, blocks * pieces(channels, span), 4 * len(planes) * block * depth
    )
    return y


def _lies_as_rows(x: Fields, group: int) -> bool:
    """Whether each window is one pixel, in the form that the product takes."""
    view, axes = x["data"].transpose(CHANNEL_LAST), (x["down"], x["across"])
    is_pointwise = all(rest == [size, 1, 1, 1, 0] for size, *rest in axes)
    rows = view.reshaped((view.size // x["channels"], x["channels"]))
    is_even = bool(rows) and rows.strides[0] == x["pixel_stride"]
    return is_pointwise and is_even and (view.dtype == FLOAT or (view.dtype, group) == (BYTE, 4))


def _pack_each_run(lowering: Lowering, rows: View) -> View:
    """Computed floats as (panel, tap, channel). A matrix's spare lanes hold anything."""
    (matrices, channels, taps), panel = rows.shape, lowering.instruction_set.panel
    packed = View.new((matrices, pieces(channels, panel), taps, panel), FLOAT)
    whole, rest = divmod(channels, panel)
    for first, count, width in ((0, whole, panel), (whole, 1, rest)):
        if count * width:
            some = rows.along(1, first * panel, count * width)
            some = lowering.reshape(some, (matrices, count, width, taps)).transpose((0, 1, 3, 2))
            lowering.copy(some, packed.along(1, first, count).along(3, 0, width))
    return lowering.reshape(packed, (matrices * packed.shape[1], taps, panel))


def _pack(instruction_set: Any, rows: Array) -> Fields:
    """Weights as (panel, word, channel, weight in the word), and what was taken off each."""
    group, shift, dtype = 1, 0, rows.dtype
    if rows.dtype != FLOAT:
        group, least = instruction_set.group, instruction_set.least_weight
        dtype = np.dtype(np.int16 if group == 2 else np.int8 if least else np.uint8)
        if group == 4 and not least <= rows.min() <= rows.max() <= least + 255:
            shift = int(rows.min()) - least
    panel, (channels, taps) = instruction_set.panel, rows.shape
    view = View.new((pieces(channels, panel), pieces(taps, group), panel, group), dtype)
    view.buffer.memory = allocate(view.buffer.size)
    for packed, start in zip(view.array, range(0, channels, panel), strict=True):
        some = np.zeros((panel, len(packed) * group), dtype)
        some[: channels - start, :taps] = rows[start : start + panel] - shift
        packed.view(np.int32)[..., 0] = some.view(np.int32).T
    return {"words": view, "shift": shift}


def slide(lowering: Lowering, x: Fields, weights: Array | float | None, out: Fields) -> View:
    """`weights` is (C, H, W), or one number for every tap. None takes the maximum."""
    channels, panel = x["channels"], lowering.instruction_set.panel
    y, fields = _with_output(x, out, channels)
    if isinstance(weights, np.ndarray):
        dtype = np.int32 if x["data"].dtype == SHORT else np.float32
        taps = np.zeros((pieces(channels, panel) * panel, weights[0].size), dtype)
        taps[:channels] = weights.reshape(channels, -1)
        panels = taps.reshape(-1, panel, taps.shape[1]).swapaxes(1, 2)
        fields["weights"] = list(map(View.of, _planes(panels, x["element"])))
        fields |= {"panel_stride": taps.shape[1] * panel, "tap_stride": panel}
    else:
        fields["weights"] = [View.of(np.full(panel, weights or 0, np.float32))]
    if weights is None:
        least = -np.inf if y.dtype == FLOAT else np.iinfo(y.dtype).min
        fields |= {"is_maximum": True, "padding": least}
    _, columns, ksize, stride, dilation, _ = x["across"]
    width = (pieces(columns, _ABREAST) * _ABREAST - 1) * stride + (ksize - 1) * dilation + 1
    _, rows, ksize, _, dilation, _ = x["down"]
    ring = 1 << ((ksize - 1) * dilation).bit_length()
    band = pieces(rows, pieces(rows, max(pieces(_BAND, columns), 4 * ring)))
    fields |= {"ring": ring, "width": width, "band": band, "span": _LINE}
    tasks = x["images"] * pieces(rows, band) * pieces(channels, _LINE)
    lowering.add("slide", fields, tasks, 4 * panel * ring * width)
    return y
