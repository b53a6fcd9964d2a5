"""Expand a constant that is stored in TFLite's sparse format."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from vx._core.errors import ModelError
from vx._core.limits import MAX_RANK, check_computable
from vx._core.types import Array

_WIDEST_EMPTY_BLOCK = 2**16


class Compressed(NamedTuple):
    """Entry `i` of the level above holds the positions `indices[segments[i]:segments[i + 1]]`."""

    segments: Array
    indices: Array


Level: TypeAlias = int | Compressed
"""The size of a dense axis, or the occupied positions of a sparse one."""


def densify(
    data: Array,
    itemsize: int,
    shape: Sequence[int],
    traversal_order: Sequence[int],
    block_map: Sequence[int],
    levels: Sequence[Level],
) -> Array:
    """From the bytes of the stored values to the bytes of the whole tensor.

    `levels` follow `traversal_order`: first the tensor's axes, then those within a block.
    """
    rank = len(shape)
    check_computable(shape)
    try:
        _check_levels(rank, traversal_order, block_map, levels)
        segments = [len(level.segments) for level in levels if isinstance(level, Compressed)]
        positions = _walk(levels, most=max([len(data), *segments]))
        coordinates = dict(zip(traversal_order[:rank], positions, strict=False))
        blocks = zip(traversal_order[rank:], levels[rank:], positions[rank:], strict=True)
        for axis, size, within in blocks:
            split = block_map[axis - rank]
            coordinates[split] = coordinates[split] * size + within
        places = np.ravel_multi_index([coordinates[axis] for axis in range(rank)], shape)
        values = data.reshape(len(places), itemsize)
    except ValueError as error:
        raise ModelError(f"a sparse tensor is damaged ({error}); convert the model again") from None
    dense = np.zeros((math.prod(shape), itemsize), np.uint8)
    dense[places] = values
    return dense.ravel()


def _check_levels(
    rank: int, order: Sequence[int], block_map: Sequence[int], levels: Sequence[Level]
) -> None:
    """Require one level for each axis, and then dense ones that each split an axis into blocks."""
    if not 0 < rank <= len(levels) <= 2 * MAX_RANK or len(order) != len(levels):
        raise ValueError(f"it has {len(levels)} levels for rank {rank}, and orders {len(order)}")
    if sorted(order[:rank]) != list(range(rank)):
        raise ValueError(f"its traversal order {list(order)} does not start with its {rank} axes")
    for axis, level in zip(order[rank:], levels[rank:], strict=True):
        if not 0 <= axis - rank < len(block_map) or not 0 <= block_map[axis - rank] < rank:
            raise ValueError(f"its block map gives no axis of the tensor for block axis {axis}")
        if isinstance(level, Compressed):
            raise ValueError(f"its block axis {axis} is sparse, not dense")


def _walk(levels: Sequence[Level], most: int) -> list[Array]:
    """For each level, the position on it of every stored value."""
    positions: list[Array] = []
    for level in levels:
        parents = len(positions[0]) if positions else 1
        if isinstance(level, Compressed):
            children: Array = np.diff(level.segments.astype(np.int64))
            own = level.indices.astype(np.int64)
            if (len(children), children.sum()) != (parents, len(own)):
                raise ValueError("its segments do not fit its indices")
        elif max(parents, 1) * level > max(most, _WIDEST_EMPTY_BLOCK):
            raise ValueError("it has more places than values")
        else:
            children, own = np.full(parents, level), np.tile(np.arange(level), parents)
        positions = [*(np.repeat(above, children) for above in positions), own]
    return positions
