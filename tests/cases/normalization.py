import numpy as np

from tests.support.case import Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = (2, 3, 4, 5)


def vectors(count, size, const=True, datatype="float32"):
    return [In((size,), 0.5, 2, const=const, datatype=datatype)] * count


def batch_norm(x, mean, variance, gamma, beta):
    return onnx_op("BatchNormalization", epsilon=0.1)(x, gamma, beta, mean, variance)


def instance_norm(x, beta, gamma):
    return onnx_op("InstanceNormalization", epsilon=0.1)(x, gamma, beta)


def layer_norm(x, beta, gamma):
    return onnx_op("LayerNormalization", epsilon=0.1)(x, gamma.ravel(), beta.ravel())


def moved(reference, source, target):
    """`reference`, which works on axis `target`, for data that has that axis at `source`."""
    return lambda x, *rest: np.moveaxis(
        reference(np.moveaxis(x, source, target), *rest), target, source
    )


def lrn(size):
    return onnx_op("LRN", size=size, alpha=0.3 * size, beta=0.75, bias=2.0)


def innermost_lrn(x):
    return lrn(3)(x.reshape(-1, x.shape[-1], 1, 1)).reshape(x.shape)


CASES = [
    Case(ops.BatchNorm(0.1), [X, *vectors(4, 3)], batch_norm),
    Case(ops.BatchNorm(0.1, "CWHN"), [X, *vectors(4, 5)], moved(batch_norm, 3, 1)),
    Case(ops.BatchNorm(0.1), [(2, 3, 4), *vectors(4, 3, const=False)], batch_norm),
    Case(ops.BatchNorm(0.1), [(2, 3), *vectors(4, 3)], batch_norm),
    Case(ops.BatchNorm(0.1), [(*X, 6), *vectors(4, 3, datatype=None)], batch_norm),
    Case(ops.InstanceNormalization(0.1), [X, *vectors(2, 3)], instance_norm),
    Case(ops.InstanceNormalization(0.1, "CWHN"), [X, *vectors(2, 5)], moved(instance_norm, 3, 1)),
    Case(ops.InstanceNormalization(0.1), [(2, 3, 7), *vectors(2, 3, False)], instance_norm),
    Case(ops.InstanceNormalization(0.1), [(*X, 6), *vectors(2, 3, datatype=None)], instance_norm),
    Case(ops.LayerNormalization(0, 0.1), [(2, 3, 7), *vectors(2, 7)], layer_norm),
    Case(ops.LayerNormalization(-2, 0.1), [X, *vectors(2, 3)], moved(layer_norm, 1, 3)),
    Case(ops.LayerNormalization(0, 0.1), [X, *vectors(2, 5, False, None)], layer_norm),
    Case(ops.L2Normalization(0), [(3, 7)], onnx_op("LpNormalization")),
    Case(ops.L2Normalization(-2), [X], onnx_op("LpNormalization", axis=1)),
    Case(ops.LRN(3, 0.3, 0.75, 2, 2), [(2, 7, 4, 5)], lrn(3)),
    Case(ops.LRN(3, 0.3, 0.75, 2, 0), [(2, 3, 2, 4, 7)], innermost_lrn),
    Case(ops.LRN(5, 0.3, 0.75, 2, 0), [(2, 3, 4, 7)], moved(lrn(5), 3, 1)),
]
