"""Quantization. A QLinear op is its float op between a dequantize and a quantize op.

QDQ fusion joins those, so the QDQ and QLinear forms of a model give the same graph.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from vx._core.errors import GraphError
from vx._core.limits import check_computable
from vx._core.tensor import Tensor
from vx._formats.common.arithmetic import cast
from vx._formats.common.movement import gather, size_along, transpose
from vx._formats.common.quantize import dequantize, quantize
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import Constant, Expr, constant, dtype_of, like, rank_of, static
from vx._formats.onnx.converters.signatures import call_checked
from vx._formats.onnx.converters.table import CONVERTERS, Call, converts
from vx._formats.onnx.reader import numpy_dtype

_MS = "com.microsoft.QLinear"
_SUB_BYTE = {"int2": np.int8, "int4": np.int8, "uint2": np.uint8, "uint4": np.uint8}


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    call: Call,
    x: Expr,
    scale: Expr,
    zero_point: Expr | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Expr:
    """To integers of 8 or 16 bits."""
    zero_point = zero_point or constant(0, numpy_dtype(output_dtype) if output_dtype else np.uint8)
    dtype = dtype_of(zero_point)
    refuse_if(
        dtype.kind not in "iu" or dtype.isbuiltin != 1, f"it needs {dtype}, which the NPU lacks"
    )
    x = x if dtype_of(x).kind == "f" else cast(x, np.float32)
    scale, zero_point = (_unblocked(p, x, axis, block_size) for p in (scale, zero_point))
    return quantize(x, scale, zero_point, axis)


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    call: Call,
    x: Expr,
    scale: Expr,
    zero_point: Expr | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Expr:
    """From integers. Constants may have 4 or 2 bits."""
    x, zero_point = _whole_bytes(x), _whole_bytes(zero_point or like(x, 0))
    dtype = dtype_of(x)
    refuse_if(dtype.kind not in "iu", f"it needs {dtype}, which the NPU lacks")
    scale, zero_point = (_unblocked(p, x, axis, block_size) for p in (scale, zero_point))
    real = dequantize(x, scale, zero_point, axis)
    return cast(real, numpy_dtype(output_dtype) if output_dtype else dtype_of(scale))


def _whole_bytes(x: Expr) -> Expr:
    return cast(x, _SUB_BYTE.get(dtype_of(x).name, dtype_of(x)))


def _unblocked(parameter: Expr, x: Expr, axis: int, block_size: int) -> Expr:
    if not block_size or not rank_of(parameter):
        return parameter
    size = size_along(x, axis)
    check_computable([size])
    return gather(parameter, constant(np.arange(size) // block_size), axis)


def _real(x: Expr, scale: Expr, zero_point: Expr | None, axis: int = 1) -> Expr:
    return dequantize(x, scale, zero_point or like(x, 0), axis)


def _real_bias(bias: Expr | None, x_scale: Expr, w_scale: Expr, factor: float = 1) -> Expr | None:
    if bias is None:
        return None
    scales = static(x_scale, "input scale") * static(w_scale, "weight scale") * np.float32(factor)
    return _real(bias, constant(scales), None, axis=-1)


def _in_float(call: Call, name: str, /, *inputs: Expr | None, **attributes: Any) -> Expr:
    result = call_checked(CONVERTERS[name], replace(call, name=name), *inputs, **attributes)
    assert isinstance(result, Tensor | Constant)
    return result


@converts("QLinearConv")
def conv(
    call: Call,
    x: Expr,
    x_scale: Expr,
    x_zero: Expr | None,
    w: Expr,
    w_scale: Expr,
    w_zero: Expr | None,
    y_scale: Expr,
    y_zero: Expr,
    bias: Expr | None = None,
    **attributes: Any,
) -> Expr:
    operands = _real(x, x_scale, x_zero), _real(w, w_scale, w_zero, axis=0)
    y = _in_float(call, "Conv", *operands, _real_bias(bias, x_scale, w_scale), **attributes)
    return quantize(y, y_scale, y_zero)


@converts("QLinearMatMul")
def matmul(
    call: Call,
    a: Expr,
    a_scale: Expr,
    a_zero: Expr | None,
    b: Expr,
    b_scale: Expr,
    b_zero: Expr | None,
    y_scale: Expr,
    y_zero: Expr,
) -> Expr:
    operands = _real(a, a_scale, a_zero, axis=-2), _real(b, b_scale, b_zero, axis=-1)
    return quantize(_in_float(call, "MatMul", *operands), y_scale, y_zero, axis=-2)


@converts("com.microsoft.QGemm")
def gemm(
    call: Call,
    a: Expr,
    a_scale: Expr,
    a_zero: Expr | None,
    b: Expr,
    b_scale: Expr,
    b_zero: Expr | None = None,
    c: Expr | None = None,
    y_scale: Expr | None = None,
    y_zero: Expr | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Expr:
    operands = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero, axis=0 if transB else 1)
    bias = _real_bias(c, a_scale, b_scale, alpha)
    y = _in_float(call, "Gemm", *operands, bias, alpha=alpha, transA=transA, transB=transB)
    return quantize(y, y_scale, y_zero or like(a, 0)) if y_scale else y


@converts(f"{_MS}Add", f"{_MS}Mul")
def binary(
    call: Call,
    a: Expr,
    a_scale: Expr,
    a_zero: Expr | None,
    b: Expr,
    b_scale: Expr,
    b_zero: Expr | None,
    y_scale: Expr,
    y_zero: Expr | None = None,
) -> Expr:
    operands = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)
    y = _in_float(call, call.name.removeprefix("QLinear"), *operands)
    return quantize(y, y_scale, y_zero or like(a, 0))


@converts(
    *(
        f"{_MS}{name}"
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    )
)
def unary(
    call: Call,
    x: Expr,
    x_scale: Expr,
    x_zero: Expr | None,
    y_scale: Expr,
    y_zero: Expr | None = None,
    *,
    channels_last: int = 0,
    opset: int = 0,
    **attributes: Any,
) -> Expr:
    real, last = _real(x, x_scale, x_zero), rank_of(x) - 1
    if channels_last:
        real = transpose(real, [0, last, *range(1, last)])
    if call.name == "QLinearSoftmax":
        call, attributes = replace(call, opset=opset), {"axis": -1} | attributes
    y = _in_float(call, call.name.removeprefix("QLinear"), real, **attributes)
    if channels_last:
        y = transpose(y, [0, *range(2, last + 1), 1])
    return quantize(y, y_scale, y_zero or like(x, 0))


@converts(f"{_MS}Concat")
def concat(call: Call, y_scale: Expr, y_zero: Expr, *inputs: Expr | None, axis: int) -> Expr:
    if not inputs or len(inputs) % 3:
        raise GraphError(f"it has {len(inputs) + 2} inputs, and needs 2, then 3 for each part")
    parts = [call_checked(_real, *inputs[at : at + 3]) for at in range(0, len(inputs), 3)]
    return quantize(_in_float(call, "Concat", *parts, axis=axis), y_scale, y_zero)


@converts(f"{_MS}Where")
def where(
    call: Call,
    condition: Expr,
    a: Expr,
    a_scale: Expr,
    a_zero: Expr | None,
    b: Expr,
    b_scale: Expr,
    b_zero: Expr | None,
    y_scale: Expr,
    y_zero: Expr,
) -> Expr:
    operands = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)
    return quantize(_in_float(call, "Where", condition, *operands), y_scale, y_zero)
