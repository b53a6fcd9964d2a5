import functools

import numpy as np

from vx._core.types import Array
from vx.sim._registry import kernel

_RELATIONS = {
    "VSI_NN_RELATIONAL_OPS_EQUAL": np.equal,
    "VSI_NN_RELATIONAL_OPS_NOT_EQUAL": np.not_equal,
    "VSI_NN_RELATIONAL_OPS_GREAT": np.greater,
    "VSI_NN_RELATIONAL_OPS_GREAT_EQUAL": np.greater_equal,
    "VSI_NN_RELATIONAL_OPS_LESS": np.less,
    "VSI_NN_RELATIONAL_OPS_LESS_EQUAL": np.less_equal,
    "VSI_NN_LOGICAL_AND": np.logical_and,
    "VSI_NN_LOGICAL_OR": np.logical_or,
}


@kernel("ADD", "ADDN")
def add(*terms: Array) -> Array:
    return functools.reduce(np.add, terms)


@kernel("SUBTRACT")
def subtract(a: Array, b: Array) -> Array:
    return np.subtract(a, b)


@kernel("MULTIPLY")
def multiply(a: Array, b: Array, *, scale: float) -> Array:
    return np.asarray(a * b if scale == 1 else a * b * scale)


@kernel("DIVIDE")
def divide(a: Array, b: Array, *, scale: float) -> Array:
    return np.asarray(a / b * scale)


@kernel("FLOORDIV")
def floor_divide(a: Array, b: Array) -> Array:
    return np.asarray(a // b if a.dtype.kind == b.dtype.kind == "i" else np.floor(a / b))


@kernel("MOD")
def mod(a: Array, b: Array, *, fmod: int) -> Array:
    return np.asarray(np.fmod(a, b) if fmod else np.mod(a, b))


@kernel("POW")
def power(a: Array, b: Array) -> Array:
    if b.size == 1 and b.item() == 3:  # as in Gelu; NumPy's general power is ten times slower
        return np.asarray(np.square(a, dtype=np.float64) * a)
    return np.asarray(np.float_power(a, b))


@kernel("MAXIMUM")
def maximum(a: Array, b: Array) -> Array:
    return np.maximum(a, b)


@kernel("MINIMUM")
def minimum(a: Array, b: Array) -> Array:
    return np.minimum(a, b)


@kernel("RELATIONAL_OPS", "LOGICAL_OPS")
def relate(a: Array, b: Array, *, op: str) -> Array:
    return np.asarray(_RELATIONS[op](a, b))


@kernel("SELECT", moves_data=True)
def select(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
