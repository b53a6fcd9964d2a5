import numpy as np

from tests.support.case import USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [(2, 3, 4, 5)]
NUMBERS = (*USUAL, "int32")
RANK_5 = [(2, 3, 4, 5, 6)]
MOSTLY_TRUE = np.random.default_rng(0).random((2, 3, 4, 5)) < 0.9
DISTINCT = [In(data=np.random.default_rng(0).permutation(120).reshape(2, 3, 4, 5) - 50)]


def moments(axes, keepdims=False):
    return lambda x: (x.mean(axes, keepdims=keepdims), x.var(axes, keepdims=keepdims))


def topk(k, axis):
    return lambda x: onnx_op("TopK", outputs=2, axis=axis)(x, [k])


def cumsum(axis, **flags):
    return lambda x: onnx_op("CumSum", **flags)(x, axis)


CASES = [
    Case(ops.ReduceMean([0, 1], True), X, lambda x: x.mean((2, 3), keepdims=True), quick=["uint8"]),
    Case(ops.ReduceMean([1, -1]), X, lambda x: x.mean((0, 2)), rescale=True),
    Case(ops.ReduceMean([0, 1]), [(4, 5)], lambda x: x.mean()),
    Case(ops.ReduceSum([1]), X, lambda x: x.sum(2), NUMBERS),
    Case(ops.ReduceSum([0, 2, -1], True), RANK_5, lambda x: x.sum((0, 2, 4), keepdims=True)),
    Case(ops.ReduceProd([1]), X, lambda x: x.prod(2), NUMBERS),
    Case(ops.ReduceProd([1, 3], True), X, lambda x: x.prod((0, 2), keepdims=True)),
    Case(ops.ReduceMax([0]), X, lambda x: x.max(3), NUMBERS),
    Case(ops.ReduceMax([1, -1], True), RANK_5, lambda x: x.max((0, 3), keepdims=True)),
    Case(ops.ReduceMin([2]), X, lambda x: x.min(1), NUMBERS),
    Case(ops.ReduceMin([0, 3]), X, lambda x: x.min((0, 3)), rescale=True),
    Case(ops.ReduceAll([0, -1]), [In(data=MOSTLY_TRUE)], lambda x: x.all((0, 3)), ["bool"]),
    Case(ops.ReduceAny([1]), [In(data=~MOSTLY_TRUE)], lambda x: x.any(2), ["bool"]),
    Case(ops.Moments([0, 1]), X, moments((2, 3))),
    Case(ops.Moments([0, -1], True), X, moments((0, 3), keepdims=True)),
    Case(ops.Moments([1, 3]), X, moments((0, 2))),
    Case(ops.Moments([3]), RANK_5, moments(1)),
    Case(ops.ArgMax(0), X, lambda x: x.argmax(3), NUMBERS),
    Case(ops.ArgMax(-1), RANK_5, lambda x: x.argmax(0), NUMBERS),
    Case(ops.ArgMin(2), X, lambda x: x.argmin(1), NUMBERS),
    Case(ops.ArgMin(0), [(7,)], lambda x: x.argmin()),
    Case(ops.Topk(2), DISTINCT, topk(2, 3), NUMBERS),
    Case(ops.Topk(3, -3), DISTINCT, topk(3, 2), NUMBERS),
    Case(ops.CumSum(), X, cumsum(3), NUMBERS),
    Case(ops.CumSum(1, exclusive=1), X, cumsum(2, exclusive=1), NUMBERS),
    Case(ops.CumSum(-1, reverse=1), X, cumsum(0, reverse=1), NUMBERS),
    Case(ops.CumSum(0, reverse=1), X, cumsum(3, reverse=1)),
    Case(ops.CumSum(0, 1, 1), [(3, 7)], cumsum(1, exclusive=1, reverse=1), NUMBERS),
]
