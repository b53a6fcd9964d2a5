"""Nodes on the host: ONNX Runtime's by request, and NumPy's after a NonZero."""

import sys

import numpy as np
import onnx
import pytest

import vx
from tests.formats.onnx.models import check, load, noise, op_names, parse, reference
from vx._cli import main

KERNEL = noise(4, 4, 3, 3) / 6


def between_layers(middle, **constants):
    text = f"""(float[1,4,6,6] x) => (float[1,4,6,6] y) {{
        a = Conv<pads=[1,1,1,1]>(x, w)  {middle}  y = Conv<pads=[1,1,1,1]>(b, w) }}"""
    return parse(text, w=KERNEL, **constants)


LOOP = """b = Loop<body = step (int64 i, bool go, float[1,4,6,6] v) => (bool on, float[1,4,6,6] u) {
    on = Identity(go)  u = Tanh(v) }>(n, yes, a)"""
MIDDLES = {
    "no converter": ("d = Det(a) e = Unsqueeze(d, axes) b = Add(a, e)", {"axes": [2, 3]}),
    "another domain": ("b = com.microsoft.QuickGelu<alpha=1.5>(a)", {}),
    "a changing shape": (
        "f = Reshape(a, flat) u = Unique(f) m = ReduceMean<keepdims=0>(u) b = Sub(a, m)",
        {"flat": [-1]},
    ),
    "a type that the NPU lacks": ("d = Cast<to=11>(a) e = Mul(d, d) b = Cast<to=1>(e)", {}),
    "a condition at run time": (
        """s = ReduceSum<keepdims=0>(a) c = Less(s, zero) b = If<
        then_branch = t () => (float[1,4,6,6] p) { p = Neg(a) },
        else_branch = e () => (float[1,4,6,6] q) { q = Abs(a) }>(c)""",
        {"zero": 0.0},
    ),
}


def segments(graph):
    places = "".join(layer["place"][0] for layer in vx.inspect(graph)["layers"])
    return len(places.replace("h", " ").split())


@pytest.mark.parametrize("name", MIDDLES)
def test_the_layers_stay_on_the_npu(name, backend):
    middle, constants = MIDDLES[name]
    model = between_layers(middle, **constants)
    with pytest.raises(vx.UnsupportedError, match="fallback='cpu'"):
        load(model)
    with load(model, backend=backend, fallback="cpu") as graph:
        for x in (noise(1, 4, 6, 6), -noise(1, 4, 6, 6)):
            np.testing.assert_allclose(graph(x)[0], reference(model, x)[0], rtol=1e-4, atol=1e-4)
        assert op_names(graph).count("Conv2d") == 2
        assert op_names(graph).count("OnnxRuntime") == 1


def test_a_loop_runs_up_to_a_shape_that_the_file_declares():
    model = between_layers(LOOP, n=3, yes=True)
    x = noise(1, 4, 6, 6)
    (y,) = load(model, fallback="cpu")(x)
    np.testing.assert_allclose(y, reference(model, x)[0], rtol=1e-4, atol=1e-4)


def test_light_nodes_between_two_on_the_cpu_make_no_segment():
    middle = "p = com.microsoft.QuickGelu(a) q = Neg(p) r = Tanh(q) b = com.microsoft.QuickGelu(r)"
    graph = load(between_layers(middle), fallback="cpu")
    assert segments(graph) == 2
    reasons = [part["reason"] for part in vx.inspect(graph)["on_host"]]
    assert reasons[1] == "Neg: it lies between nodes on the CPU"


@pytest.mark.parametrize(
    "middle",
    [
        "q = QuantizeLinear(a, s, z) n = BitwiseNot(q) b = DequantizeLinear(n, s, z)",
        """q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) g = com.microsoft.QuickGelu(d)
        n = QuantizeLinear(g, s, z) b = DequantizeLinear(n, s, z)""",
    ],
)
def test_in_a_quantized_model_the_cpu_gets_the_values_that_the_file_means(middle):
    model, x = between_layers(middle, s=0.125, z=np.uint8(100)), noise(1, 4, 6, 6)
    np.testing.assert_allclose(load(model, fallback="cpu")(x), reference(model, x), atol=1e-4)


def test_an_op_that_converts_and_that_the_chip_lacks_falls_back_too():
    text = """(float[16] x) => (float[16] y) {
        a = Reshape(x, seven)  b = Transpose(a)  y = Reshape(b, flat) }"""
    model, x = parse(text, seven=[2, 1, 2, 1, 2, 1, 2], flat=[16]), noise(16)
    with pytest.raises(vx.UnsupportedError, match="6 axes"):
        load(model).compile()
    np.testing.assert_array_equal(load(model, fallback="cpu")(x), reference(model, x))


def test_it_is_listed_quantized_and_saved(tmp_path, capsys):
    model, path = between_layers(MIDDLES["another domain"][0]), tmp_path / "model.onnx"
    onnx.save(model, path)
    assert main(["inspect", str(path), "--fallback", "cpu"]) == 0
    listed = "com.microsoft.QuickGelu: vx has no converter for this op. 1,152 bytes are copied"
    assert listed in capsys.readouterr().out
    samples = [noise(1, 4, 6, 6, seed=seed) for seed in range(16)]
    graph, report = vx.quantize_with_report(path, samples, fallback="cpu")
    assert report["passed"]
    assert list(report["macs"]) == ["uint8"]
    graph.save(tmp_path / "model.vx")
    (y,) = vx.onnx.InferenceSession(tmp_path / "model.vx").run(None, {"x": samples[0]})
    (wanted,) = reference(model, samples[0])
    assert np.std(y - wanted) < 0.05 * np.std(wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[4] x) => (float[N] y) { y = Unique(x) }", r"Unique .*'y' with no fixed shape"),
        ("(float[4] x) => (float[4] y) { y = local.Own(x) }", r"local.Own .*ONNX Runtime refuses"),
    ],
)
def test_what_neither_can_run_is_refused_by_name(text, message):
    with pytest.raises(vx.UnsupportedError, match=message):
        load(parse(text), fallback="cpu")


def test_a_declared_shape_that_does_not_hold_is_an_error():
    graph = load(parse("(float[4] x) => (float[4] y) { y = Unique(x) }"), fallback="cpu")
    with pytest.raises(vx.UnsupportedError, match=r"'y' came out with the shape \(1,\)"):
        graph(np.zeros(4, np.float32))


def test_bad_requests(monkeypatch):
    model = between_layers("b = Relu(a)")
    with pytest.raises(vx.UnsupportedError, match="no fallback 'gpu'; give 'cpu'"):
        load(model, fallback="gpu")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(vx.UnsupportedError, match=r"needs the package onnxruntime.*pip install"):
        load(model, fallback="cpu")


SELECTION = """(float[40,4] corners, float[40] x) => (float[1,6,5] y) {
    scores = Sigmoid(x)  sides = Abs(corners)  mask = Greater(scores, least)
    at = NonZero(mask)  rows = Transpose<perm=[1,0]>(at)
    b = GatherND(sides, rows)  s = GatherND(scores, rows)
    bs = Unsqueeze(b, first)  ss = Unsqueeze(s, both)
    found = NonMaxSuppression(bs, ss, many, overlap)
    column = Gather<axis=1>(found, two)  keep = Slice(column, first, six)
    kb = Gather(b, keep)  ks = Gather(s, keep)  kc = Unsqueeze(ks, one)
    joined = Concat<axis=1>(kb, kc)  n = Shape<end=1>(joined)  short = Sub(six, n)
    pads = Concat<axis=0>(first, first, short, first)  full = Pad(joined, pads)
    y = Reshape(full, shape) }"""


@pytest.mark.parametrize("least", [0.3, 0.8, 1.0])
def test_rows_picked_by_a_mask_need_no_runtime(least, tmp_path, backend):
    numbers = {"first": [0], "one": [1], "both": [0, 1], "two": 2, "six": [6], "shape": [1, 6, 5]}
    model = parse(SELECTION, least=least, many=[2**63 - 1], overlap=[0.3], **numbers)
    graph = check(model, backend=backend)
    assert op_names(graph)[-1] == "Selection"
    load(model).save(tmp_path / "model.vx")
    inputs = noise(40, 4), noise(40)
    np.testing.assert_array_equal(vx.load(tmp_path / "model.vx")(*inputs), load(model)(*inputs))


def test_other_work_on_picked_rows_needs_the_fallback():
    model = parse(
        """(float[8] x) => (float y) { at = NonZero(x) rows = Transpose(at) v = GatherND(x, rows)
        y = ReduceSum<keepdims=0>(v) }"""
    )
    with pytest.raises(vx.UnsupportedError, match=r"(?s)NonZero .*ReduceSum cannot.*fallback"):
        load(model)
    assert load(model, fallback="cpu")(np.arange(8, dtype=np.float32)) == (28,)
