import numpy as np

from tests.support.case import EIGHT_BIT, USUAL, Case, In
from tests.support.onnx_ops import onnx_op
from vx import ops

X = [In((2, 3, 8, 11), -4, 9)]

CASES = [
    Case(ops.Relu(), X, onnx_op("Relu"), steps=0, exact=USUAL, quick=["uint8"]),
    Case(ops.Relu(), X, onnx_op("Relu"), EIGHT_BIT, rescale=True),
    Case(ops.Relu6(), X, lambda x: np.clip(x, 0, 6), exact=EIGHT_BIT, quick=["uint8"]),
    Case(ops.Softmax(1.0, 0), [(3, 10)], onnx_op("Softmax"), quick=["uint8"]),
    Case(ops.Softmax(0.5, 2), [(2, 3, 4, 5)], lambda x: onnx_op("Softmax", axis=1)(x / 2)),
]
