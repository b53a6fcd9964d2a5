"""Elementwise ops."""

import functools

import numpy as np

from vx import ops
from vx._core.errors import UnsupportedError
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._core.types import DataType
from vx._formats.common.arithmetic import wrap_to
from vx._formats.tflite.converters.table import Call, converts, encoded
from vx.ops._retyping import reshaped, to_float32

_UNARY: dict[str, Operation] = {
    "ABS": ops.Abs(),
    "CEIL": ops.Ceil(),
    "COS": ops.Cos(),
    "ELU": ops.Elu(),
    "EXP": ops.Exp(),
    "FLOOR": ops.Floor(),
    "HARD_SWISH": ops.HardSwish(),
    "LOG": ops.Log(),
    "LOGICAL_NOT": ops.LogicalNot(),
    "LOGISTIC": ops.Sigmoid(),
    "NEG": ops.Neg(),
    "RELU": ops.Relu(),
    "RELU6": ops.Relu6(),
    "RELU_0_TO_1": ops.Clip(0, 1),
    "RELU_N1_TO_1": ops.Relu1(),
    "ROUND": ops.Round(),
    "RSQRT": ops.Rsqrt(),
    "SIGN": ops.Sign(),
    "SIN": ops.Sin(),
    "SQRT": ops.Sqrt(),
    "SQUARE": ops.Square(),
    "TANH": ops.Tanh(),
}
_BINARY: dict[str, Operation] = {
    "EQUAL": ops.Equal(),
    "FLOOR_DIV": ops.FloorDiv(),
    "FLOOR_MOD": ops.Mod(),
    "GREATER": ops.Greater(),
    "GREATER_EQUAL": ops.GreaterOrEqual(),
    "LESS": ops.Less(),
    "LESS_EQUAL": ops.LessOrEqual(),
    "LOGICAL_AND": ops.LogicalAnd(),
    "LOGICAL_OR": ops.LogicalOr(),
    "MAXIMUM": ops.Maximum(),
    "MINIMUM": ops.Minimum(),
    "NOT_EQUAL": ops.NotEqual(),
    "POW": ops.Pow(),
    "STABLEHLO_ADD": ops.Add(),
    "STABLEHLO_MAXIMUM": ops.Maximum(),
    "STABLEHLO_MINIMUM": ops.Minimum(),
    "STABLEHLO_MULTIPLY": ops.Multiply(),
}
_ACTIVATED: dict[str, Operation] = {"ADD": ops.Add(), "MUL": ops.Multiply(), "SUB": ops.Sub()}


@converts(*_UNARY)
def unary(call: Call, x: Tensor) -> Tensor:
    return _UNARY[call.name](x, out=call.out)


@converts("CAST")
def cast(call: Call, x: Tensor) -> Tensor:
    if x.spec.dtype.kind in "iu" and call.out.dtype.kind in "iu":
        return wrap_to(x, call.out)
    return ops.Cast()(x, out=call.out)


@converts(*_BINARY)
def binary(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return _BINARY[call.name](a, b, out=call.out)


@converts(*_ACTIVATED)
def activated(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.activate(_ACTIVATED[call.name](a, b, out=call.out))


@converts("DIV")
def div(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if call.out.datatype.is_float or call.out.quantization:
        return call.activate(ops.Div()(a, b, out=call.out))
    # TFLite's integer division rounds towards zero.
    return call.activate(ops.FloorDiv()(ops.Sub()(a, ops.Mod(fmod=1)(a, b)), b))


@converts("QUANTIZE", "DEQUANTIZE", "DENSIFY")
def change_encoding(call: Call, x: Tensor) -> Tensor:
    return to_float32(x) if call.out.datatype is DataType.FLOAT32 else encoded(x, call.out)


@converts("FAKE_QUANT")
def fake_quant(call: Call, x: Tensor) -> Tensor:
    """Not with `narrow_range`, which TFLite refuses too."""
    if call.options["narrow_range"]:
        raise UnsupportedError("it has narrow_range, which is for weights only")
    least, steps = call.options["min"], 2 ** min(call.options["num_bits"], 32) - 1
    scale = (call.options["max"] - least) / steps
    zero = min(max(int(0.5 - least / scale), 0), steps)
    stored = ops.Floor()(ops.Clip(0, steps)(ops.Linear(1 / scale, zero + 0.5)(x)))
    return ops.Linear(scale, -zero * scale)(stored, out=call.out)


@converts("LEAKY_RELU")
def leaky_relu(call: Call, x: Tensor) -> Tensor:
    return ops.LeakyRelu(call.options["alpha"])(x, out=call.out)


@converts("GELU")
def gelu(call: Call, x: Tensor) -> Tensor:
    return ops.Gelu(bool(call.options["approximate"]))(x, out=call.out)


@converts("PRELU")
def prelu(call: Call, x: Tensor, alpha: Tensor) -> Tensor:
    if alpha.spec.size == x.shape[0] and alpha.shape[:1] == x.shape[:1]:
        alpha = reshaped(alpha, x.shape[:1])
    return ops.Prelu(0)(x, alpha, out=call.out)


@converts("SQUARED_DIFFERENCE")
def squared_difference(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if call.out.quantization:  # the model gives the difference no range
        a, b = to_float32(a), to_float32(b)
    return encoded(ops.Square()(ops.Sub()(a, b)), call.out)


@converts("ADD_N")
def add_n(call: Call, *terms: Tensor) -> Tensor:
    return ops.AddN(len(terms))(*terms, out=call.out)


@converts("ATAN2")
def atan2(call: Call, y: Tensor, x: Tensor) -> Tensor:
    zero, pi = call.constant([0]), call.constant([np.pi])
    angle = ops.ATan()(ops.Div()(ops.Abs()(y), ops.Maximum()(ops.Abs()(x), call.constant([1e-30]))))
    angle = ops.Select()(ops.Less()(x, zero), ops.Sub()(pi, angle), angle)
    return ops.Select()(ops.Less()(y, zero), ops.Neg()(angle), angle, out=call.out)


@converts("BUCKETIZE")
def bucketize(call: Call, x: Tensor) -> Tensor:
    passed = [
        ops.Cast()(
            ops.GreaterOrEqual()(to_float32(x), np.array([boundary], np.float32)), out=call.out
        )
        for boundary in call.options["boundaries"]
    ]
    return functools.reduce(ops.Add(), passed) if passed else call.full(x.spec.array_shape, 0)


@converts("SELECT", "SELECT_V2")
def select(call: Call, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if call.name == "SELECT" and condition.spec.rank == 1:  # it picks along the outermost axis
        condition = reshaped(condition, (1,) * (a.spec.rank - 1) + condition.shape)
    return ops.Select()(condition, a, b, out=call.out)
