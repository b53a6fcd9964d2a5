from tests.support.case import Case
from vx import ops

X = [(2, 3, 4, 5)]

CASES = [
    Case(ops.ReduceMean([0, 1], True), X, lambda x: x.mean((2, 3), keepdims=True), quick=["uint8"]),
    Case(ops.ReduceMean([1, -1]), X, lambda x: x.mean((0, 2)), rescale=True),
    Case(ops.ReduceMean([0, 1]), [(4, 5)], lambda x: x.mean()),
]
