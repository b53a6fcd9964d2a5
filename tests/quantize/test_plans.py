"""Types for each edge: what the default widens, the free remedies, and plans as data."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import vx
from tests.quantize.models import Net, decibels, run_onnx, run_real, samples
from vx import ops

WIDTH, TOKENS = 64, 12


def types_of(graph, kind):
    found = (op for op in graph.operations if isinstance(op, kind))
    return [(op.inputs[0].datatype.value, op.outputs[0].datatype.value) for op in found]


@pytest.fixture
def outlier(tmp_path):
    """A classifier in which one channel, that the next layer ignores, takes up the whole range."""
    net = Net()
    x = net.silu(net.conv("x", 3, 8, gains=np.array([1] * 7 + [60])))
    x = net.op("Conv", x, net.rng.normal(0, 0.5, (8, 8, 1, 1)) * (np.arange(8) < 7)[:, None, None])
    x = net.op("Flatten", net.op("Relu", net.conv(net.op("Relu", x), 8, 2)))
    net.op("Softmax", net.op("Gemm", x, net.rng.normal(0, 0.3, (384, 10)), np.zeros(10)))
    return net.save(tmp_path / "outlier.onnx")


def same_top(graph, path):
    unseen = samples(300, seed=5)
    return np.mean(run_real(graph, unseen).argmax(-1) == run_onnx(path, unseen).argmax(-1))


def test_the_default_widens_only_where_it_must(outlier):
    narrow, spoilt = vx.quantize_with_report(outlier, samples(64), types={"*": "uint8"})
    assert (spoilt["task"], spoilt["passed"]) == ("classification", False)
    assert same_top(narrow, outlier) < 0.8
    graph, report = vx.quantize_with_report(outlier, samples(64))
    (score,) = report["tasks"]
    assert report["passed"]
    assert same_top(graph, outlier) == pytest.approx(score["score"], abs=0.04)
    assert types_of(graph, ops.Conv2d)[1:] == [("int16", "uint8"), ("uint8", "uint8")]


def test_a_tflite_file_gets_float32_in_place_of_int16(cli, outlier):
    np.save("samples.npy", np.concatenate(samples(32)))
    status, out, _ = cli("quantize", outlier, "samples.npy", "-o", "a.tflite")
    assert (status, "A .vx file would use that" in out) == (0, True)
    assert {kind for pair in types_of(vx.load("a.tflite"), ops.Conv2d) for kind in pair} == {
        "uint8",
        "float32",
    }


def test_what_a_tflite_file_cannot_hold_is_refused_before_the_fitting(outlier, monkeypatch):
    monkeypatch.delattr("vx._quantize.search.FittingBuilder")
    with pytest.raises(vx.UnsupportedError, match="is int16, in which TFLite does not compute"):
        vx.quantize(outlier, samples(8), types={"*": "int16"}, for_tflite=True)


def test_a_saved_plan_gives_the_same_file_and_can_be_edited(cli, outlier):
    np.save("samples.npy", np.concatenate(samples(32)))
    assert cli("quantize", outlier, "samples.npy", "-o", "a.vx", "--save-plan", "p.json")[0] == 0
    assert cli("quantize", outlier, "samples.npy", "-o", "b.vx", "--plan", "p.json")[0] == 0
    assert Path("a.vx").read_bytes() == Path("b.vx").read_bytes()
    plan = json.loads(Path("p.json").read_text())
    plan["types"]["output y"] = "int16"
    plan["ranges"]["relu6_out"] = [0, 51]
    graph = vx.quantize(outlier, samples(32), plan=plan)
    assert graph.outputs[0].datatype is vx.DataType.INT16
    assert [op for op in graph.operations if isinstance(op, ops.Conv2d)][-1].outputs[
        0
    ].spec.scale == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("{", "give a JSON file that --save-plan wrote"),
        ("[1]", "give a JSON file"),
        ('{"version": 2}', "no plan of version 1"),
        ('{"version": 1, "types": {"conv00": "int16"}}', "such as 'conv0'"),
        ('{"version": 1, "types": {"conv0": []}}', "use one of uint8"),
        ('{"version": 1, "ranges": {"x": [1, 2]}}', "two numbers round 0"),
        ('{"version": 1, "ranges": {"x": [0, NaN]}}', "two numbers round 0"),
    ],
)
def test_a_bad_plan_is_named(outlier, tmp_path, plan, message):
    (tmp_path / "p.json").write_text(plan)
    with pytest.raises(vx.Error, match=f"p.json.*{message}"):
        vx.quantize(outlier, samples(4), plan=tmp_path / "p.json")


def test_a_spectrum_stays_wide_up_to_its_logarithm(tmp_path):
    net = Net()
    x = net.conv("x", 3, 8, gains=np.geomspace(0.01, 10, 8))
    x = net.op("Conv", net.op("Mul", x, x), np.eye(8).reshape(8, 8, 1, 1).repeat(3, 2) / 3)
    net.conv(net.op("Log", net.op("Add", x, 1e-7)), 8, 4)
    path, unseen = net.save(tmp_path / "m.onnx"), samples(8, seed=3)
    graph, report = vx.quantize_with_report(path, samples())
    assert report["passed"]
    assert decibels(run_real(graph, unseen), run_onnx(path, unseen)) > 15


def attention(graph, gains, offset=0):
    """A layer norm, whose `gains` the layers undo, and masked attention. Returns it in NumPy."""
    random = np.random.default_rng(0)
    kernels = np.float32(random.normal(0, WIDTH**-0.5, (3, WIDTH, WIDTH)))
    kernels[0] *= 2 * WIDTH**-0.5
    x = graph.create_tensor(vx.TensorSpec("float32", (WIDTH, TOKENS, 1), "input"))
    valid = graph.create_tensor(vx.TensorSpec("int32", (TOKENS, 1), "input"))
    padding = ops.Sub()(np.ones(1, "f4"), ops.Cast()(valid, out=vx.TensorSpec("float32")))
    mask = ops.Multiply()(padding, np.float32([-3.4e38]))
    y = ops.LayerNormalization(0)(x, np.zeros(WIDTH, "f4"), np.float32(gains))
    biases = np.float32(offset * random.normal(0, 1, (3, WIDTH)) * [[0], [1], [1]])
    q, k, v = map(partial(ops.FullyConnected(), y), np.float32(kernels / gains), biases)
    weights = ops.Softmax()(ops.Add()(ops.Matmul(transpose_b=True)(q, k), mask))
    mixed = ops.FullyConnected()(ops.Matmul()(weights, v), kernels[1], -kernels[1] @ biases[2])
    graph.mark_output(mixed)

    def reference(x, valid):
        y = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        q, k, v = (y[0] @ kernel.T for kernel in kernels)
        weights = np.exp(q @ k.T) * valid
        return weights / weights.sum(-1, keepdims=True) @ v @ kernels[1].T

    return reference


def sentences(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [
        (np.float32(random.normal(0, 1, (1, TOKENS, WIDTH))), np.int32(np.arange(TOKENS) < n)[None])
        for n in lengths
    ]


@pytest.mark.parametrize("lengths", [range(3, TOKENS), [TOKENS]], ids=["padded", "full"])
@pytest.mark.parametrize(("outliers", "offset"), [(1, 0), (25, 0), (1, 30)])
def test_attention_needs_only_8_bits(graph, lengths, outliers, offset):
    """No mask, large channel or offset stretches a range, even if no sample was padded."""
    reference = attention(graph, np.where(np.arange(WIDTH) < 2, outliers, 1), offset)
    quantized, report = vx.quantize_with_report(graph, sentences([*lengths] * (36 // len(lengths))))
    assert (report["task"], report["passed"], report["raised"]) == ("embedding", True, [])
    assert types_of(quantized, ops.Softmax) == [("uint8", "uint8")]
    (x, _), (y,) = quantized.inputs, quantized.outputs
    for real, valid in sentences([2, 7, TOKENS], seed=1):
        actual = y.spec.dequantize(quantized(x.spec.quantize(real), valid)[0])[0]
        assert decibels(actual, reference(real, valid)) > 20


@pytest.mark.emulator
def test_a_transformer_of_mixed_types_has_the_emulators_bits(graph, tmp_path):
    attention(graph, np.ones(WIDTH))
    given = sentences(range(3, TOKENS))
    quantized = vx.quantize(graph, given, goal=33)
    assert {"int16", "uint8"} <= {op.outputs[0].datatype.value for op in quantized.operations}
    quantized.save(tmp_path / "m.vx")
    feeds = quantized.inputs[0].spec.quantize(given[4][0]), given[4][1]
    with vx.load(tmp_path / "m.vx", "driver") as on_driver:
        np.testing.assert_array_equal(on_driver(*feeds), quantized(*feeds))


def _with(op, *shapes):
    return lambda x: op(
        x, *(np.linspace(0.5, 1.5, np.prod(s), dtype="f").reshape(s) for s in shapes)
    )


def _twice(op):
    return lambda x: op(x, ops.Transpose((1, 0, 2, 3))(x))


NAMED = {"name": "middle"}
MIDDLES = {
    "batch norm": _with(ops.BatchNorm(1e-5, **NAMED), 8, 8, 8, 8),
    "instance norm": _with(ops.InstanceNormalization(**NAMED), 8, 8),
    "layer norm": _with(ops.LayerNormalization(0, **NAMED), 8, 8),
    "prelu": _with(ops.Prelu(2, **NAMED), (8, 1, 1)),
    "l2 norm": ops.L2Normalization(2, **NAMED),
    "softmax": ops.Softmax(1.0, 2, **NAMED),
    "mean": ops.ReduceMean((0,), True, **NAMED),
    "sum": ops.ReduceSum((0,), True, **NAMED),
    "average": ops.Pool2d("avg", "same", (3, 3), (1, 1), **NAMED),
    "bilinear": ops.Resize("bilinear", 2, **NAMED),
    "elu": ops.Elu(**NAMED),
    "mish": ops.Mish(**NAMED),
    "maximum": _twice(ops.Maximum(**NAMED)),
    "sub": _twice(ops.Sub(**NAMED)),
    "multiply": _twice(ops.Multiply(**NAMED)),
    "add n": _twice(ops.AddN(2, **NAMED)),
    "matmul": _twice(ops.Matmul(**NAMED)),
}


@pytest.mark.parametrize("target", ["imx8mp", "a733"])
@pytest.mark.parametrize("middle", MIDDLES)
def test_any_op_may_read_one_type_and_write_another(middle, target):
    rng, source = np.random.default_rng(0), vx.Context("sim", target).create_graph()
    x = source.create_tensor(vx.TensorSpec("float32", (8, 8, 8, 1), "input"))
    kernel = np.float32(rng.normal(0, 1, (8, 8, 1, 1)))
    y = ops.Relu()(MIDDLES[middle](x))
    source.mark_output(ops.Conv2d(name="last")(y, kernel))
    inputs = list(np.float32(rng.normal(0, 0.5, (4, 1, 8, 8, 8))))
    for raised in ("middle", "last"):
        graph = vx.quantize(source, inputs, target, plan={"version": 1, "types": {raised: "int16"}})
        assert decibels(run_real(graph, inputs), run_real(source, inputs)) > 20
