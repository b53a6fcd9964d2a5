import math

import numpy as np

from vx._core.types import Array
from vx.sim._indices import checked
from vx.sim._registry import kernel


@kernel("GATHER", moves_data=True)
def gather(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
    indices = checked(indices, x.shape[~axis], from_end=True)
    if not batch_dims:
        return np.take(x, indices, ~axis)
    batch = math.prod(x.shape[:batch_dims])
    entries = zip(x.reshape(batch, *x.shape[batch_dims:]), indices.reshape(batch, -1), strict=True)
    return np.stack([np.take(entry, own, ~axis) for entry, own in entries])


@kernel("GATHER_ELEMENTS", moves_data=True)
def gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[~axis] = checked(indices, x.shape[~axis], from_end=True)
    return x[tuple(positions)]


@kernel("GATHER_ND", moves_data=True)
def gather_nd(x: Array, indices: Array) -> Array:
    coordinates = np.moveaxis(indices, -1, 0)[::-1] if indices.ndim > 1 else [indices]
    return x[tuple(map(checked, coordinates, x.shape))]


@kernel("HASHTABLE_LOOKUP")
def hashtable_lookup(lookups: Array, keys: Array, values: Array) -> tuple[Array, Array]:
    rows = np.searchsorted(keys, lookups).clip(max=len(keys) - 1)
    hits = keys[rows] == lookups
    found = values[rows]
    found[~hits] = 0
    return found, hits
