"""Replay TIM-VX's own op tests, from `../shared/timvx-cases`."""

import json
import re

import numpy as np

import vx
from tests.support.paths import SHARED

FOLDER = SHARED / "timvx-cases"
RENAMED = {"pad_mode": "mode", "oc_count_": "oc_count", "grouped_number": "group_number"}
_C_AFFIXES = re.compile(r"^(PAD_MODE_|REDUCTION_|k(?=[A-Z]))|_mode$")


def load_cases():
    files = sorted(FOLDER.glob("*.jsonl"))
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def replay(case, backend):
    graph = vx.Context(backend).create_graph()
    tensors = [_create_tensor(graph, entry) for entry in case["tensors"]]
    for op in case["ops"]:
        arguments = {
            RENAMED.get(name, name): _C_AFFIXES.sub("", value) if isinstance(value, str) else value
            for name, value in op["args"].items()
        }
        created = graph.create_operation(getattr(vx.ops, op["op"]), **arguments)
        created.bind_inputs(tensors[index] for index in op["inputs"])
        created.bind_outputs(tensors[index] for index in op["outputs"])
    if case.get("layout_inference"):
        graph, twins = vx.layout_inference(graph)
        tensors = [twins.get(tensor) for tensor in tensors]
    with graph:
        for entry in case["inputs"]:
            tensor = tensors[entry["tensor"]]
            tensor.copy_data_to_tensor(_array(entry["data"], tensor.spec))
        graph.run()
    for entry in case["expected"]:
        _compare(tensors[entry["tensor"]], entry)


def _create_tensor(graph, entry):
    if entry.get("placeholder"):
        return graph.create_tensor_placeholder()
    quant = entry["quant"]
    if quant is None:
        quantization = None
    elif quant["type"] == "DYNAMIC_FIXED_POINT":
        quantization = vx.Quantization.fixed_point(quant["fl"])
    elif quant["type"] == "ASYMMETRIC":
        quantization = vx.Quantization.asymmetric(quant["scales"][0], quant["zero_points"][0])
    else:
        quantization = vx.Quantization.per_channel(
            quant["channel_dim"], quant["scales"], quant["zero_points"]
        )
    spec = vx.TensorSpec(entry["dtype"], entry["shape"], entry["attr"], quantization)
    return graph.create_tensor(spec, _array(entry["data"], spec) if "data" in entry else None)


def _array(data, spec):
    return np.array([float(v) if isinstance(v, str) else v for v in data]).astype(spec.dtype)


def _compare(tensor, entry):
    result, tolerance = tensor.copy_data_from_tensor().ravel(), entry["tolerance"]
    if tolerance is None:
        return
    if entry.get("dequantized"):
        result, expected = tensor.spec.dequantize(result), np.float32(entry["data"])
    else:
        expected = _array(entry["data"], tensor.spec)
    # Upstream compares many floats exactly, so a right answer may miss by the last digits.
    floor = 4 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(np.float64(result), np.float64(expected), floor, tolerance)
