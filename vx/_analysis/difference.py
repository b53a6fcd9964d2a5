"""How far one tensor is from another, in quantization steps."""

import math
from typing import TypedDict

import numpy as np

from vx._core.spec import TensorSpec, broadcast_quantization
from vx._core.types import Array

FLOAT_STEP = 1e-3
"""Floats have no step, so this part of the greatest expected magnitude stands in for one."""


class Difference(TypedDict):
    largest: float | None
    """In steps. None if a NaN or an infinity stands on one side only."""
    share: float
    """The part of all values that is off by half a step or more."""
    cosine: float


def steps_apart(actual: Array, expected: Array) -> Array:
    """The distance between stored values. It is infinite where only one side is finite."""
    if expected.dtype.kind != "f":
        wide = np.int64 if expected.itemsize < 8 else object
        return np.asarray(abs(actual.astype(wide) - expected.astype(wide)), np.float64)
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    magnitude = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) or 1
    with np.errstate(invalid="ignore"):
        steps = np.abs(ours - theirs) / (FLOAT_STEP * magnitude)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0, np.where(np.isnan(steps), np.inf, steps))


def measure(actual: Array, expected: Array, spec: TensorSpec) -> Difference:
    steps = steps_apart(actual, expected)
    largest = float(steps.max())
    return {
        "largest": largest if math.isfinite(largest) else None,
        "share": float(np.mean(steps >= 0.5)),
        "cosine": _cosine(_real(actual, spec), _real(expected, spec)),
    }


def _real(stored: Array, spec: TensorSpec) -> Array:
    scales, zero_points = broadcast_quantization(spec)
    real = (stored.astype(np.float64) - zero_points) * scales
    return np.nan_to_num(real, posinf=0, neginf=0).ravel()


def _cosine(a: Array, b: Array) -> float:
    norms = math.sqrt(a @ a) * math.sqrt(b @ b)
    return min(float(a @ b) / norms, 1.0) if norms else float(np.array_equal(a, b))
