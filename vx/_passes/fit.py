"""Bring a result to the shape that its tensor was declared with. See `Operation.accepts_shape`."""

import math

from vx import ops
from vx._core.tensor import Tensor
from vx._core.types import Shape


def fit(result: Tensor, shape: Shape, out: Tensor | None = None) -> Tensor:
    if math.prod(shape) == result.spec.size:
        return ops.Reshape(shape)(result, out=out)
    return ops.Slice(len(shape), [0] * len(shape), shape)(result, out=out)
