import numpy as np

from tests.support.case import EIGHT_BIT, USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [In((2, 3, 8, 11), -4, 9)]
SMALL = [In((2, 3, 4, 5), -4, 5)]


def slopes(*shape, const=True):
    return In(shape, -0.5, 0.9, const=const)


def prelu(x, alpha):
    return np.where(x > 0, x, x * alpha)


CASES = [
    Case(ops.Relu(), X, onnx_op("Relu"), steps=0, exact=USUAL, quick=["uint8"]),
    Case(ops.Relu(), X, onnx_op("Relu"), EIGHT_BIT, rescale=True),
    Case(ops.Relu6(), X, lambda x: np.clip(x, 0, 6), exact=EIGHT_BIT, quick=["uint8"]),
    Case(ops.Relu1(), SMALL, lambda x: np.clip(x, -1, 1)),
    Case(ops.Clip(-1.5, 2), SMALL, lambda x: np.clip(x, -1.5, 2)),
    Case(ops.Clip(-2, np.inf), [In((3, 7), -9, 9)], lambda x: np.maximum(x, -2), (*USUAL, "int32")),
    Case(ops.LeakyRelu(0.2), SMALL, onnx_op("LeakyRelu", alpha=0.2)),
    Case(ops.LeakyRelu(0.2), [(2, 3, 4, 3, 5)], onnx_op("LeakyRelu", alpha=0.2)),
    Case(ops.Prelu(2), [*SMALL, slopes(3)], lambda x, a: prelu(x, a[:, None, None])),
    Case(ops.Prelu(0), [*SMALL, slopes(5)], onnx_op("PRelu")),
    Case(ops.Prelu(0), [*SMALL, slopes(3, 1, 5, const=False)], onnx_op("PRelu")),
    Case(ops.Prelu(-1), [(3, 7), slopes(3)], lambda x, a: prelu(x, a[:, None])),
    Case(ops.Prelu(0), [(3, 7), slopes(7)], onnx_op("PRelu")),
    Case(ops.Prelu(0), [*SMALL, slopes(1)], onnx_op("PRelu")),
    Case(ops.Linear(-1.5, 0.75), SMALL, lambda x: 0.75 - 1.5 * x),
    Case(ops.Dropout(0.4), SMALL, lambda x: 0.4 * x),
    Case(ops.Sigmoid(), SMALL, onnx_op("Sigmoid")),
    Case(ops.HardSigmoid(0.3, 0.4), SMALL, onnx_op("HardSigmoid", alpha=0.3, beta=0.4)),
    Case(ops.Tanh(), SMALL, np.tanh),
    Case(ops.Swish(), SMALL, lambda x: x / (1 + np.exp(-x))),
    Case(ops.HardSwish(), SMALL, onnx_op("HardSwish")),
    Case(ops.SoftRelu(), SMALL, onnx_op("Softplus")),
    Case(ops.SoftSign(), SMALL, onnx_op("Softsign")),
    Case(ops.Mish(), SMALL, onnx_op("Mish")),
    Case(ops.Gelu(), SMALL, onnx_op("Gelu", opset=20, approximate="tanh")),
    Case(ops.Gelu(False), SMALL, onnx_op("Gelu", opset=20)),
    Case(ops.Elu(0.7), SMALL, onnx_op("Elu", alpha=0.7)),
    Case(ops.Selu(1.2, 0.8), SMALL, onnx_op("Selu", alpha=1.2, gamma=0.8)),
    Case(ops.Celu(1.3), SMALL, onnx_op("Celu", alpha=1.3)),
    Case(ops.Softmax(1.0, 0), [(3, 10)], onnx_op("Softmax"), quick=["uint8"]),
    Case(ops.Softmax(1.0, 0), [(3, 10)], onnx_op("Softmax"), ["int8"], out="int16"),
    Case(ops.Softmax(0.5, 2), [(2, 3, 4, 5)], lambda x: onnx_op("Softmax", axis=1)(x / 2)),
    Case(ops.LogSoftmax(0), [(3, 10)], onnx_op("LogSoftmax")),
    Case(ops.LogSoftmax(-2, 0.5), [(2, 3, 4, 5)], lambda x: onnx_op("LogSoftmax", axis=1)(x / 2)),
]
