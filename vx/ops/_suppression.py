"""Greedy non-maximum suppression (NMS)."""

import numpy as np

from vx._core.types import Array

_BLOCK = 64  # one NumPy call a box would cost more than comparing every pair of this many


def suppress(
    corners: Array, scores: Array, overlap: float, most: int, classes: Array | None = None
) -> Array:
    """The indices of up to `most` boxes, best first, of which none overlaps a better one too much.

    `overlap` is the greatest intersection over union. With `classes`, each competes only with its
    own. Of equal scores the first wins.
    """
    rivals = np.argsort(-scores, kind="stable")
    if len(rivals) == 1:
        return rivals[:most]
    sides = np.ascontiguousarray(corners.T)
    kept: list[int] = []

    def clashes(better: Array, worse: Array) -> Array:
        clash: Array = intersection_over_union(sides[:, better], sides[:, worse]) > limit
        return clash if classes is None else clash & (classes[better, None] == classes[worse])

    limit = np.float32(overlap)
    while rivals.size and len(kept) < most:
        block, rivals = rivals[:_BLOCK], rivals[_BLOCK:]
        winners = block[_survivors(clashes(block, block))]
        kept += winners.tolist()
        if rivals.size:
            rivals = rivals[~clashes(winners, rivals).any(axis=0)]
    return np.array(kept[:most], np.intp)


def _survivors(clashes: Array) -> list[int]:
    """Of boxes in order of merit, those that no earlier survivor clashes with."""
    survivors, beaten = [], 0
    for index, row in enumerate(np.packbits(clashes, axis=1, bitorder="little")):
        if not beaten >> index & 1:
            survivors.append(index)
            beaten |= int.from_bytes(row.tobytes(), "little")
    return survivors


def intersection_over_union(a: Array, b: Array) -> Array:
    """Between each box of `a` (4, M) and each of `b` (4, N)."""
    a, b = a[:, :, None], b[:, None]
    with np.errstate(all="ignore"):  # an empty or infinite box overlaps nothing
        sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
        shared = sides[0] * sides[1]
        areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
        return np.asarray(shared / (areas - shared))
