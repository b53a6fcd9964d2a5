"""Activations, arithmetic and logic."""

import functools
import math

import numpy as np

from vx import ops
from vx._core.operation import Operation
from vx._core.tensor import Tensor
from vx._formats.common import arithmetic
from vx._formats.common.arithmetic import cast, linear
from vx._formats.common.movement import reshape
from vx._formats.common.refusals import refuse_if
from vx._formats.common.values import Expr, apply, dtype_of, like, rank_of, shape_of, vx_axis
from vx._formats.paddle.converters.table import Call, converts

_UNARY: dict[str, Operation] = {
    "abs": ops.Abs(),
    "atan": ops.ATan(),
    "ceil": ops.Ceil(),
    "cos": ops.Cos(),
    "erf": ops.Erf(),
    "exp": ops.Exp(),
    "floor": ops.Floor(),
    "log": ops.Log(),
    "logical_not": ops.LogicalNot(),
    "mish": ops.Mish(),
    "reciprocal": ops.Rcp(),
    "relu": ops.Relu(),
    "rsqrt": ops.Rsqrt(),
    "sigmoid": ops.Sigmoid(),
    "sign": ops.Sign(),
    "silu": ops.Swish(),
    "sin": ops.Sin(),
    "softsign": ops.SoftSign(),
    "sqrt": ops.Sqrt(),
    "square": ops.Square(),
    "tanh": ops.Tanh(),
}
_BINARY: dict[str, Operation] = {
    "elementwise_add": ops.Add(),
    "elementwise_max": ops.Maximum(),
    "elementwise_min": ops.Minimum(),
    "elementwise_mod": ops.Mod(fmod=0),
    "elementwise_mul": ops.Multiply(),
    "elementwise_pow": ops.Pow(),
    "elementwise_sub": ops.Sub(),
    "equal": ops.Equal(),
    "greater_equal": ops.GreaterOrEqual(),
    "greater_than": ops.Greater(),
    "less_equal": ops.LessOrEqual(),
    "less_than": ops.Less(),
    "logical_and": ops.LogicalAnd(),
    "logical_or": ops.LogicalOr(),
    "not_equal": ops.NotEqual(),
    "elementwise_floordiv": ops.FloorDiv(),
}


@converts(*_UNARY)
def unary(call: Call) -> Expr:
    return apply(_UNARY[call.op], call["X"])


@converts(*_BINARY)
def binary(call: Call) -> Expr:
    operands = _operands(call)
    if call.op == "elementwise_sub":
        arithmetic.check_negatable(*operands)
    may_overflow = call.op in ("elementwise_add", "elementwise_mul", "elementwise_sub")
    return (arithmetic.wrapping if may_overflow else apply)(_BINARY[call.op], *operands)


@converts("elementwise_div")
def divide(call: Call) -> Expr:
    return arithmetic.divide(*_operands(call))


def _operands(call: Call) -> list[Expr]:
    """The shorter shape lines up with the longer from `axis` on, or else at the end."""
    operands, axis = [call["X"], call["Y"]], call.axis(default=-1)
    rank = max(map(rank_of, operands))
    for index, x in enumerate(operands):
        if axis >= 0 and 0 < rank_of(x) < rank:
            operands[index] = reshape(x, [*shape_of(x), *[1] * rank][: rank - axis])
    return operands


@converts("sum")
def add_all(call: Call) -> Expr:
    return functools.reduce(functools.partial(apply, ops.Add()), call.several("X"))


@converts("where")
def where(call: Call) -> Expr:
    return apply(ops.Select(), call["Condition"], call["X"], call["Y"])


@converts("cast")
def cast_(call: Call) -> Expr:
    return cast(call["X"], call.dtype("out_dtype"))


@converts("assign", "share_data", "moving_average_abs_max_scale")
def identity(call: Call) -> Expr:
    return call["X"]


@converts("dropout")
def dropout(call: Call) -> Expr:
    """As at inference."""
    if call.text("dropout_implementation", "") == "upscale_in_train":
        return call["X"]
    return linear(call["X"], 1 - call.number("dropout_prob", default=0.5))


@converts("scale")
def scale(call: Call) -> Expr:
    x, bias = call["X"], call.number("bias", default=0)
    if not call.flag("bias_after_scale", True):
        x, bias = linear(x, 1, bias), 0
    if isinstance(factor := call.optional("ScaleTensor"), Tensor):
        return linear(apply(ops.Multiply(), x, reshape(cast(factor, dtype_of(x)), [])), 1, bias)
    number = call.number("ScaleTensor", "scale", default=1)
    if dtype_of(x).kind == "f":
        return linear(x, number, bias)
    return apply(ops.Add(), apply(ops.Multiply(), x, like(x, number)), like(x, bias))


@converts("clip")
def clip(call: Call) -> Expr:
    x = call["X"]
    if not any(isinstance(call.optional(slot), Tensor) for slot in ("Min", "Max")):
        return arithmetic.clip(x, call.number("Min", "min"), call.number("Max", "max"))
    for slot, op in (("Min", ops.Maximum()), ("Max", ops.Minimum())):
        limit = call.optional(slot) or like(x, call.real(slot.lower()))
        x = apply(op, x, reshape(cast(limit, dtype_of(x)), []))
    return x


@converts("relu6")
def relu6(call: Call) -> Expr:
    return arithmetic.clip(call["X"], 0, call.real("threshold", 6))


@converts("brelu")
def bounded_relu(call: Call) -> Expr:
    return arithmetic.clip(call["X"], call.real("t_min", 0), call.real("t_max", 24))


@converts("leaky_relu")
def leaky_relu(call: Call) -> Expr:
    return apply(ops.LeakyRelu(call.real("alpha", 0.02)), call["X"])


@converts("elu", "celu")
def elu(call: Call) -> Expr:
    return apply((ops.Elu if call.op == "elu" else ops.Celu)(call.real("alpha", 1)), call["X"])


@converts("selu")
def selu(call: Call) -> Expr:
    return apply(ops.Selu(call.real("alpha"), call.real("scale")), call["X"])


@converts("gelu")
def gelu(call: Call) -> Expr:
    return apply(ops.Gelu(call.flag("approximate", False)), call["X"])


@converts("hard_sigmoid")
def hard_sigmoid(call: Call) -> Expr:
    op = ops.HardSigmoid(call.real("slope", 0.2), call.real("offset", 0.5))
    return apply(op, call["X"])


@converts("hard_swish")
def hard_swish(call: Call) -> Expr:
    """With the usual constants: 3, 6 and 6."""
    usual = {"offset": 3, "threshold": 6, "scale": 6}
    for name, value in usual.items():
        refuse_if(call.real(name, value) != value, f"its {name} is not {value}")
    return apply(ops.HardSwish(), call["X"])


@converts("swish")
def swish(call: Call) -> Expr:
    """A `beta` of 1."""
    refuse_if(call.real("beta", 1) != 1, "its beta is not 1")
    return apply(ops.Swish(), call["X"])


@converts("softplus")
def softplus(call: Call) -> Expr:
    x, beta = call["X"], call.real("beta", 1)
    scaled = linear(x, beta)
    is_linear = apply(ops.Greater(), scaled, like(x, call.real("threshold", 20)))
    return apply(ops.Select(), is_linear, x, linear(apply(ops.SoftRelu(), scaled), 1 / beta))


@converts("round")
def round_(call: Call) -> Expr:
    """Halves go away from zero, and in a `.json` to even, as in Paddle 3.3."""
    x = call["X"]
    refuse_if(call.integer("decimals", 0), "it rounds to decimals; vx rounds to whole numbers")
    if call.node.is_json:
        return apply(ops.Round(), x)
    nudge = float(np.nextafter(np.float32(0.5), np.float32(0)))
    size = apply(ops.Floor(), linear(apply(ops.Abs(), x), 1, nudge))
    return apply(ops.Multiply(), size, apply(ops.Sign(), x))


@converts("pow")
def power(call: Call) -> Expr:
    return apply(ops.Pow(), call["X"], like(call["X"], call.number("FactorTensor", "factor")))


@converts("prelu")
def prelu(call: Call) -> Expr:
    x, slope = call["X"], call["Alpha"]
    count = math.prod(shape_of(slope))
    if count == 1:
        return apply(ops.LeakyRelu(call.number("Alpha")), x)
    if call.text("mode") == "element":
        return apply(ops.Prelu(0), x, reshape(slope, (1, *shape_of(x)[1:])))
    axis = vx_axis(-1 if call.is_channels_last else 1, x)
    return apply(ops.Prelu(axis), x, reshape(slope, [count]))
