"""`Graph.save` to `.tflite`, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import vx
from tests.formats.tflite.writer import _options_table, run_tflite
from tests.ops.test_cases import trials
from tests.support.case import Trial, assert_matches
from vx import ops
from vx._formats.tflite.export.flatbuffer import _UNION_TAGS

WRITTEN = """
    Add ArgMax Concat Conv1d Conv2d DataConvert DeConv2d DepthToSpace FullyConnected Gather
    GroupedConv2d HardSwish LeakyRelu Matmul Maximum Multiply Pad Pool2d Prelu ReduceMean Relu
    Reshape Resize Sigmoid Slice Softmax Split StridedSlice Sub Swish Tanh Tile Transpose
""".split()  # noqa: SIM905
ROWS = [
    row
    for row in trials()
    if row.values[1] in ("float32", "uint8", "int8", "per_channel")
    # TFLite leaves its unused rows unwritten, so it has a test of its own.
    if not isinstance(row.values[0].op, ops.DetectionPostProcess)
]


def saved(trial, path):
    try:
        trial.build(vx.Context().create_graph()).save(path)
    except vx.UnsupportedError as error:
        return str(error)
    return None


@pytest.mark.parametrize(("case", "variant"), ROWS)
def test_an_op_is_right_in_litert_or_is_refused_by_name(case, variant, tmp_path):
    trial, path = Trial(case, variant), tmp_path / "m.tflite"
    if refusal := saved(trial, path):
        assert "(op 0)" in refusal or "in which TFLite does not compute" in refusal
        assert not path.exists()
        return
    loaded = vx.load(path)
    (results,) = run_tflite(path.read_bytes(), trial.feeds)
    for y, result, real in zip(loaded.outputs, results, trial.expected, strict=True):
        # TFLite rounds once more where it fixes a scale that the op does not have.
        assert_matches(result, real, y.spec, steps=case.steps + 1)


@pytest.mark.parametrize("name", WRITTEN)
def test_the_usual_ops_are_written(name, tmp_path):
    rows = (row.values for row in ROWS if row.id.startswith(f"{name}-"))
    assert any(saved(Trial(*row), tmp_path / "m.tflite") is None for row in rows)


def test_the_option_tables_are_the_schemas():
    for name, tag in _UNION_TAGS.items():
        assert getattr(schema.BuiltinOptions, _options_table(name)) == tag


def test_a_detectors_last_op(graph, tmp_path):
    rng, quantization = np.random.default_rng(0), vx.Quantization.asymmetric(1 / 256, 0)
    boxes, scores = (
        graph.create_tensor(vx.TensorSpec("uint8", (size, 12, 1), "input", quantization))
        for size in (4, 3)
    )
    op = ops.DetectionPostProcess(2, 5, 0.1, 0.5, 10, 10, 5, 5)
    for y in op(boxes, scores, np.float32(rng.uniform(0.1, 0.9, (12, 4)))):
        graph.mark_output(y)
    graph.save(path := tmp_path / "m.tflite")
    feeds = [
        np.uint8(rng.permutation(x.spec.size) * 5).reshape(x.spec.array_shape) for x in graph.inputs
    ]
    for ours, theirs in zip(graph(*feeds), *run_tflite(path.read_bytes(), feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_state_is_refused(graph, tmp_path):
    total = graph.create_tensor(vx.TensorSpec("float32", (2,), "variable"))
    graph.carry(total, graph.mark_output(ops.Relu()(total)))
    with pytest.raises(vx.UnsupportedError, match=r"save the graph as \.vx"):
        graph.save(tmp_path / "m.tflite")
