import numpy as np

from tests.cases.shape import MOVES, X
from tests.support.case import Case, In
from vx import ops


def joined(axis, how=np.concatenate):
    return lambda *parts: how(parts, axis)


def parts(*shapes, const=()):
    """Inputs whose first and last values are the same, so that they share one quantization."""
    rng = np.random.default_rng(0)
    inputs = []
    for index, shape in enumerate(shapes):
        data = rng.uniform(-2, 3, shape)
        data.flat[[0, -1]] = -2, 3
        inputs.append(In(data=data, const=index in const))
    return inputs


def unstacked(axis):
    return lambda x: list(np.moveaxis(x, axis, 0))


RESCALED = {"variants": ["uint8", "int8", "int16"], "rescale": True}

CASES = [
    Case(ops.Concat(2, 2), parts((2, 3, 4, 5), (2, 6, 4, 5)), joined(1), **MOVES),
    Case(ops.Concat(0), parts((2, 3), (2, 4), (2, 1), const=[1]), joined(1), **MOVES),
    Case(ops.Concat(-1), parts((2, 3, 4, 5, 6), (1, 3, 4, 5, 6)), joined(0), steps=0),
    Case(ops.Concat(1), [In((2, 3, 4), -1, 1), In((2, 5, 4), 0, 9)], joined(1), **RESCALED),
    Case(ops.Concat(0), [(3,)], joined(0), steps=0),
    Case(ops.Stack(1, 2), parts((3, 4, 5), (3, 4, 5)), joined(2, np.stack), **MOVES),
    Case(ops.Stack(-1), parts((4, 5), (4, 5), (4, 5)), joined(0, np.stack), steps=0),
    Case(ops.Stack(0), [In((3, 4), -1, 1), In((3, 4), 0, 9)], joined(2, np.stack), **RESCALED),
    Case(ops.Stack(0), [(), ()], joined(0, np.stack), ["float32", "int32"]),
    Case(ops.Split(0, [1, 4]), X, lambda x: np.split(x, [1], 3), **MOVES),
    Case(ops.Split(-1, [2, 1, 3]), [(6, 4, 5)], lambda x: np.split(x, [2, 3]), steps=0),
    Case(ops.Split(2, [2, 1]), X, lambda x: np.split(x, [2], 1), **RESCALED),
    Case(ops.Unstack(2, 3), X, unstacked(1), **MOVES),
    Case(ops.Unstack(-1), [(2, 3, 4)], unstacked(0), steps=0),
    Case(ops.Unstack(0), [(3,)], unstacked(0), steps=0),
    Case(ops.Concat(0), parts((2, 2, 2, 4, 2, 3), (2, 2, 2, 4, 2, 1)), joined(5), steps=0),
]
