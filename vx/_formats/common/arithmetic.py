"""Builders that compute. On integer constants, which shapes are, they are exact."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.operation import Operation
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.movement import reshape
from vx._formats.common.values import (
    Constant,
    Expr,
    apply,
    constant,
    datatype_of,
    dtype_of,
    like,
    numpy_axis,
    rank_of,
    shape_of,
    vx_axis,
)

_REDUCERS: dict[object, np.ufunc] = {
    ops.ReduceMax: np.maximum,
    ops.ReduceMin: np.minimum,
    ops.ReduceProd: np.multiply,
    ops.ReduceSum: np.add,
}


def cast(x: Expr, dtype: npt.DTypeLike) -> Expr:
    if dtype_of(x) == dtype:
        return x
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return Constant(x.real.astype(dtype), name=x.name)
    datatype = datatype_of(dtype)
    if datatype is x.datatype:
        return x
    if np.dtype(dtype).kind == "b":
        return apply(ops.NotEqual(), x, like(x, 0))
    if dtype_of(x).kind in "iu" and np.dtype(dtype).kind in "iu":
        return wrap_to(x, TensorSpec(datatype))
    floats = datatype.is_float and x.datatype.is_float
    return apply(ops.DataConvert() if floats else ops.Cast(), x, dtype=dtype)


def wrap_to(x: Tensor, result: TensorSpec) -> Tensor:
    """Cast integers as C does, keeping their low bits. The NPU's own cast saturates."""
    (least, most), (x_least, x_most) = result.datatype.limits, x.datatype.limits
    if result.datatype.bits <= 16 and not least <= x_least <= x_most <= most:
        x = x if x.datatype is DataType.INT32 else ops.Cast()(x, out=TensorSpec(DataType.INT32))
        start, span = (np.array([n], np.int32) for n in (least, most - least + 1))
        x = ops.Mod()(ops.Sub()(x, start) if least else x, span)
        x = ops.Add()(x, start) if least else x
    return ops.Cast()(x, out=result)


def wrapping(op: Operation, *inputs: Expr) -> Expr:
    """Apply an arithmetic op. On 8 and 16-bit integers it wraps round, as in ONNX and Paddle."""
    dtype = dtype_of(inputs[0])
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        return apply(op, *inputs)
    return cast(apply(op, *(cast(x, np.int32) for x in inputs)), dtype)


def reverse_order(x: Expr) -> Expr:
    """Map the least value to the greatest, and back. Negation would saturate at -128."""
    check_negatable(x)
    if dtype_of(x).kind not in "iu":
        return apply(ops.Neg(), x)
    limits = np.iinfo(dtype_of(x))
    return apply(ops.Sub(), like(x, limits.min + limits.max), x)


def check_negatable(*inputs: Expr) -> None:
    """Refuse to negate or subtract constant booleans, which NumPy cannot fold."""
    if all(isinstance(x, Constant) and dtype_of(x).kind == "b" for x in inputs):
        raise GraphError("its input holds booleans, not numbers")


def divide(a: Expr, b: Expr) -> Expr:
    """A quotient of integers is rounded towards zero, as in C."""
    if dtype_of(a).kind == "f":
        return apply(ops.Div(), a, b)
    multiple = apply(ops.Sub(), a, apply(ops.Mod(fmod=1), a, b))
    return apply(ops.FloorDiv(), multiple, b)


def linear(x: Expr, scale: float, offset: float = 0) -> Expr:
    """`x * scale + offset`."""
    if (scale, offset) == (1, 0):
        return x
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return like(x, x.real * like(x, scale).stored + like(x, offset).stored)
    return ops.Linear(scale, offset)(x)


def clip(x: Expr, least: float = -math.inf, most: float = math.inf) -> Expr:
    least = min(least, most)
    if (least, most) == (-math.inf, math.inf):
        return x
    if dtype_of(x).kind != "f":
        limits = np.iinfo(dtype_of(x))
        x = apply(ops.Maximum(), x, like(x, least)) if least > limits.min else x
        return apply(ops.Minimum(), x, like(x, most)) if most < limits.max else x
    largest = float(np.finfo(np.float32).max)
    least, most = max(least, -largest), min(most, largest)
    named = {(0.0, largest): ops.Relu(), (0.0, 6.0): ops.Relu6()}
    return apply(named.get((least, most), ops.Clip(least, most)), x)


def reduce(
    reduction: Callable[[Sequence[int], bool], Operation],
    x: Expr,
    axes: Sequence[int],
    keep_dims: bool,
) -> Expr:
    """`reduction` is a class such as `ops.ReduceSum`. With no `axes` nothing is reduced."""
    if not axes:
        return x
    if isinstance(x, Constant) and reduction in _REDUCERS:
        along = tuple({numpy_axis(axis, rank_of(x)) for axis in axes})
        with np.errstate(all="ignore"):
            return like(x, _REDUCERS[reduction].reduce(x.real, along, keepdims=keep_dims))
    return apply(reduction([vx_axis(axis, x) for axis in axes], keep_dims), x)


def arange(start: float, stop: float, step: float, dtype: np.dtype[Any]) -> Constant:
    if step == 0:
        raise GraphError("its step is 0")
    count = max(int(-((start - stop) // step)), 0)
    check_computable([count])
    return constant(start + np.arange(count) * step, dtype)


def along(vector: Expr, axis: int, x: Expr) -> Expr:
    """`vector`, shaped to broadcast along `axis` of `x`."""
    inner = rank_of(x) - 1 - numpy_axis(axis, rank_of(x))
    return reshape(vector, (math.prod(shape_of(vector)), *[1] * inner))
