"""Builders for a model's quantize and dequantize ops.

The source's integer tensors are plain integers, whose scales come with each op that uses them.
These builders keep that meaning, and `finish` then fuses them into the ops between them.
"""

import numpy as np
import numpy.typing as npt

from vx import ops
from vx._core.ir import IR
from vx._core.quantization import Quantization
from vx._core.spec import TensorSpec
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.arithmetic import along, cast, clip
from vx._formats.common.values import (
    Constant,
    Expr,
    apply,
    datatype_of,
    dtype_of,
    shape_of,
    vx_axis,
)


def quantize(x: Expr, scale: Expr, zero_point: Expr, axis: int = 1) -> Expr:
    """Integers of the zero point's type. Several scales run along `axis`."""
    dtype = dtype_of(zero_point)
    quantization = _quantization(x, scale, zero_point, axis)
    if isinstance(x, Tensor) and quantization and _suits_npu(quantization, dtype):
        spec = TensorSpec(datatype_of(dtype), quantization=quantization)
        return apply(ops.Cast(), ops.DataConvert()(x, out=spec), dtype=dtype)
    scale, zero_point = (_spread(value, axis, x) for value in (scale, zero_point))
    steps = apply(ops.Round(), apply(ops.Div(), cast(x, np.float32), scale))
    return _saturate(apply(ops.Add(), steps, zero_point), dtype)


def dequantize(x: Expr, scale: Expr, zero_point: Expr, axis: int = 1) -> Expr:
    """The float32 values that the integers `x` stand for."""
    quantization = _quantization(x, scale, zero_point, axis)
    if isinstance(x, Constant) and quantization:
        return Constant(x.real, quantization, x.name)
    if isinstance(x, Tensor) and quantization and _suits_npu(quantization, x.spec.dtype):
        labelled = ops.Cast()(x, out=TensorSpec(x.datatype, quantization=quantization))
        return apply(ops.DataConvert(), labelled, dtype=np.float32)
    scale, zero_point = (_spread(value, axis, x) for value in (scale, zero_point))
    return apply(
        ops.Multiply(), apply(ops.Sub(), cast(_before_uint16(x), np.float32), zero_point), scale
    )


def _quantization(x: Expr, scale: Expr, zero_point: Expr, axis: int) -> Quantization | None:
    """None where a tensor cannot carry it, so that it takes arithmetic."""
    if not isinstance(scale, Constant) or not isinstance(zero_point, Constant):
        return None
    scales, points = (
        data.ravel().tolist() for data in np.broadcast_arrays(scale.real, zero_point.real)
    )
    if scale.real.ndim > 1 or not all(0 < step < np.inf for step in scales):
        return None
    if len(scales) == 1:
        return Quantization.asymmetric(scales[0], points[0])
    return Quantization.per_channel(vx_axis(axis, x), scales, points)


def _suits_npu(quantization: Quantization, dtype: npt.DTypeLike) -> bool:
    """Whether the NPU computes with activations in this form."""
    return quantization.channel_dim is None and np.dtype(dtype).name in ("uint8", "int8", "int16")


def _spread(parameter: Expr, axis: int, x: Expr) -> Expr:
    """A scale or zero point, to broadcast against `x`. One of the rank of `x` does so already."""
    parameter = cast(parameter, np.float32)
    is_vector = len(shape_of(parameter)) == 1 and shape_of(x)
    return (
        along(parameter, axis if shape_of(parameter) != (1,) else -1, x) if is_vector else parameter
    )


def _before_uint16(x: Expr) -> Expr:
    """The NPU cannot read uint16 back, so this takes the int32 that `_saturate` made it from."""
    if isinstance(x, Tensor) and x.datatype is DataType.UINT16 and isinstance(x.graph, IR):
        producer = x.graph.producer(x)
        if producer and isinstance(producer.op, ops.DataConvert):
            return producer.input(0)
    return x


def _saturate(x: Expr, dtype: npt.DTypeLike) -> Expr:
    if isinstance(x, Tensor) and np.dtype(dtype) == np.uint16:  # the NPU makes it only of int32
        x = cast(clip(x, *DataType.UINT16.limits), np.int32)
    if isinstance(x, Tensor):
        return apply(ops.DataConvert(), x, dtype=dtype)
    return cast(Constant(np.clip(x.real, *datatype_of(dtype).limits)), dtype)
