"""Mathematical functions of one tensor."""

import math
from collections.abc import Callable

import numpy as np

from vx._core.types import Array
from vx.sim._registry import kernel


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "ABS": np.abs,
    "NEG": np.negative,
    "SIGN": np.sign,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "ROUND": np.rint,
    "SQUARE": np.square,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "RCP": lambda x: 1 / x,
    "EXP": np.exp,
    "LOG": np.log,
    "ERF": erf,
    "SIN": np.sin,
    "COS": np.cos,
    "TAN": np.tan,
    "ATAN": np.arctan,
    "ATANH": np.arctanh,
    "ACOSH": np.arccosh,
    "LOGICAL_NOT": np.logical_not,
}


def _register(kind: str, function: Callable[[Array], Array]) -> None:
    kernel(kind)(lambda x: function(x))  # a ufunc's own `out` is not the registry's


for _entry in _FUNCTIONS.items():
    _register(*_entry)
