"""The node tests of the `onnx` package, run through vx."""

import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import vx
from tests.formats.onnx.models import load
from vx._formats.onnx.convert import FIRST_OPSET
from vx._formats.onnx.converters import CONVERTERS
from vx._formats.onnx.functions import EXPANDED

CLAIMED = {*CONVERTERS, *EXPANDED, "If"}

# The inputs that fix a shape or a parameter. A model has them as initializers, so the tests do too.
STATIC_INPUTS = {
    "AffineGrid": [1],
    "CastLike": [1],
    "CenterCropPad": [1],
    "ConstantOfShape": [0],
    "ConvTranspose": [1],
    "Col2Im": [1, 2],
    "CumSum": [1],
    "DFT": [1, 2],
    "DequantizeLinear": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "GRU": [1, 2, 3, 4],
    "If": [0],
    "LSTM": [1, 2, 3, 4, 7],
    "NonMaxSuppression": [2, 3, 4],
    "NonZero": [0],
    "OneHot": [1],
    "Pad": [1, 2, 3],
    "QLinearConv": range(1, 9),
    "QLinearMatMul": [1, 2, 4, 5, 6, 7],
    "QuantizeLinear": [1, 2],
    "RNN": [1, 2, 3, 4],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Trilu": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
} | {name: [1] for name in CLAIMED if name.startswith("Reduce")}


@functools.cache
def all_cases():
    """Every test of a single node."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    return [
        case for case in cases if len(case.model.graph.node) == 1 and "_expanded" not in case.name
    ]


@functools.cache
def cases_by_op():
    """Those whose op vx claims."""
    found = {name: [] for name in sorted(CLAIMED)}
    for case in all_cases():
        (node,) = case.model.graph.node
        if node.op_type in found and not node.domain:
            found[node.op_type].append(case)
    return found


def run_case(case, backend="sim", fallback=None):
    """None if it passes, and the reason if it is refused. A wrong answer raises."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    (node,), (inputs, expected) = model.graph.node, case.data_sets[0]
    static = {name for i, name in enumerate(node.input) if i in STATIC_INPUTS.get(node.op_type, ())}
    if not any(entry.domain == "" for entry in model.opset_import):
        model.opset_import.add(domain="", version=FIRST_OPSET)
    (opset,) = [entry for entry in model.opset_import if not entry.domain]
    if opset.version < FIRST_OPSET and not node.domain:  # it is that of the op's last change
        is_same = onnx.defs.get_schema(node.op_type, FIRST_OPSET).since_version == opset.version
        opset.version = FIRST_OPSET if is_same else opset.version
    feeds = []
    for declared, data in zip(model.graph.input, map(_as_array, inputs), strict=True):
        if declared.name in static:
            model.graph.initializer.append(onnx.numpy_helper.from_array(data, declared.name))
        else:
            feeds.append(data)
    try:
        with load(model, backend=backend, fallback=fallback) as graph:
            results = graph(*feeds)
    except vx.UnsupportedError as error:
        return " ".join(str(error).split())
    if case.name.startswith("test_dft_inverse"):  # what it expects has noise in place of zeros
        x = inputs[0].astype(np.float64)
        exact = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    for result, wanted in zip(results, map(_as_array, expected), strict=True):
        if node.op_type == "NonMaxSuppression":  # of a fixed size, so unused rows follow
            result, unused = np.split(result, [len(wanted)])
            assert (unused == -1).all(), case.name
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), case.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, case.rtol, case.atol, err_msg=case.name)
        else:
            np.testing.assert_array_equal(result, wanted, case.name)
    return None


def _as_array(data):
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return np.asarray(data) if isinstance(data, np.generic | int | float) else data
