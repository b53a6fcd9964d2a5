from tests.support.case import EIGHT_BIT, USUAL, Case, bias, weights
from vx import ops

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
]
