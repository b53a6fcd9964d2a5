"""Assertions for your own tests of models."""

import numpy as np
import numpy.typing as npt

from vx._analysis.difference import FLOAT_STEP, steps_apart
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor

__all__ = ["assert_close"]


def assert_close(
    actual: npt.ArrayLike,
    expected: npt.ArrayLike,
    spec: Tensor | TensorSpec | None = None,
    *,
    steps: float = 1,
) -> None:
    """Fail unless the arrays have one shape, and no value is more than `steps` off.

    Integers are stored values, and a step is 1. Given the quantized tensor or its `spec`, floats
    are real values, and are quantized first. Otherwise a step between floats is a thousandth of
    the greatest magnitude in `expected`.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not steps >= 0:
        raise ValueError(f"steps is {steps}; give 0 or more")
    ours, theirs = np.asarray(actual), np.asarray(expected)
    if ours.shape != theirs.shape:
        raise AssertionError(f"the shape is {ours.shape}, and {theirs.shape} was expected")
    spec = spec.spec if isinstance(spec, Tensor) else spec
    if not isinstance(spec, TensorSpec | None):
        raise TypeError(f"spec is a {type(spec).__name__}; pass one tensor, as model.outputs[0]")
    if spec and spec.quantization:
        if np.isnan(ours).any() or np.isnan(theirs).any():
            raise AssertionError("a value is NaN, which no quantized tensor can hold")
        ours, theirs = (spec.quantize(x) if x.dtype.kind == "f" else x for x in (ours, theirs))
    if (ours.dtype.kind == "f") != (theirs.dtype.kind == "f"):
        raise TypeError(
            f"actual is {ours.dtype} and expected is {theirs.dtype}; "
            "pass the quantized tensor as spec, or convert one of them"
        )
    apart = steps_apart(ours, theirs)
    if not (beyond := np.count_nonzero(apart > steps)):
        return
    worst = tuple(int(index) for index in np.unravel_index(apart.argmax(), apart.shape))
    message = (
        f"{beyond} of {apart.size} values ({beyond / apart.size:.2%}) are more than {steps:g} "
        f"step(s) off. The worst, at {worst}, is {apart[worst]:g} off: {ours[worst]} where "
        f"{theirs[worst]} was expected."
    )
    if theirs.dtype.kind == "f":
        message += f" A step is {FLOAT_STEP:g} of the greatest expected magnitude."
    elif spec and spec.quantization and len(spec.quantization.scales) == 1:
        message += f" A step is {spec.scale:g}."
    raise AssertionError(message)
