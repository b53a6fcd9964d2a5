import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vx._core.types import Array
from vx.sim._registry import kernel


@kernel("BATCH_NORM")
def batch_norm(
    x: Array, mean: Array, variance: Array, gamma: Array, beta: Array, *, eps: float
) -> Array:
    mean, variance, gamma, beta = (_along(v, x.ndim - 2) for v in (mean, variance, gamma, beta))
    return np.asarray((x - mean) * (gamma / np.sqrt(variance + eps)) + beta)


@kernel("INSTANCE_NORM")
def instance_norm(x: Array, beta: Array, gamma: Array, *, eps: float) -> Array:
    standard = _standardize(x, tuple(range(2, x.ndim)), eps)
    return np.asarray(standard * _along(gamma, x.ndim - 2) + _along(beta, x.ndim - 2))


@kernel("LAYER_NORM")
def layer_norm(x: Array, beta: Array, gamma: Array, *, axis: int, eps: float) -> Array:
    return np.asarray(_standardize(x, (~axis,), eps) * _along(gamma, axis) + _along(beta, axis))


@kernel("L2_NORMALIZE")
def l2_normalize(x: Array, *, axis: int) -> Array:
    squares = np.square(x, dtype=np.float64).sum(~axis, keepdims=True)
    return np.asarray(x / np.sqrt(np.maximum(squares, 1e-12)))


@kernel("LRN2")
def local_response_norm(
    x: Array, *, size: int, alpha: float, beta: float, bias: float, axis: int
) -> Array:
    reach = min(size // 2, x.shape[~axis])
    padding = [(0, 0)] * x.ndim
    padding[~axis] = (reach, reach)
    squares = np.pad(np.square(x, dtype=np.float64), padding)
    sums = sliding_window_view(squares, 2 * reach + 1, ~axis).sum(-1)
    return np.asarray(x / (bias + alpha * sums) ** beta)


def _standardize(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    centred = x - x.mean(axes, np.float64, keepdims=True)
    return np.asarray(centred / np.sqrt(np.square(centred).mean(axes, keepdims=True) + eps))


def _along(vector: Array, axis: int) -> Array:
    return vector.reshape(-1, *[1] * axis)
