"""Resize exactly as the source format does, whatever its rule.

A front end works out where each output element reads. Where some setting of the NPU's `Resize`
reads the same places, that op is used. Any other rule becomes a gather or a matrix product.
"""

import math
from collections.abc import Mapping

import numpy as np

from vx import ops
from vx._core.limits import check_computable
from vx._core.types import Array
from vx._formats.common.layers import matmul
from vx._formats.common.movement import gather, reshape, swap_axes, transpose
from vx._formats.common.values import Expr, apply, constant, like, rank_of, shape_of
from vx.ops._enums import ResizeType

_SETTINGS = ((False, False), (False, True), (True, False))  # align_corners, half_pixel_centers
_FLOAT32_SLACK = 4 * float(np.finfo(np.float32).eps)


def resize_nearest(x: Expr, indices: Mapping[int, Array]) -> Expr:
    """`indices` gives, by axis from 0, the input index of each output element. They are clamped."""
    indices = _changed(x, indices)
    if resized := _native(x, ResizeType.NEAREST_NEIGHBOR, indices):
        return resized
    for axis, taken in indices.items():
        x = gather(x, constant(taken, np.int32), axis)
    return x


def resize_linear(x: Expr, places: Mapping[int, Array]) -> Expr:
    """`places` are like the indices of `resize_nearest`, but fall between elements."""
    places = _changed(x, places)
    if resized := _native(x, ResizeType.BILINEAR, places):
        return resized
    for axis, taken in places.items():
        size = shape_of(x)[axis]
        check_computable((len(taken), size))
        x = resample(x, axis, np.maximum(1 - np.abs(taken[:, None] - np.arange(size)), 0))
    return x


def resample(x: Expr, axis: int, weights: Array) -> Expr:
    """Multiply each line along `axis` by `weights`, which is (new size, old size)."""
    lines = matmul(swap_axes(x, axis, -1), like(x, weights), transpose_b=True)
    return swap_axes(lines, axis, -1)


def _changed(x: Expr, places: Mapping[int, Array]) -> dict[int, Array]:
    sizes = shape_of(x)
    clamped = {axis: np.clip(taken, 0, sizes[axis] - 1) for axis, taken in places.items()}
    return {
        axis: taken
        for axis, taken in sorted(clamped.items())
        if len(taken) != sizes[axis] or (taken != np.arange(len(taken))).any()
    }


def _native(x: Expr, kind: ResizeType, places: Mapping[int, Array]) -> Expr | None:
    if not places or len(places) > 2:
        return None
    for setting in _SETTINGS:
        if all(_reads(kind, *setting, shape_of(x)[axis], taken) for axis, taken in places.items()):
            break
    else:
        return None
    others = [axis for axis in range(rank_of(x)) if axis not in places]
    perm = [*others, *places]
    x = transpose(x, perm)
    kept, resized = shape_of(x)[: len(others)], [len(taken) for taken in places.values()]
    *outer, height, width = (1, *shape_of(x))
    image = reshape(x, (math.prod(outer[:-1]), math.prod(outer[-1:]), height, width))
    target = [height, *resized][-2:]
    y = apply(ops.Resize(kind, 0, *setting, target[0], target[1]), image)
    return transpose(reshape(y, (*kept, *resized)), np.argsort(perm).tolist())


def _reads(kind: ResizeType, corners: bool, centers: bool, size: int, wanted: Array) -> bool:
    """Whether the NPU, which works in float32, reads an axis of `size` at `wanted`."""
    count, half = len(wanted), np.float32(centers / 2)
    inset = int(corners and count > 1)
    scale = np.float32(size - inset) / np.float32(count - inset)
    places = (np.arange(count, dtype=np.float32) + half) * scale
    if kind is ResizeType.NEAREST_NEIGHBOR:
        nearest = np.floor(places + np.float32(corners / 2))
        return np.array_equal(np.minimum(nearest, size - 1), wanted)
    return np.allclose(np.clip(places - half, 0, size - 1), wanted, 0, _FLOAT32_SLACK * size)
