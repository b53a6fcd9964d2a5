import numpy as np

from tests.support.case import EIGHT_BIT, USUAL, Case, In, bias, weights
from vx import ops

BOTH = ("float32", "uint8")


def swap(x):
    return x.swapaxes(-1, -2)


CASES = [
    Case(
        ops.FullyConnected(0),
        [(3, 20), weights(7, 20), bias(7)],
        lambda x, w, b: x @ w.T + b,
        (*USUAL, "per_channel"),
        exact=EIGHT_BIT,
        quick=["uint8"],
    ),
    Case(ops.FullyConnected(0), [(2, 3, 10), weights(4, 10)], lambda x, w: x @ w.T),
    Case(
        ops.FullyConnected(2, 6),
        [(2, 3, 4, 5), weights(6, 60), bias(6)],
        lambda x, w, b: x.reshape(2, 60) @ w.T + b,
    ),
    Case(ops.Matmul(), [(2, 3, 5), (2, 5, 4)], np.matmul),
    Case(ops.Matmul(transpose_a=True), [(2, 5, 3), (5, 4)], lambda a, b: swap(a) @ b),
    Case(ops.Matmul(adjoint_b=True), [(3, 5), (2, 4, 5)], lambda a, b: a @ swap(b)),
    Case(
        ops.Matmul(True, True), [(2, 6, 5, 3), (2, 6, 4, 5)], lambda a, b: swap(a) @ swap(b), BOTH
    ),
    Case(ops.Matmul(), [(2, 1, 3, 5), (6, 5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(2, 6, 3, 5), (2, 1, 5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(2, 3, 2, 3, 5), (3, 1, 5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(6, 3, 5), (2, 6, 5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(2, 3, 2, 3, 5), (5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(5,), (2, 5, 4)], np.matmul, BOTH),
    Case(ops.Matmul(), [(2, 3, 5), (5,)], np.matmul, BOTH),
    Case(
        ops.Matmul(),
        [(2, 3, 5), weights(5, 4, channel_axis=1)],
        np.matmul,
        (*USUAL, "per_channel"),
        exact=EIGHT_BIT,
    ),
    Case(ops.Matmul(True, True), [(5, 3), weights(4, 5)], lambda a, b: a.T @ b.T, BOTH),
    Case(ops.Matmul(), [In((3, 5), -900, 900), In((5, 4), -900, 900)], np.matmul, ["int32"]),
]
