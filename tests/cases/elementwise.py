import numpy as np

from tests.support.case import FLOATS, USUAL, Case, In
from vx import ops

X = (2, 3, 4, 5)
LARGE = In((3, 4), -(2**22), 2**22)
NUMBERS = (*USUAL, "int32")
PAIR = [In(X, -9, 7), In((3, 1, 5), -4, 6)]
DIVISION = [In(X, -9, 7), In((3, 1, 5), 1, 4)]
WHOLE = [In(X, -99, 99), In(data=[-7, -2, 3, 5, 11])]
FOUR_BIT = ("uint4", "int4")
MASK = In(X, datatype="bool")

CASES = [
    Case(ops.Add(), [X, In(X, -1, 7)], np.add, exact=["uint8"], quick=["uint8"]),
    Case(ops.Add(), [X, In((5,), const=True)], np.add),
    Case(ops.Add(), [(3, 1, 5), (2, 1, 4, 1)], np.add),
    Case(ops.Add(), [LARGE, LARGE], np.add, ["int32"]),
    Case(ops.Add(), PAIR, np.add, FOUR_BIT),
    Case(ops.AddN(3), [X, X, X], lambda a, b, c: a + b + c, NUMBERS),
    Case(ops.AddN(3), [(5,), X, In((4, 1), const=True)], lambda a, b, c: a + b + c),
    Case(ops.AddN(1), [X], np.copy),
    Case(ops.Sub(), PAIR, np.subtract, NUMBERS),
    Case(ops.Sub(), [In((4, 1), const=True), X], np.subtract),
    Case(ops.Multiply(), PAIR, np.multiply, NUMBERS),
    Case(ops.Multiply(0.3), [X, X], lambda a, b: a * b * 0.3),
    Case(ops.Multiply(), PAIR, np.multiply, FOUR_BIT),
    Case(ops.Div(), DIVISION, np.divide),
    Case(ops.Div(0.3), DIVISION, lambda a, b: a / b * 0.3),
    Case(ops.Div(), WHOLE, np.divide, ["int32"]),
    Case(ops.FloorDiv(), DIVISION, np.floor_divide),
    Case(ops.FloorDiv(), WHOLE, np.floor_divide, ["int32"]),
    Case(ops.Mod(1), DIVISION, np.fmod),
    Case(ops.Mod(0), DIVISION, np.mod),
    Case(ops.Mod(0), WHOLE, np.mod, ["int32"]),
    Case(ops.Mod(1), WHOLE, np.fmod, ["int32"]),
    Case(ops.Pow(), [In(X, 0.5, 3), In((4, 1), -1, 2)], np.power),
    Case(ops.Pow(), [X, In(data=[2, 3, 1, 0, 2], const=True)], np.power, (*FLOATS, "int32")),
    Case(ops.Maximum(), PAIR, np.maximum, NUMBERS),
    Case(ops.Minimum(), PAIR, np.minimum, NUMBERS),
    Case(ops.Equal(), PAIR, np.equal, NUMBERS),
    Case(ops.Equal(), PAIR, np.equal, ["bool"]),
    Case(ops.NotEqual(), PAIR, np.not_equal, ("int32", *USUAL)),
    Case(ops.Greater(), PAIR, np.greater, NUMBERS),
    Case(ops.GreaterOrEqual(), PAIR, np.greater_equal, NUMBERS),
    Case(ops.Less(), PAIR, np.less, NUMBERS),
    Case(ops.LessOrEqual(), PAIR, np.less_equal, NUMBERS),
    Case(ops.LogicalAnd(), PAIR, np.logical_and, ["bool"]),
    Case(ops.LogicalOr(), PAIR, np.logical_or, ["bool"]),
    Case(ops.LogicalNot(), [X], np.logical_not, ["bool"]),
    Case(ops.Select(), [MASK, X, In(X, -1, 7)], np.where, (*NUMBERS, "bool")),
    Case(ops.Select(), [In((4, 1), datatype="bool"), *PAIR], np.where, NUMBERS),
]
