from functools import partial

import numpy as np

from tests.cases.shape import EXACT, X
from tests.support.case import USUAL, Case, In
from vx import ops


def frames(length, starts, axis):
    def reference(x):
        x = np.concatenate([x, np.zeros_like(x)], axis)
        return np.stack([x.take(range(start, start + length), axis) for start in starts], axis)

    return reference


def sizes(data):
    return In(data=data, const=True, datatype="int32")


def full(shape, value):
    return lambda *_: np.full(shape, value)


CASES = [
    Case(ops.Tile([2, 1, 3, 2]), X, partial(np.tile, reps=(2, 3, 1, 2)), **EXACT),
    Case(ops.Tile([1, 2, 1, 1]), X, partial(np.tile, reps=(2, 1)), ["uint8", "float32"], steps=0),
    Case(ops.Tile([3]), [(5,)], partial(np.tile, reps=3), steps=0),
    Case(ops.Tile([2] * 5), [(2, 3, 4, 5, 6)], partial(np.tile, reps=[2] * 5), steps=0),
    Case(ops.Broadcast([5, 4, 3, 2]), [(3, 1, 5)], lambda x: x + np.zeros(X[0]), **EXACT),
    Case(
        ops.Broadcast([5, 4, 3], [-1, 0]),
        [(5, 3)],
        lambda x: np.broadcast_to(x.T[:, None], (3, 4, 5)),
        steps=0,
    ),
    Case(ops.Broadcast([3, 2]), [()], lambda x: np.full((2, 3), x), steps=0),
    Case(ops.SignalFrame(4, 3), [(2, 3, 11)], frames(4, [0, 3, 6], 2), **EXACT),
    Case(ops.SignalFrame(3, 2, 1, 1), [(2, 7, 5)], frames(3, [0, 2, 4, 6], 1), **EXACT),
    Case(ops.SignalFrame(2, 1, axis=-1), [(4, 2, 3, 5)], frames(2, [0, 1, 2], 0), steps=0),
    Case(ops.FillConstant([4, 3, 2], 1.5), [], full((2, 3, 4), 1.5), ["float32"]),
    *(Case(ops.FillConstant([3], -1.5), [], full(3, -1.5), [name], out=name) for name in USUAL[1:]),
    Case(
        ops.FillConstant([9], 2**30 + 1, "int32"),
        [sizes([3, 2])],
        full((2, 3), 2**30 + 1),
        ["int32"],
    ),
    Case(
        ops.FillConstant([9], 1, "bool"), [None, sizes(3), sizes([2])], full((2, 3), True), ["bool"]
    ),
]
