import numpy as np

from vx._core.types import Array
from vx.sim._indices import checked
from vx.sim._registry import Sizes, kernel

_REDUCTIONS: dict[str, np.ufunc] = {
    "VSI_NN_REDUCTION_TYPE_ADD": np.add,
    "VSI_NN_REDUCTION_TYPE_MUL": np.multiply,
    "VSI_NN_REDUCTION_TYPE_MAX": np.maximum,
    "VSI_NN_REDUCTION_TYPE_MIN": np.minimum,
}


@kernel("SCATTER_ND")
def scatter_nd(indices: Array, updates: Array, *, shape: Sizes) -> Array:
    zeros = np.zeros(shape[::-1], updates.dtype)
    return scatter_nd_update(zeros, indices, updates, reduction="VSI_NN_REDUCTION_TYPE_ADD")


@kernel("SCATTER_ND_UPDATE")
def scatter_nd_update(x: Array, indices: Array, updates: Array, *, reduction: str = "") -> Array:
    coordinates = indices.reshape(-1, indices.shape[-1] if indices.ndim > 1 else 1).T
    places = tuple(map(checked, coordinates, x.shape))
    slices = updates.reshape(-1, *x.shape[len(places) :])
    result = x.astype(np.result_type(x, updates))
    if reduction:
        _REDUCTIONS[reduction].at(result, places, slices)
    else:
        result[places] = slices
    return result


@kernel("ONE_HOT")
def one_hot(indices: Array, *, depth: int, on_value: float, off_value: float, axis: int) -> Array:
    hot = np.trunc(indices)[..., None] == np.arange(depth)
    return np.moveaxis(np.where(hot, np.float32(on_value), np.float32(off_value)), -1, ~axis)
