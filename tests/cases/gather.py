import numpy as np

from tests.cases.shape import EXACT, X
from tests.support.case import Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops


def indices(data, const=False, datatype="int32"):
    return In(data=data, const=const, datatype=datatype)


def below(limit, *shape):
    return In(shape, 0, limit - 1, datatype="int32")


def take(axis):
    return lambda x, index: x.take(index, axis)


def take_in_batch(axis):
    return lambda x, index: np.stack([a.take(i, axis) for a, i in zip(x, index, strict=True)])


def take_elements(axis):
    return onnx_op("GatherElements", axis=axis)


def take_nd(x, index):
    return onnx_op("GatherND")(x, np.int64(index[..., ::-1]))


def look_up(lookups, keys, values):
    table = dict(zip(keys.tolist(), values, strict=True))
    rows = [table.get(key, np.zeros_like(values[0])) for key in lookups.tolist()]
    return np.stack(rows), np.isin(lookups, keys)


KEYS = [indices([7, -3, 5, 40]), indices([-3, 0, 7, 9, 40], const=True)]

CASES = [
    Case(ops.Gather(2), [*X, below(3, 6)], take(1), **EXACT),
    Case(ops.Gather(0), [(3, 4, 5), below(5, 2, 6)], take(2), **EXACT),
    Case(ops.Gather(-1), [In((6, 4), const=True), below(6, 2, 3)], take(0), steps=0),
    Case(ops.Gather(1), [(3, 4, 5), indices(2, const=True)], take(1), steps=0),
    Case(ops.Gather(1, 1), [*X, below(4, 2, 6)], take_in_batch(1), **EXACT),
    Case(ops.Gather(0), [(3, 5), indices([4, -5], True, "int64")], take(1), rescale=True),
    Case(ops.GatherElements(1), [(3, 4, 5), below(4, 3, 6, 5)], take_elements(1), **EXACT),
    Case(ops.GatherElements(0), [*X, below(5, 2, 2, 3, 7)], take_elements(3), steps=0),
    Case(ops.GatherElements(-1), [*X, below(2, 6, 3, 4, 5)], take_elements(0), steps=0),
    Case(ops.GatherNd(), [(3, 4, 5), indices([[3, 0], [1, 2]])], take_nd, **EXACT),
    Case(ops.GatherNd(), [(3, 4, 5), below(3, 2, 6, 3)], take_nd, steps=0),
    Case(ops.GatherNd(), [*X, indices([[4, 3, 2, 1], [2, 0, 1, 0]])], take_nd, steps=0),
    Case(ops.GatherNd(), [(4, 5), indices([3, 0, 1])], take(0), steps=0),
    Case(ops.EmbeddingLookup(), [below(6, 3), (6, 4)], lambda i, table: table[i], **EXACT),
    Case(
        ops.EmbeddingLookup(),
        [below(2, 6), In(X[0], const=True)],
        lambda i, table: table[i],
        ["uint8", "int8"],
        out="float32",
    ),
    Case(ops.HashtableLookup(), [*KEYS, (5, 3)], look_up, **EXACT),
    Case(ops.HashtableLookup(), [*KEYS, (5, 2, 3)], look_up, steps=0),
    Case(
        ops.Gather(0, 2),
        [(2, 3, 5), below(5, 2, 3, 4)],
        lambda x, i: np.take_along_axis(x, i, 2),
        steps=0,
    ),
]
