"""Ops whose results are known once shapes are. What is computed from them folds too."""

import math
from dataclasses import replace

import numpy as np

from vx import ops
from vx._core.limits import check_computable
from vx._core.tensor import Tensor
from vx._formats.common.importer import static_value
from vx._formats.tflite.converters.table import Call, converts, integers
from vx.ops._retyping import reshaped


@converts("SHAPE")
def shape(call: Call, x: Tensor) -> Tensor:
    return call.constant(x.spec.array_shape)


@converts("RANK")
def rank(call: Call, x: Tensor) -> Tensor:
    return call.constant(x.spec.rank)


@converts("ZEROS_LIKE")
def zeros_like(call: Call, x: Tensor) -> Tensor:
    return call.full(x.spec.array_shape, call.out.zero_point)


@converts("BROADCAST_ARGS")
def broadcast_args(call: Call, a: Tensor | None, b: Tensor | None) -> Tensor:
    return call.constant(np.broadcast_shapes(integers(a, "shape"), integers(b, "shape")))


@converts("RANGE")
def range_(call: Call, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, last, step = (static_value(bound, "range").item() for bound in (start, limit, delta))
    count = math.ceil((last - first) / step)
    check_computable([count])
    return call.constant(first + step * np.arange(count))


@converts("WHERE")
def where(call: Call, condition: Tensor) -> Tensor:
    """Only of a constant, since the result's size depends on the values."""
    return call.constant(np.argwhere(static_value(condition, "condition")))


@converts("FILL")
def fill(call: Call, sizes: Tensor | None, value: Tensor) -> Tensor:
    spec = replace(call.out, shape=tuple(integers(sizes, "shape")[::-1]))
    if value.is_const_tensor:
        return call.full(spec.array_shape, value.copy_data_from_tensor().item())
    return ops.Broadcast(spec.shape)(reshaped(value, (1,) * spec.rank), out=call.out)
