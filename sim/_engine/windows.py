"""The steps that slide a window over an image, and what they share."""

import math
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
_WORD = 4  # bytes
_ROOM = (1 << 16) - 2
"""Weights of this total magnitude, times any int16, fit 32 bits beside what a carry leaves."""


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


def convolve(lowering: Lowering, x: Fields, rows: Array | View, out: Fields, **more: Any) -> View:
    """`rows` has each output channel's (H, W, Ic), in float32 or as centred integers.

    A view is a stack of such matrices, which share the pixels out evenly.
    """
    channels, block = rows.shape[-2], lowering.c.BLOCK
    y, fields = _with_output(x, out, channels)
    size = x["element"] if x["data"].dtype != BYTE else _WORD // lowering.instruction_set.group
    fields |= _staging(x, size, block)
    if isinstance(rows, View):
        matrices, fields["weights"] = rows.shape[0], _pack_each_run(lowering, rows)
    else:
        pieces_of_rows = rows.reshape(channels, -1, fields["adjacent"])
        matrices = 1
        fields |= _pack(lowering.instruction_set, pieces_of_rows, _WORD // size)
    if x["data"].dtype == SHORT:
        fields["carries"] = View.of(_carries(fields["weights"].array))
    pixels = y.size // channels // matrices
    blocks = matrices * pieces(pixels, block)
    # Each part of the channels copies the same pixels again, so there are as few as will do.
    span = _LINE * pieces(pieces(channels, _LINE), pieces(_ENOUGH_TASKS, blocks))
    fields |= {"span": span, "pixels": pixels, **more}
    lowering.add("convolve", fields, blocks * pieces(channels, span), fields["line"] * x["down"][2])
    return y


def _staging(x: Fields, size: int, block: int) -> Fields:
    """How a block's windows lie in the scratch, where a value has `size` bytes."""
    (_, columns, ksize, stride, dilation, _), pitch = x["across"], x["channels"] * size
    runs, extent = min(pieces(block - 1, columns) + 1, block), (ksize - 1) * dilation + 1
    width = block * stride * (columns > 1) + runs * extent
    line = (pieces(width * pitch, _LINE) + 1) * _LINE
    taps = ksize if dilation == 1 else 1
    rows, apart, words = np.ogrid[: x["down"][2], : ksize // taps, : taps * pitch : _WORD]
    offsets = (rows * line + apart * dilation * pitch + words).astype(np.int32).ravel()
    fields = {"line": line, "adjacent": taps * x["channels"], "depth": len(offsets)}
    return fields | {"offsets": View.of(offsets)}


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


def _pack(instruction_set: Any, rows: Array, group: int) -> Fields:
    """Weights as (panel, word, channel, weight in the word), and what was taken off each.

    They come as (channel, piece, weight), and each piece starts a word.
    """
    shift, least = 0, instruction_set.least_weight
    dtype = np.dtype({1: np.float32, 2: np.int16, 4: np.int8 if least else np.uint8}[group])
    if group == 4 and not least <= rows.min() <= rows.max() <= least + 255:
        shift = int(rows.min()) - least
    panel, (channels, count, taps) = instruction_set.panel, rows.shape
    view = View.new((pieces(channels, panel), count * pieces(taps, group), panel, group), dtype)
    view.buffer.memory = allocate(view.buffer.size)
    for packed, start in zip(view.array, range(0, channels, panel), strict=True):
        some = np.zeros((panel, count, pieces(taps, group) * group), dtype)
        some[: channels - start, :, :taps] = rows[start : start + panel] - shift
        packed.view(np.int32)[..., 0] = some.reshape(panel, -1).view(np.int32).T
    return {"weights": view, "shift": shift}


def _carries(weights: Array) -> Array:
    """For each panel of packed int16, the words before which its sums must make room."""
    magnitudes = np.abs(weights, dtype=np.int32)
    sizes = magnitudes[..., 0] + magnitudes[..., 1]
    need(sizes.max() <= _ROOM)
    carries, totals = np.zeros(sizes.shape[:2], np.uint8), np.zeros_like(sizes[:, 0])
    for word, size in enumerate(sizes.swapaxes(0, 1)):
        carries[:, word] = is_full = (totals + size).max(1) > _ROOM
        totals[is_full] = 0
        totals += size
    return carries


def slide(lowering: Lowering, x: Fields, weights: Array | float | None, out: Fields) -> View:
    """`weights` is (C, H, W), or one number for every tap. None takes the maximum."""
    channels, panel = x["channels"], lowering.instruction_set.panel
    y, fields = _with_output(x, out, channels)
    dtype, (_, columns, ksize, stride, dilation, _) = x["data"].dtype, x["across"]
    group, padding = 1 if dtype == FLOAT or weights is None else 2, x["zero_point"]
    if weights is None:
        padding = -np.inf if dtype == FLOAT else np.iinfo(dtype).min
    is_uniform = not isinstance(weights, np.ndarray)
    kernels = (
        weights if isinstance(weights, np.ndarray) else np.full((panel, 1, ksize), weights or 0)
    )
    planes = [kernels & 255, kernels >> 8] if dtype == SHORT and group == 2 else [kernels]
    fields["weights"] = [_pack(lowering.instruction_set, each, group)["weights"] for each in planes]
    fields |= {"is_uniform": is_uniform, "is_maximum": weights is None}

    step = math.gcd(stride, group * dilation)
    ksize, stride, dilation = pieces(ksize, group), stride // step, group * dilation // step
    width = (pieces(columns, _ABREAST) * _ABREAST - 1) * stride + (ksize - 1) * dilation + 1
    fields |= {"words": (0, columns, ksize, stride, dilation), "step": step, "width": width}
    _, rows, ksize, _, dilation, _ = x["down"]
    ring = 1 << ((ksize - 1) * dilation).bit_length()
    band = pieces(rows, pieces(rows, max(pieces(_BAND, columns), 4 * ring)))
    fields |= {"ring": ring, "band": band, "span": _LINE}
    fields["padding"] = View.of(np.full(panel, padding, dtype))
    tasks = x["images"] * pieces(rows, band) * pieces(channels, _LINE)
    lowering.add("slide", fields, tasks, _WORD * panel * ring * width)
    return y
