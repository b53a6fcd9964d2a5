"""`Graph.save` to `.tflite`, against LiteRT."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import vx
from tests.formats.onnx.models import load, noise, parse
from tests.formats.tflite.writer import _options_table, run_tflite
from tests.ops.test_cases import trials
from tests.support.case import Trial, assert_matches
from tests.support.paths import ROOT
from vx import ops
from vx._formats.tflite.export.flatbuffer import _UNION_TAGS
from vx._formats.tflite.reader import read_model

WRITTEN = """
    Add ArgMax Concat Conv1d Conv2d DataConvert DeConv2d DepthToSpace FullyConnected Gather
    GroupedConv2d HardSwish LeakyRelu Matmul Maximum Multiply Pad Pool2d Prelu ReduceMean Relu
    Reshape Resize Sigmoid Slice Softmax Split StridedSlice Sub Swish Tanh Tile Transpose
""".split()  # noqa: SIM905
ALWAYS_WRITTEN = """
    Cos DepthToSpace Exp Gelu InstanceNormalization LayerNormalization Log PadV2 Pool2d ReduceSum
    Tile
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


@pytest.mark.parametrize("name", ALWAYS_WRITTEN)
def test_some_ops_are_written_in_every_type(name, tmp_path):
    rows = [row.values for row in ROWS if row.id.startswith(f"{name}-")]
    assert {saved(Trial(*row), tmp_path / "m.tflite") for row in rows} == {None}


def in_old_runtime(folder):
    """The results of each file. VX_OLD_TFLITE may name the Python of another release."""
    python = Path(os.environ.get("VX_OLD_TFLITE", ROOT / ".venv-tflite/bin/python"))
    if not python.exists():
        pytest.skip("needs tflite-runtime: make test-tflite-runtime")
    script = Path(__file__).with_name("run_in_old_tflite.py")
    done = subprocess.run([python, script, folder], capture_output=True, text=True)
    assert not done.returncode, (done.stdout.split()[-1:], done.stderr[-500:])
    return {path.name: list(np.load(path).values()) for path in folder.glob("*.out.npz")}


def test_every_op_is_right_in_an_older_runtime_and_is_one_that_the_delegate_has(tmp_path):
    written = {}
    for row in ROWS:
        if not saved(trial := Trial(*row.values), path := tmp_path / f"{row.id}.tflite"):
            np.savez(path.with_suffix(".npz"), *trial.feeds)
            written[path] = trial
    results = in_old_runtime(tmp_path)
    for path, trial in written.items():
        names = {op.name for op in read_model(path.read_bytes()).ops}
        assert not names & {"COS", "L2_POOL_2D", "PADV2", "TILE"}
        found = results[path.with_suffix(".out.npz").name]
        with blamed(path.stem):
            for y, result, real in zip(vx.load(path).outputs, found, trial.expected, strict=True):
                assert_matches(result, real, y.spec, steps=trial.case.steps + 1)


@contextlib.contextmanager
def blamed(name):
    try:
        yield
    except AssertionError as error:
        raise AssertionError(name) from error


def random_op(rng, shape):
    """One of those that older runtimes take only up to 4 axes, and its other inputs."""
    rank = len(shape)
    match rng.integers(4):
        case 0:
            return ops.Transpose(rng.permutation(rank).tolist()), []
        case 1:
            sizes = rng.integers(0, 2, (2, rank)).tolist()
            return ops.PadV2(*sizes, rng.choice([0, 1.5])), []
        case 2:
            steps = rng.choice([1, 2, -1], rank).tolist()
            every = 2**rank - 1
            return ops.StridedSlice([0] * rank, [0] * rank, steps, every, every), []
    other = tuple(np.where(rng.random(rank) < 0.5, shape, 1).tolist())
    return rng.choice([ops.Add, ops.Multiply, ops.Maximum])(), [other]


def test_five_and_six_axes_and_ceiling_pools_in_an_older_runtime(tmp_path):
    rng, wanted = np.random.default_rng(0), {}
    pools = [
        (ops.Pool2d(kind, padding, (3, 3), (2, 2), "ceiling"), (8, 6, 2, 1), [])
        for kind in ("max", "avg", "avg_android", "l2")
        for padding in ("valid", "same")
    ]
    shapes = [tuple(rng.integers(1, 4, rng.integers(5, 7)).tolist()) for _ in range(80)]
    drawn = [(op, shape, others) for shape in shapes for op, others in [random_op(rng, shape)]]
    for number, (op, *sizes) in enumerate([*pools, *drawn]):
        graph = vx.Context().create_graph()
        shape, others = sizes
        inputs = [
            graph.create_tensor(vx.TensorSpec("float32", s, "input")) for s in (shape, *others)
        ]
        graph.mark_output(op(*inputs))
        graph.save(tmp_path / f"{number}.tflite")
        feeds = [rng.standard_normal(x.spec.array_shape, np.float32) for x in inputs]
        np.savez(tmp_path / f"{number}.npz", *feeds)
        wanted[f"{number}.out.npz"] = op, graph(*feeds)[0]
    for name, (result,) in in_old_runtime(tmp_path).items():
        op, real = wanted[name]
        np.testing.assert_allclose(result, real, atol=1e-6, err_msg=repr(op), strict=True)


def test_int8_weights_with_a_zero_point(graph, tmp_path):
    steps, rng = vx.Quantization.asymmetric(0.25, -7), np.random.default_rng(0)
    x = graph.create_tensor(vx.TensorSpec("int8", (4, 3), "input", steps))
    data, weights = (rng.integers(-15, 0, shape, np.int8) for shape in ((3, 4), (4, 5)))
    graph.mark_output(ops.Matmul()(x, graph.create_constant(weights, steps), out=steps))
    graph.save(path := tmp_path / "m.tflite")
    ((found,),) = run_tflite(path.read_bytes(), [data])
    np.testing.assert_allclose(found, (data + 7.0) @ (weights + 7.0) / 4 - 7, atol=0.5)


def test_versions_and_a_softmaxs_zero_point(graph, tmp_path):
    odd = vx.Quantization.asymmetric(1 / 256, -100)
    x = graph.create_tensor(vx.TensorSpec("int8", (4, 2, 1), "input", odd))
    weights = graph.create_constant(np.eye(4, dtype=np.int8), vx.Quantization.asymmetric(1, 0))
    graph.mark_output(ops.Softmax(1, 0)(ops.FullyConnected()(x, weights, out=odd), out=odd))
    graph.save(path := tmp_path / "m.tflite")
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    codes = {code.builtinCode: code.version for code in model.operatorCodes}
    known = schema.BuiltinOperator
    assert codes == {known.FULLY_CONNECTED: 5, known.SOFTMAX: 2, known.QUANTIZE: 1}
    (main,) = model.subgraphs
    assert main.tensors[main.operators[1].outputs[0]].quantization.zeroPoint == [-128]


def test_the_nodes_that_the_delegate_declines_are_listed(tmp_path, caplog):
    text = "(float[2,5] x) => (int64[2] y) { y = ArgMax<axis=1, keepdims=0>(x) }"
    load(parse(text)).save(path := tmp_path / "m.tflite")
    assert "will leave 1 node(s) to the CPU: CAST for 'y' (int64)." in caplog.text
    ((found,),) = run_tflite(path.read_bytes(), [x := noise(2, 5)])
    np.testing.assert_array_equal(found, x.argmax(1), strict=True)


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
