"""Ops that compute each element on its own."""

import functools
import math
from collections.abc import Callable

import numpy as np

from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._formats.common import arithmetic
from vx._formats.common.arithmetic import cast, linear
from vx._formats.common.movement import reshape
from vx._formats.common.refusals import choose, refuse_if
from vx._formats.common.values import (
    Constant,
    Expr,
    apply,
    dtype_of,
    like,
    rank_of,
    shape_of,
    static,
)
from vx._formats.onnx.converters.table import Call, converts
from vx._formats.onnx.reader import numpy_dtype

_PLAIN: dict[str, Operation] = {
    "Abs": ops.Abs(),
    "Acosh": ops.ACosh(),
    "Add": ops.Add(),
    "And": ops.LogicalAnd(),
    "Atan": ops.ATan(),
    "Atanh": ops.ATanh(),
    "Ceil": ops.Ceil(),
    "Cos": ops.Cos(),
    "Erf": ops.Erf(),
    "Exp": ops.Exp(),
    "Floor": ops.Floor(),
    "Greater": ops.Greater(),
    "GreaterOrEqual": ops.GreaterOrEqual(),
    "HardSwish": ops.HardSwish(),
    "Less": ops.Less(),
    "LessOrEqual": ops.LessOrEqual(),
    "Log": ops.Log(),
    "Mish": ops.Mish(),
    "Mul": ops.Multiply(),
    "Neg": ops.Neg(),
    "Not": ops.LogicalNot(),
    "Or": ops.LogicalOr(),
    "Reciprocal": ops.Rcp(),
    "Relu": ops.Relu(),
    "Round": ops.Round(),
    "Sigmoid": ops.Sigmoid(),
    "Sign": ops.Sign(),
    "Sin": ops.Sin(),
    "Softplus": ops.SoftRelu(),
    "Softsign": ops.SoftSign(),
    "Sqrt": ops.Sqrt(),
    "Sub": ops.Sub(),
    "Tan": ops.Tan(),
    "Tanh": ops.Tanh(),
    "Where": ops.Select(),
}
_WITH_ALPHA: dict[str, tuple[Callable[[float], Operation], float]] = {
    "Celu": (ops.Celu, 1.0),
    "Elu": (ops.Elu, 1.0),
    "LeakyRelu": (ops.LeakyRelu, 0.01),
}
_VARIADIC = {"Max": ops.Maximum(), "Mean": ops.Add(), "Min": ops.Minimum(), "Sum": ops.Add()}


@converts(*_PLAIN)
def plain(call: Call, *inputs: Expr) -> Expr:
    if call.name in ("Neg", "Sub"):
        arithmetic.check_negatable(*inputs)
    may_overflow = call.name in ("Abs", "Add", "Mul", "Neg", "Sub")
    return (arithmetic.wrapping if may_overflow else apply)(_PLAIN[call.name], *inputs)


@converts(*_WITH_ALPHA)
def with_alpha(call: Call, x: Expr, *, alpha: float | None = None) -> Expr:
    op, default = _WITH_ALPHA[call.name]
    return apply(op(default if alpha is None else alpha), x)


@converts(*_VARIADIC)
def variadic(call: Call, first: Expr, /, *others: Expr) -> Expr:
    result = functools.reduce(functools.partial(apply, _VARIADIC[call.name]), others, first)
    return linear(result, 1 / (1 + len(others))) if call.name == "Mean" else result


@converts("Div")
def div(call: Call, a: Expr, b: Expr) -> Expr:
    return arithmetic.divide(a, b)


@converts("Mod")
def mod(call: Call, a: Expr, b: Expr, *, fmod: int = 0) -> Expr:
    """On floats, `fmod=0` needs a constant, finite divisor."""
    if dtype_of(a).kind == "f" and not fmod:  # the NPU gives NaN for an infinite one
        refuse_if(np.isinf(static(b, "divisor")).any(), "its divisor is infinite")
    return apply(ops.Mod(fmod), a, b)


@converts("Pow")
def power(call: Call, x: Expr, exponent: Expr) -> Expr:
    if isinstance(exponent, Constant) and not rank_of(exponent) and exponent.real == 2:
        return apply(ops.Multiply(), x, x)
    if dtype_of(x).kind != "f" and dtype_of(exponent).kind == "f":
        real = apply(ops.Pow(), cast(x, np.float32), cast(exponent, np.float32))
        return cast(real, dtype_of(x))
    return apply(ops.Pow(), x, cast(exponent, dtype_of(x)))


@converts("Equal", "Xor")
def equal(call: Call, a: Expr, b: Expr) -> Expr:
    a, b = (cast(x, np.int32) if dtype_of(x).kind == "b" else x for x in (a, b))
    return apply(ops.Equal() if call.name == "Equal" else ops.NotEqual(), a, b)


@converts("IsNaN")
def is_nan(call: Call, x: Expr) -> Expr:
    return apply(ops.NotEqual(), x, x)


@converts("IsInf")
def is_inf(call: Call, x: Expr, *, detect_negative: int = 1, detect_positive: int = 1) -> Expr:
    x = cast(x, np.float32) if dtype_of(x) == np.float16 else x
    largest = np.finfo(dtype_of(x)).max
    above = apply(ops.Greater(), x, like(x, largest if detect_positive else np.inf))
    below = apply(ops.Less(), x, like(x, -largest if detect_negative else -np.inf))
    return apply(ops.LogicalOr(), above, below)


@converts("Sinh", "Cosh")
def hyperbolic(call: Call, x: Expr) -> Expr:
    rising = apply(ops.Exp(), x)
    cosh = linear(apply(ops.Add(), rising, apply(ops.Exp(), apply(ops.Neg(), x))), 0.5)
    # A difference of the two would lose its digits near 0.
    return cosh if call.name == "Cosh" else apply(ops.Multiply(), cosh, apply(ops.Tanh(), x))


@converts("Asin", "Acos")
def inverse_sine(call: Call, x: Expr) -> Expr:
    cosine = apply(ops.Sqrt(), apply(ops.Multiply(), linear(x, 1, 1), linear(x, -1, 1)))
    half = apply(ops.ATan(), apply(ops.Div(), x, linear(cosine, 1, 1)))
    return linear(half, 2) if call.name == "Asin" else linear(half, -2, math.pi / 2)


@converts("Clip")
def clip(
    call: Call, x: Expr, least: Expr | None = None, most: Expr | None = None, **old: float
) -> Expr:
    if isinstance(least, Tensor) or isinstance(most, Tensor):
        x = apply(ops.Maximum(), x, least) if least else x
        return apply(ops.Minimum(), x, most) if most else x
    low = least.real.item() if least else old.get("min", -math.inf)
    high = most.real.item() if most else old.get("max", math.inf)
    return arithmetic.clip(x, low, high)


@converts("Selu")
def selu(call: Call, x: Expr, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Expr:
    return apply(ops.Selu(alpha, gamma), x)


@converts("HardSigmoid")
def hard_sigmoid(call: Call, x: Expr, *, alpha: float = 0.2, beta: float = 0.5) -> Expr:
    return apply(ops.HardSigmoid(alpha, beta), x)


@converts("Gelu", "com.microsoft.Gelu")
def gelu(call: Call, x: Expr, *, approximate: str = "none") -> Expr:
    return apply(ops.Gelu(choose("approximate", approximate, {"none": False, "tanh": True})), x)


@converts("Swish")
def swish(call: Call, x: Expr, *, alpha: float = 1.0) -> Expr:
    if alpha == 1:
        return apply(ops.Swish(), x)
    return apply(ops.Multiply(), x, apply(ops.Sigmoid(), linear(x, alpha)))


@converts("PRelu")
def prelu(call: Call, x: Expr, slope: Expr) -> Expr:
    sizes = shape_of(slope)[::-1]
    long_axes = [axis for axis, size in enumerate(sizes) if size > 1]
    if isinstance(slope, Constant) and not long_axes:
        return apply(ops.LeakyRelu(slope.real.item()), x)
    if len(long_axes) == 1:
        return apply(ops.Prelu(long_axes[0]), x, reshape(slope, [math.prod(sizes)]))
    return apply(ops.Prelu(0), x, slope)


@converts("ThresholdedRelu")
def thresholded_relu(call: Call, x: Expr, *, alpha: float = 1.0) -> Expr:
    return apply(ops.Select(), apply(ops.Greater(), x, like(x, alpha)), x, like(x, 0))


@converts("Shrink")
def shrink(call: Call, x: Expr, *, bias: float = 0.0, lambd: float = 0.5) -> Expr:
    above = apply(ops.Greater(), x, like(x, lambd))
    below = apply(ops.Less(), x, like(x, -lambd))
    rest = apply(ops.Select(), above, linear(x, 1, -bias), like(x, 0))
    return apply(ops.Select(), below, linear(x, 1, bias), rest)


@converts("Identity")
def identity(call: Call, x: Expr) -> Expr:
    return x


@converts("Dropout")
def dropout(
    call: Call, x: Expr, ratio: object = None, training_mode: Expr | None = None, *, seed: int = 0
) -> tuple[Expr, Expr]:
    """Not in training mode."""
    refuse_if(
        training_mode and static(training_mode, "training_mode").any(), "it is in training mode"
    )
    kept = np.ones((), bool if call.opset >= 10 else dtype_of(x))
    return x, Constant(np.broadcast_to(kept, shape_of(x) if call.output_count > 1 else ()))


@converts("Cast")
def cast_to(call: Call, x: Expr, *, to: int, saturate: int = 1, round_mode: str = "") -> Expr:
    return _checked_cast(x, numpy_dtype(to))


@converts("CastLike")
def cast_like(call: Call, x: Expr, other: Expr, *, saturate: int = 1, round_mode: str = "") -> Expr:
    return _checked_cast(x, dtype_of(other))


def _checked_cast(x: Expr, dtype: np.dtype[np.generic]) -> Expr:
    # NumPy's casts to the other types do not follow ONNX's rules for saturating.
    refuse_if(
        dtype.isbuiltin != 1 or dtype.kind not in "biuf", f"it needs {dtype}, which the NPU lacks"
    )
    return cast(x, dtype)
