import numpy as np

from tests.support.case import USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

SIGNED = (*USUAL, "int32")


def between(low, high):
    return [In((2, 3, 4, 5), low, high)]


CASES = [
    Case(ops.Abs(), between(-9, 5), np.abs, SIGNED),
    Case(ops.Neg(), between(-9, 5), np.negative, SIGNED),
    Case(ops.Sign(), between(-2, 3), np.sign, SIGNED),
    Case(ops.Floor(), between(-4, 5), np.floor),
    Case(ops.Ceil(), between(-4, 5), np.ceil),
    Case(ops.Round(), between(-4, 5), np.rint),
    Case(ops.Square(), between(-4, 5), np.square, SIGNED),
    Case(ops.Sqrt(), between(0.5, 9), np.sqrt),
    Case(ops.Rsqrt(), between(0.5, 9), lambda x: x**-0.5),
    Case(ops.Rcp(), between(0.5, 4), np.reciprocal),
    Case(ops.Exp(), between(-3, 2), np.exp),
    Case(ops.Log(), between(0.5, 9), np.log),
    Case(ops.Erf(), between(-2, 3), onnx_op("Erf")),
    Case(ops.Sin(), between(-4, 5), np.sin),
    Case(ops.Cos(), between(-4, 5), np.cos),
    Case(ops.Tan(), between(-1, 1.2), np.tan),
    Case(ops.ATan(), between(-4, 5), np.arctan, USUAL[1:]),
    Case(ops.ATanh(), between(-0.8, 0.9), np.arctanh),
    Case(ops.ACosh(), between(1.2, 9), np.arccosh),
]
