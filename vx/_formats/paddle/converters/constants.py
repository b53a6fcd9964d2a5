"""Ops that make tensors from attributes and shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vx._core.errors import GraphError
from vx._core.tensor import Tensor
from vx._formats.common.arithmetic import arange, cast
from vx._formats.common.movement import broadcast_to, reshape, size_along
from vx._formats.common.refusals import expect
from vx._formats.common.values import Expr, constant, dtype_of, numpy_axis, shape_of
from vx._formats.paddle.converters.table import Call, converts

_VALUE_LISTS = (
    "values",
    "fp32_values",
    "fp64_values",
    "int32_values",
    "int64_values",
    "bool_values",
)


def _filled(call: Call, shape: Sequence[int], dtype: np.dtype[Any]) -> Expr:
    if min(shape, default=0) < 0:
        raise GraphError(f"its shape {list(shape)} has a negative size")
    value = call.optional("ValueTensor") or call.optional("value")
    if value is None:
        # The text is exact where the float32 beside it is not.
        text = call.text("str_value", "")
        is_integer = text.lstrip("-").isdigit()
        number = int(text) if is_integer else float(text) if text else call.real("value", 0)
        value = constant(number)
    ones = [1] * len(shape) if isinstance(value, Tensor) else []
    return broadcast_to(reshape(cast(value, dtype), ones), shape)


@converts("fill_constant")
def fill_constant(call: Call) -> Expr:
    return _filled(call, call.ints("ShapeTensor", "ShapeTensorList", "shape"), call.dtype())


@converts("fill_constant_batch_size_like")
def fill_like_batch(call: Call) -> Expr:
    shape, batch = call.ints("shape"), size_along(call["Input"], call.integer("input_dim_idx", 0))
    shape[numpy_axis(call.integer("output_dim_idx", 0), len(shape))] = batch
    return _filled(call, shape, call.dtype())


@converts("fill_any_like", "fill_zeros_like")
def fill_like(call: Call) -> Expr:
    return _filled(call, shape_of(call["X"]), call.dtype(default=dtype_of(call["X"])))


@converts("assign_value")
def assign_value(call: Call) -> Expr:
    values = cast(constant(call.numbers(*_VALUE_LISTS)), call.dtype())
    sizes = expect("attribute shape", call.node.attributes.get("shape", [*shape_of(values)]), list)
    return reshape(values, [expect("value in attribute shape", size, int) for size in sizes])


@converts("shape", "shape64")
def shape(call: Call) -> Expr:
    return constant(shape_of(call["Input"]), np.int32 if call.op == "shape" else np.int64)


@converts("range")
def range_(call: Call) -> Expr:
    """Its limits are constant."""
    start, end, step = (call.number(slot) for slot in ("Start", "End", "Step"))
    return arange(start, end, step, dtype_of(call["Start"]))
