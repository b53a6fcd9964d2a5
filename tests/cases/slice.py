import numpy as np

from tests.cases.shape import MOVES, X
from tests.support.case import Case
from vx import ops

CASES = [
    Case(ops.Slice(4, [1, 0, 1, 0], [3, 2, 2, 2]), X, lambda x: x[:, 1:, :2, 1:4], **MOVES),
    Case(ops.Slice(0, [0, 1], [5, -1], [2, 3]), [(8, 6)], lambda x: x[1::3, :5:2], steps=0),
    Case(ops.Slice(3, [0, 0, 1], [5, 4, 1]), [(3, 4, 5)], lambda x: x[1:2], rescale=True),
    Case(
        ops.StridedSlice([1, 0, 0, 0], [5, 4, 2, 2], [2, 3, 1, 1]),
        X,
        lambda x: x[:, :2, ::3, 1::2],
        **MOVES,
    ),
    Case(
        ops.StridedSlice([-1, -3, 9], [0, -1, 9], [-2, 1, -1], begin_mask=4, end_mask=4),
        [(3, 4, 5)],
        lambda x: x[::-1, -3:-1, -1:0:-2],
        steps=0,
    ),
    Case(
        ops.StridedSlice([1, -2, 0, 1], [99, 0, 2, 0], [1, 1, 1, 1], 0, 0, 0b1010),
        X,
        lambda x: x[1, :2, -2, 1:],
        steps=0,
    ),
    Case(
        ops.StridedSlice([0, 0, 2, 1], [3, 0, 0, 0], [1, 1, 1, 1], 0, 0b1000, 0b100, 0b10),
        [(3, 4, 5)],
        lambda x: x[1:, 2, None, :3],
        steps=0,
    ),
    Case(ops.StridedSlice([2], [0], [1], 0, 0, 1), [(5,)], lambda x: x[2], steps=0),
    Case(
        ops.StridedSlice([1, 0, 1, 0, 1], [6, 5, 3, 3, 2], [2, 2, 1, 2, 1]),
        [(2, 3, 4, 5, 6)],
        lambda x: x[1:, ::2, 1:3, ::2, 1::2],
        steps=0,
    ),
    Case(ops.Reverse([1]), X, lambda x: np.flip(x, 2), **MOVES),
    Case(ops.Reverse([0, -1]), X, lambda x: np.flip(x, (0, 3)), steps=0),
    Case(ops.Reverse([0, 2, 4]), [(2, 3, 4, 5, 6)], lambda x: np.flip(x, (0, 2, 4)), steps=0),
    Case(ops.Reverse([0]), [(5,)], np.flip, ["uint8"], out="int8"),
    Case(ops.StridedSlice([0, 0], [0, 0], [1, 1], 0, 0, 2), [(3, 4)], lambda x: x[0], steps=0),
]
