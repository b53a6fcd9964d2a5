"""Ops whose results are known at load time."""

import math
from typing import Any

import numpy as np

from vx._core.limits import check_computable
from vx._core.tensor import Tensor
from vx._formats.common.arithmetic import arange
from vx._formats.common.movement import broadcast_to
from vx._formats.common.refusals import choose, refuse_if
from vx._formats.common.values import (
    Constant,
    Expr,
    constant,
    dtype_of,
    shape_of,
    static,
    static_ints,
)
from vx._formats.onnx.converters.table import Call, converts
from vx._formats.onnx.reader import numpy_dtype

_LITERALS = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@converts("Constant")
def literal(call: Call, *, value: Constant | None = None, **other: Any) -> Expr:
    if value:
        return value
    ((name, numbers),) = other.items()
    return constant(numbers, choose("attribute", name, _LITERALS))


@converts("ConstantOfShape")
def constant_of_shape(call: Call, shape: Expr, *, value: Constant | None = None) -> Expr:
    fill = value.real.reshape(()) if value else np.float32(0)
    return broadcast_to(constant(fill), static_ints(shape, "shape"))


@converts("Shape")
def shape(call: Call, x: Expr, *, start: int = 0, end: int | None = None) -> Expr:
    return constant(shape_of(x)[start:end], np.int64)


@converts("Size")
def size(call: Call, x: Expr) -> Expr:
    return constant(math.prod(shape_of(x)), np.int64)


@converts("Range")
def numbers(call: Call, start: Expr, limit: Expr, delta: Expr, *, stash_type: int = 1) -> Expr:
    first, stop, step = (static(x, "range").item() for x in (start, limit, delta))
    return arange(first, stop, step, dtype_of(start))


@converts("EyeLike")
def eye_like(call: Call, x: Expr, *, dtype: int = 0, k: int = 0) -> Expr:
    rows, columns = shape_of(x)
    check_computable((rows, columns))
    return constant(np.eye(rows, columns, k, numpy_dtype(dtype) if dtype else dtype_of(x)))


@converts("NonZero")
def non_zero(call: Call, x: Expr) -> Expr:
    """At run time, the host runs it with the nodes after it, until their shapes are fixed."""
    refuse_if(isinstance(x, Tensor), "its shape changes from run to run")
    data = static(x, "input")
    check_computable((data.ndim, int(np.count_nonzero(data))))
    return constant(np.nonzero(data), np.int64)
