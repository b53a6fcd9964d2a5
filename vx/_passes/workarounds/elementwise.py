"""Faults of one op that computes each element on its own."""

import functools
import math

import numpy as np

from vx import ops
from vx._core.ir import NodeOf, OpNode
from vx._core.spec import same_encoding
from vx._core.tensor import Tensor
from vx._core.types import Array, DataType
from vx._passes.legalize.retyping import INTEGERS, through_float32
from vx._passes.workarounds.editing import transient_like
from vx._passes.workarounds.example import FINE, FIXED, IMAGE, WIDE, Example
from vx._passes.workarounds.registry import workaround
from vx.ops._pointwise import Pointwise, Unary
from vx.ops._retyping import FLOAT32, reshaped, to_float32

_WHOLE = (ops.Relu, ops.Abs, ops.Neg, ops.Sign, ops.Square)
"""Their results on integers need no rounding."""


@workaround(
    "truncated-integers",
    [Unary],
    lambda g: ops.Sqrt()(g.input((16,), "int32", data=np.arange(16))),
)
def round_from_float32(node: OpNode) -> bool:
    """Compute in float32.

    The driver truncates when some functions write plain integers.
    """
    y = node.output
    if not y.datatype.is_integer or y.quantization or isinstance(node.op, _WHOLE):
        return False
    return through_float32(node, INTEGERS)


@workaround(
    "prelu-axis",
    [ops.Prelu],
    lambda g: ops.Prelu(0)(g.input(), np.full((1, 1, 1), 0.3, np.float16), out=FINE),
)
def flatten_slope(node: OpNode) -> bool:
    """Give the slope one axis.

    The driver fails on a `Prelu` whose one slope has several axes.
    """
    x, alpha = node.inputs
    if alpha.spec.size > 1 or alpha.shape == (1,):
        return False
    node.op(x, reshaped(alpha, (1,)), out=node.output)
    return True


@workaround(
    "mod-sign",
    [ops.Mod],
    lambda g: ops.Mod()(g.input((16,), "int32", data=np.arange(-8, 8)), np.array([3], np.int32)),
)
def derive_from_fmod(node: NodeOf[ops.Mod]) -> bool:
    """Derive it from `fmod=1`.

    The driver ignores the `fmod=0` of a `Mod` on unquantized data.

        a % b     becomes     fmod(fmod(a, b) + b, b)
    """
    (a, b), y = node.inputs, node.output
    if node.op.fmod or (a.quantization and y.quantization) or y.datatype is DataType.BOOL8:
        return False
    plain = not any(tensor.quantization for tensor in (a, b, y))
    if plain and a.datatype is y.datatype and y.datatype in (DataType.INT32, DataType.FLOAT32):
        ops.Mod(1)(ops.Add()(ops.Mod(1)(a, b), b), b, out=y)
        return True
    return through_float32(node, INTEGERS)


@workaround(
    "addn-in-float16",
    [ops.AddN],
    lambda g: ops.AddN(3)(*(g.input(IMAGE, "int16", FIXED) for _ in range(3)), out=FIXED),
)
def chain_adds(node: OpNode) -> bool:
    """Chain `Add` in float32, or in int32.

    The driver sums an `AddN` in float16. That is too coarse for int16, and wrong for terms that are
    constant or broadcast.
    """
    y = node.output
    is_uneven = any(x.is_const_tensor or x.shape != y.shape for x in node.inputs)
    if not (is_uneven or any(x.datatype is DataType.INT16 for x in node.tensors)):
        return False
    exact = all(x.datatype is DataType.INT32 and not x.quantization for x in node.inputs)
    terms = node.inputs if exact else [to_float32(x) for x in node.inputs]
    ops.DataConvert()(functools.reduce(ops.Add(), terms), out=y)
    return True


def _narrowing_select(g: Example) -> Tensor:
    condition = g.input(IMAGE, "bool8", data=g.rng.integers(0, 2, math.prod(IMAGE)))
    return ops.Select()(condition, g.input(IMAGE, "uint8", WIDE), g.input(IMAGE), out=FINE)


@workaround("select-wraps", [ops.Select], _narrowing_select)
def convert_before_select(node: OpNode) -> bool:
    """Convert the inputs first.

    The driver wraps where it should saturate, as a `Select` converts to its output's range.
    """
    (condition, *choices), y = node.inputs, node.output
    if all(same_encoding(x.spec, y.spec) for x in choices):
        return False
    like_y = transient_like(y)
    a, b = (
        x if same_encoding(x.spec, y.spec) else ops.DataConvert()(x, out=like_y) for x in choices
    )
    node.op(condition, a, b, out=y)
    return True


@workaround(
    "float32-on-cpu",
    (ops.Clip, ops.HardSigmoid, ops.Maximum, ops.Neg, ops.Sign),
    lambda g: ops.HardSigmoid(0.2, 0.5)(g.input(IMAGE, "float32")),
    chips=("a733",),
    symptom="binary",
)
def spell_out(node: NodeOf[Pointwise]) -> bool:
    """Compose it of ops that a shader has.

    The driver runs a float32 `Clip`, `HardSigmoid`, `Neg`, `Sign`, or `Maximum` of two tensors of
    one shape, on the CPU.
    """
    op, x, y = node.op, node.input(0), node.output
    if any(each.datatype is not DataType.FLOAT32 for each in (*node.inputs, y)):
        return False
    if isinstance(op, ops.Maximum):
        if x.spec.size != node.input(1).spec.size:
            return False
        ops.Neg()(ops.Minimum()(*map(ops.Neg(), node.inputs)), out=y)
    elif isinstance(op, ops.HardSigmoid):
        ops.Clip(0, 1)(ops.Add()(ops.Multiply()(x, _number(op.alpha)), _number(op.beta)), out=y)
    elif isinstance(op, ops.Clip):
        ops.Minimum()(ops.Maximum()(x, _number(op.min)), _number(op.max), out=y)
    elif isinstance(op, ops.Sign):
        tests = (test(x, _number(0)) for test in (ops.Greater(), ops.Less()))
        ops.Sub()(*(ops.Cast()(test, out=FLOAT32) for test in tests), out=y)
    else:
        ops.Multiply()(x, _number(-1), out=y)
    return True


def _number(value: float) -> Array:
    return np.array([value], np.float32)
