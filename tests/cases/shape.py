import numpy as np

from tests.support.case import USUAL, Case
from vx import ops

X = [(2, 3, 4, 5)]
ANY = (*USUAL, "int32")
EXACT = {"variants": ANY, "steps": 0, "exact": ANY}
MOVES = {**EXACT, "quick": ["uint8"]}

CASES = [
    Case(ops.Reshape([6, -1, 2]), X, lambda x: x.reshape(2, 10, 6), **MOVES),
    Case(ops.Reshape([]), [(1, 1)], lambda x: x.reshape(()), ["float32"]),
    Case(ops.Reshape([120]), X, np.ravel, ["uint8", "float32"], out="int8"),
    Case(ops.Squeeze([1]), [(1, 3, 1, 5)], lambda x: x.squeeze(2), **MOVES),
    Case(ops.Squeeze([]), [(1, 3, 1, 5)], np.squeeze, steps=0),
    Case(ops.Transpose([1, 2, 0, 3]), X, lambda x: x.transpose(0, 3, 1, 2), **MOVES),
    Case(ops.Transpose([4, 2, 0, 3, 1]), [(2, 3, 4, 5, 6)], lambda x: x.transpose(3, 1, 4, 2, 0)),
    Case(
        ops.Transpose([3, 0, 1, 4, 5, 2]),
        [(1, 1, 2, 3, 4, 5)],
        lambda x: x.transpose(3, 0, 1, 4, 5, 2),
        steps=0,
    ),
]
