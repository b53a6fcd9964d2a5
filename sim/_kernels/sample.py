"""Kernels that read an image where another tensor says."""

import itertools

import numpy as np

from vx._core.errors import GraphError
from vx._core.types import Array
from vx.sim._registry import Sizes, kernel
from vx.sim._windows import channel_first, channel_last


@kernel("GRID_SAMPLE")
def grid_sample(x: Array, grid: Array, *, align_corners: bool, padding_mode: str) -> Array:
    image = np.ascontiguousarray(channel_last(x))
    batch = np.arange(len(x))[:, None, None]
    columns, rows = (
        _taps(_to_pixels(grid[..., axis], size, align_corners, padding_mode), size)
        for axis, size in enumerate(x.shape[:1:-1])
    )
    y = np.zeros((*grid.shape[:3], x.shape[1]), np.float32)
    for (row, down), (column, across) in itertools.product(rows, columns):
        y += image[batch, row, column] * (down * across)[..., None]
    return channel_first(y)


def _to_pixels(points: Array, size: int, align_corners: bool, padding_mode: str) -> Array:
    span, start = (size - 1, 0.0) if align_corners else (size, -0.5)
    offsets = (np.nan_to_num(points) + 1) * (span / 2)
    if padding_mode == "VSI_NN_PAD_MODE_CONSTANT":
        return np.asarray(np.clip(offsets + start, -2, size + 1))
    if padding_mode == "VSI_NN_PAD_MODE_REFLECT" and span:
        offsets = span - np.abs(offsets % (2 * span) - span)
    return np.asarray(np.clip(offsets + start, 0, size - 1))


def _taps(places: Array, size: int) -> list[tuple[Array, Array]]:
    """Indices along one axis with their weights, which are 0 outside the image."""
    below = np.floor(places)
    taps = [(below, below + 1 - places), (below + 1, places - below)]
    return [
        (np.clip(index, 0, size - 1).astype(np.intp), weight * ((index >= 0) & (index < size)))
        for index, weight in taps
    ]


@kernel("ROI_ALIGN")
def roi_align(
    x: Array,
    rois: Array,
    batch_index: Array,
    *,
    output_height: int,
    output_width: int,
    height_ratio: float,
    width_ratio: float,
    height_sample_num: int,
    width_sample_num: int,
) -> Array:
    height, width = x.shape[2:]
    corners = rois / np.array([width_ratio, height_ratio] * 2, np.float32)
    regions = []
    for image, (left, top, right, bottom) in zip(_images(x, batch_index), corners, strict=True):
        rows, down = _bin_weights(top, bottom, output_height, height_sample_num, height)
        columns, across = _bin_weights(left, right, output_width, width_sample_num, width)
        regions.append(down @ image[:, rows, columns] @ across.T)
    return np.stack(regions)


def _bin_weights(
    start: float, end: float, bins: int, samples: int, size: int
) -> tuple[slice, Array]:
    """The pixels that a region touches along one axis, and the weight of each in each bin."""
    length = max(end - start, 1) / bins
    samples = samples or int(np.clip(np.ceil(length - 1e-5), 1, size))
    places = start + (np.arange(bins * samples) + 0.5) * length / samples
    inside = (places >= -1) & (places < size + 1)
    places = np.clip(np.nan_to_num(places), 0, size - 1)
    pixels = np.arange(int(places[0]), min(int(places[-1]) + 2, size))
    weights = np.maximum(1 - np.abs(places[:, None] - pixels), 0) * inside[:, None]
    means = weights.reshape(bins, samples, -1).mean(1)
    return slice(pixels[0], pixels[-1] + 1), means.astype(np.float32)


@kernel("ROI_POOL")
def roi_pool(x: Array, rois: Array, *, scale: float, size: Sizes) -> Array:
    corners = np.rint(rois[:, 1:] * np.float32(scale)).astype(np.int64)
    y = np.zeros((len(rois), size[1], size[0], x.shape[1]), np.float32)
    images = _images(channel_last(x), np.rint(rois[:, 0]))
    for region, image, (left, top, right, bottom) in zip(y, images, corners, strict=True):
        columns = _bins(left, right, size[0], x.shape[3])
        for i, rows in _bins(top, bottom, size[1], x.shape[2]):
            band = image[rows].max(0)
            for j, span in columns:
                region[i, j] = band[span].max(0)
    return channel_first(y)


def _bins(first: int, last: int, count: int, size: int) -> list[tuple[int, slice]]:
    """Those bins along one axis that hold some of the image."""
    length = np.float32(max(last - first + 1, 1)) / np.float32(count)
    edges = np.arange(count + 1, dtype=np.float32) * length
    starts = np.clip(np.floor(edges[:-1]) + first, 0, size).astype(int)
    ends = np.clip(np.ceil(edges[1:]) + first, 0, size).astype(int)
    return [(i, slice(starts[i], ends[i])) for i in range(count) if starts[i] < ends[i]]


def _images(x: Array, indices: Array) -> list[Array]:
    if not np.all((indices >= 0) & (indices < len(x))):
        raise GraphError(f"a region names an image outside the batch; give 0 to {len(x) - 1}")
    return [x[int(index)] for index in indices]
