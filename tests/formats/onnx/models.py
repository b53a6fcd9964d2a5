"""Small ONNX models written as text, and ONNX Runtime as their reference."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import vx
from vx._passes.pipeline import lower


def parse(text, opset=19, **initializers):
    """`text` is a graph in ONNX's syntax, without its name. Lists become int64 or float32."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    for name, data in initializers.items():
        array = np.asarray(data)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def load(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model.SerializeToString())
        return vx.load(path, **options)


def reference(model, *inputs):
    """ONNX Runtime's outputs, with QDQ models run in float as they are written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if any(node.op_type.startswith(("QLinear", "QGemm")) for node in model.graph.node):
        # On AVX2, sums of uint8 times int8 saturate at 16 bits. The cure works from this level up.
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [declared.name for declared in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def noise(*shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def check(model, *inputs, backend="sim"):
    """Hold vx against ONNX Runtime, on noise by default. Quantized outputs may be one step off."""
    with load(model, backend=backend) as graph:
        inputs = inputs or [
            noise(*x.spec.array_shape, dtype=x.spec.dtype, seed=seed)
            for seed, x in enumerate(graph.inputs)
        ]
        results = graph(*inputs)
    for y, result, wanted in zip(graph.outputs, results, reference(model, *inputs), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)
        else:
            assert np.abs(result.astype(np.int64) - wanted).max() <= bool(y.quantization)
    return graph


def op_names(graph):
    return [type(op).__name__ for op in graph.operations]


def node_kinds(graph):
    """How many nodes of each kind a backend receives."""
    return Counter(node.kind for node in lower(graph).program.nodes)
