import numpy as np

from tests.cases.gather import indices
from tests.cases.shape import ANY
from tests.support.case import USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops


def update(reduction):
    scatter = onnx_op("ScatterND", reduction=reduction)
    return lambda x, index, updates: scatter(x, np.int64(index), updates)


def into_zeros(*shape):
    def reference(index, updates):
        index = index if index.ndim > 1 else index[:, None]
        return update("add")(np.zeros(shape, updates.dtype), index, updates)

    return reference


def one_hot(depth, axis, on=1, off=0):
    def reference(index):
        hot = np.moveaxis(np.equal.outer(index, range(depth)), -1, axis)
        return np.where(hot, np.float64(on), off)

    return reference


PAIRS = indices([[2, 0], [0, 3], [1, 1]])
TWICE = indices([[2, 0], [0, 3], [2, 0]])
LABELS = indices([[0, 3, 1], [-1, 2, 4]])

CASES = [
    Case(ops.ScatterND([5, 4, 3]), [PAIRS, (3, 5)], into_zeros(3, 4, 5), ANY, steps=0, exact=ANY),
    Case(ops.ScatterND([5, 4, 3]), [TWICE, (3, 5)], into_zeros(3, 4, 5), ANY, rescale=True),
    Case(ops.ScatterND([9]), [indices([4, 3, 1, 7]), (4,)], into_zeros(9), steps=0),
    Case(
        ops.ScatterND([5, 4, 3, 2]),
        [indices([[1, 2, 3, 4], [0, 1, 0, 2]]), (2,)],
        into_zeros(2, 3, 4, 5),
        steps=0,
    ),
    Case(ops.ScatterND_ONNX_V16(), [(3, 4, 5), PAIRS, (3, 5)], update("none"), ANY, rescale=True),
    Case(
        ops.ScatterND_ONNX_V16(),
        [(2, 3, 4, 5), indices([[[1, 2, 3], [0, 1, 2]]], const=True), (1, 2, 5)],
        update("none"),
        rescale=True,
    ),
    *(
        Case(
            ops.ScatterND_ONNX_V16(how), [(3, 4, 5), TWICE, (3, 5)], update(how), ANY, rescale=True
        )
        for how in ("add", "mul", "max", "min")
    ),
    Case(ops.OneHot(4), [LABELS], one_hot(4, 2), ["float32"]),
    *(
        Case(ops.OneHot(4, 3, -1, 1), [LABELS], one_hot(4, 1, 3, -1), [name], steps=0, out=name)
        for name in ANY
    ),
    Case(ops.OneHot(5, axis=2), [LABELS], one_hot(5, 0), ["float32"]),
    Case(ops.OneHot(5, axis=-1), [indices(3)], one_hot(5, 0), ["float32"]),
    Case(ops.OneHot(4), [In(data=[2.0, 0.0, 3.0])], one_hot(4, 1), USUAL[:1]),
]
